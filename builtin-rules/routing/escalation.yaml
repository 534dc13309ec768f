extends: [builtin:rules/routing/pins, builtin:rules/routing/verdicts]

vars:
  cheap_call_limit: 12
  cheap_error_limit: 3
  cheap_repeat_limit: 3
  hold_turns: 3
  # In double quotes a backslash ends a line without adding a space, and a pattern's own are doubled.
  giving_up_phrases: "(?i)\
    \\bI(['’]m| am)( really| still| just)? ((not( quite| really)? sure|unsure) how|stuck|out of ideas|unable to (figure|work out|fix|solve|proceed|complete))\
    |\\bI (do not|don['’]t) know how\
    |\\bI (cannot|can['’]t|could not|couldn['’]t) (figure|work out|solve|proceed|complete this|do this)\
    |\\bI give up|\\bbeyond my (abilit|capabilit)|(?m:^|[.!] )not sure how to (proceed|continue)"
  quotations: "(?s:```.*?```)|`[^`\\n]*`|(?m:^\\s*>.*)\
    |\"[^\"\\n]*\"|“[^”\\n]*”\
    |(^|[\\s(])['‘]I\\b[^\\n]*?['’]([\\s.,;:)]|$)"

escalation:
  too-many-calls:
    description: Work that was mechanical would be done by now.
    when: rung.name == 'cheap' and rung.calls >= vars.cheap_call_limit and not step.final
    to: main
    hold_turns: vars.hold_turns
  repeated-errors:
    description: Its tool calls keep failing.
    when: rung.name == 'cheap' and rung.errors >= vars.cheap_error_limit and not step.final
    to: main
    hold_turns: vars.hold_turns
  going-in-circles:
    description: One call keeps giving one result.
    when: rung.name == 'cheap' and rung.repeats >= vars.cheap_repeat_limit and not step.final
    to: main
    hold_turns: vars.hold_turns
  giving-up:
    description: In its own voice. Code, quoted lines and text in quotation marks are left out first.
    when: rung.name == 'cheap' and matches(without(step.reply, vars.quotations), vars.giving_up_phrases)
    to: main
    hold_turns: vars.hold_turns
  cheap-failed:
    description: Overload passes, and a reply that had begun is retried where it was.
    when: rung.name == 'cheap' and step.failure not in ['', 'overloaded'] and not step.failed_after_output
    to: main
    hold_turns: vars.hold_turns

notes:
  child_failed: >-
    Another model tried this request and didn't finish. It may have changed files or run commands, so check
    where things stand, then carry on.

tests:
  too many calls go back to main:
    given: {prompt: /router cheap tidy up, steps: [{run: "touch {n}", times: 12}]}
    expect: {rung: main, because: too-many-calls}
  repeated errors go back to main:
    given: {prompt: /router cheap build it, steps: [{run: "make {n}", failed: true, times: 3}]}
    expect: {rung: main, because: repeated-errors}
  circles go back to main:
    given: {prompt: /router cheap tidy up, steps: [{run: git status, times: 3}]}
    expect: {rung: main, because: going-in-circles}
  giving up goes back to main:
    given: {prompt: /router cheap tidy up, steps: [{say: I'm not sure how to do that.}]}
    expect: {rung: main, because: giving-up}
  quoting someone who gave up does not:
    given:
      prompt: /router cheap read the ticket
      steps: [{say: 'It says "I''m not sure how to log in".', run: ls}]
    expect: {rung: cheap}
  an overflow on cheap goes back to main:
    given: {prompt: /router cheap tidy up, steps: [{failure: overflow}]}
    expect: {rung: main, because: cheap-failed, compaction: none}
  overload on cheap is retried in place:
    given: {prompt: /router cheap tidy up, steps: [{failure: overloaded}]}
    expect: {rung: cheap, because: passing-fault}
  a failure after output is retried in place:
    given: {prompt: /router cheap tidy up, steps: [{failure: network, after_output: true}]}
    expect: {rung: cheap, because: passing-fault}
  an escalation holds for three prompts:
    given:
      earlier: [{prompt: /router cheap tidy up, steps: [{failure: server}]}, {times: 2}]
      verdict: cheap
    expect: {rung: main}
  the fourth prompt is free again:
    given:
      earlier: [{prompt: /router cheap tidy up, steps: [{failure: server}]}, {times: 3}]
      verdict: cheap
    expect: {rung: cheap}
