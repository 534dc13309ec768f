# Subagents: who the model can delegate to, and what comes back.

roles:
  general:
    description: edits files and runs commands
    budget: 5
  explore:
    description: searches and reads; cheap
    instructions: Search widely and read narrowly. Stop as soon as you can answer.
    read_only: true
    rung: cheap
    budget: 1
  plan:
    description: works out how to make a change
    instructions: Give the steps in order, with the files that each touches, the risks, and how to check the result.
    read_only: true
    budget: 3
  review:
    description: looks for faults in a change
    instructions: Report only faults that you confirmed, the worst first, each with what triggers it. If there are none, say so.
    read_only: true
    budget: 3

subagents:
  instructions: |
    You are a subagent, and nobody can answer a question. Only your last message is passed on. Make it
    short: the result first, then the evidence as path:line, with no long quotations.
    {% if read_only %}
    You can't change files.{{ " Your shell has no network, and can write only in /tmp." if sandboxed }}
    {% if verify %}
    These commands need no approval{{ "" if sandboxed else ", and no other will run" }}: {{ verify | join("; ") }}
    {% endif %}
    {% endif %}

  # /tmp and /run are hidden because their sockets lead to programs that can write.
  sandbox:
    [bwrap, --ro-bind, /, /, --dev, /dev, --proc, /proc, --tmpfs, /tmp, --tmpfs, /run,
     --ro-bind, "{{ repository }}", "{{ repository }}", --chdir, "{{ workspace }}", --setenv, TMPDIR, /tmp,
     --unshare-all, --cap-drop, ALL, --die-with-parent, --]
  unlisted: "Not run: there is no sandbox here, so only these exact commands can run: {{ verify | join('; ') }}"

  report: |
    {% if problem %}
    The subagent did not finish: {{ problem }}
    {% endif %}
    {{ summary }}
    {% if read %}
    Read: {{ read[:12] | join(", ") }}{{ " and %d more" % (read | length - 12) if read[12:] }}
    {% endif %}
    {% for each in ran[-5:] %}
    Ran: {{ each.command | truncate(120) }} ({{ "failed" if each.failed else "passed" }})
    {% endfor %}
    Files touched: {{ touched[:40] | join(", ") or "none" }}{{ " and %d more" % (touched | length - 40) if touched[40:] }}

agent:
  tools:
    delegate:
      description: >-
        Hand self-contained work to a subagent, and get back only its summary. Use it where you would read
        far more than you need to keep. Calls in one reply run in parallel.
      arguments:
        task: All that it needs to know. It sees none of this conversation.

permissions:
  delegating:
    description: Each call that the subagent makes is judged by these same rules.
    when: call.tool == 'delegate'
    do: allow
