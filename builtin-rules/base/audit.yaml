# What `runner audit` checks. `runner exec` refuses a task that is `broken`.

audit:
  broken:
    dispatched-orchestrator:
      description: It dispatches agents, and a subagent can't.
      when: task.dispatches_agents and task.tier in ['dispatch-write', 'dispatch-readonly']
      examples: [{task.dispatches_agents: true, task.tier: dispatch-write}]
    dispatched-question:
      description: It is interactive, and a subagent can't ask the user.
      when: task.interactive and task.tier in ['dispatch-write', 'dispatch-readonly']
      examples: [{task.interactive: true, task.tier: dispatch-readonly}]
    read-only-writer:
      description: It mutates files, and its tier is read-only.
      when: task.mutates_files and task.tier == 'dispatch-readonly'
      examples: [{task.mutates_files: true, task.tier: dispatch-readonly}]
    judgement-in-a-script:
      description: It needs judgement, and a script has no model.
      when: task.needs_judgement and task.tier == 'script'
      examples: [{task.needs_judgement: true, task.tier: script}]

  warnings:
    deterministic-but-prompts:
      description: It is said to be deterministic or a script, but has a step for a model.
      when: task.model_steps > 0 and (task.tier == 'script' or task.deterministic and not task.needs_judgement)
      examples: [{task.deterministic: true, task.model_steps: 1}]
    undeclared-agents:
      description: It has an `agent` step, but doesn't state `dispatches_agents`.
      when: task.agent_steps > 0 and not task.dispatches_agents
      examples: [{task.agent_steps: 1}]
    undeclared-writes:
      description: A step changes files, but the task doesn't state `mutates_files`.
      when: task.writing_steps > 0 and not task.mutates_files
      examples: [{task.writing_steps: 1}]
    only-commands:
      description: Every step is a command, so it could state `deterministic` and be a script.
      when: task.steps > 0 and task.model_steps == 0 and (task.needs_judgement or not task.deterministic)
      examples: [{task.steps: 2}]
    tried-to-write:
      description: In a stored run its model tried to write, but the task doesn't state `mutates_files`.
      when: task.writing_runs > 0 and not task.mutates_files
      examples: [{task.writing_runs: 1}]
    always-the-same:
      description: In every stored run its model ran the same commands, so a script could do this.
      when: task.runs >= 2 and task.same_commands
      examples: [{task.runs: 3, task.same_commands: true}]
    says-nothing:
      description: The file has no instructions.
      when: file.kind != '' and not matches(file.body, '\S')
      examples: [{file.kind: agent}]
    model-in-a-command:
      description: >-
        `model:` in a command's front matter has been reported to fail in 1M-context sessions.
        Name the model in an agent file instead.
      when: file.kind == 'command' and file.model not in ['', 'inherit']
      examples: [{file.kind: command, file.model: haiku}]

  inferred:
    editing-tools:
      when: matches(file.tools, '\b(Edit|MultiEdit|Write|NotebookEdit)\b')
      fact: mutates_files
      examples: [{file.tools: "Read, Edit"}]
    writing-commands:
      when: task.writing_steps > 0
      fact: mutates_files
      examples: [{task.writing_steps: 1}]
    told-to-edit:
      description: A line or a sentence opens with the order. A file that lists its tools is judged by them.
      when: >-
        file.tools == '' and matches(file.body,
          '(?im)(?:^[\s\d.*#)-]*|[.,;] (?:then |and )?)(edit|fix|implement|refactor|rename|commit|(create|write|update|delete) (\S+ ){0,3}(files?|tests?|\S+\.\w{1,4}))\b')
      fact: mutates_files
      examples: [{file.body: "1. Run the linter\n2. Fix what it finds"}]
    agent-tool:
      when: matches(file.tools, '\b(Task|Agent)\b')
      fact: dispatches_agents
      examples: [{file.tools: "Read, Agent(reviewer)"}]
    told-to-dispatch:
      when: >-
        matches(file.body,
          '(?im)(?:^[\s\d.*#)-]*|[.,;] (?:then |and )?)(launch|spawn|dispatch|delegate|use) (\S+ ){0,5}(sub-?)?agents?\b|\bsubagent_type\b|\bthe (Task|Agent) tool\b')
      fact: dispatches_agents
      examples: [{file.body: Launch three agents in parallel.}]
    asks:
      when: >-
        'AskUserQuestion' in file.tools or matches(file.body,
          '(?im)\bAskUserQuestion\b|(?:^[\s\d.*#)-]*|[.,;] (?:then |and )?)(ask|confirm with|wait for) (the user|me)\b')
      fact: interactive
      examples: [{file.body: "If there are several, ask the user which."}]
    told-to-judge:
      when: matches(file.body, '(?i)\b(review|analy[sz]e|assess|evaluate|decide|design|diagnose|debug|recommend|explain|draft|implement|refactor|fix)\b')
      fact: needs_judgement
      examples: [{file.body: Review the diff.}]
    nothing-but-commands:
      description: Without its commands, the body is no more than a heading and an order to run them.
      when: task.steps > 0 and len(file.prose) < 120 and not matches(file.prose, '(?i)\b(if|unless|based on|summari[sz]e|write|create|report|tell|check)\b')
      fact: deterministic
      examples: [{task.steps: 2, file.prose: "Run these:"}]

  implied:
    in-the-conversation:
      priority: 20
      when: file.kind == 'command' and not file.forked
      tier: inline
      examples: [{file.kind: command}]
    read-only-agent:
      priority: 10
      when: >-
        file.agent in ['Explore', 'Plan']
        or file.kind == 'agent' and file.tools != '' and not matches(file.tools, '\b(Edit|MultiEdit|Write|NotebookEdit)\b')
        and not (task.mutates_files and matches(file.tools, '\bBash\b'))
        or matches(file.denied, '\bEdit\b') and matches(file.denied, '\bWrite\b')
      tier: dispatch-readonly
      examples:
        - {file.kind: agent, file.tools: "Read, Grep, Bash"}
        - {file.kind: agent, file.denied: "Write, Edit"}
    writing-agent:
      when: true
      tier: dispatch-write
      examples: [{file.kind: agent}, {file.kind: command, file.forked: true}]

  writing:
    files: '(?m)(^|[;&|(]\s*)(sudo |xargs )?(rm|mv|cp|touch|mkdir|ln|chmod|tee|patch|truncate|sed( -\w+)* -i)\b'
    git: '\bgit( -C \S+)? (add|am|apply|checkout|cherry-pick|clean|commit|merge|mv|pull|push|rebase|reset|restore|revert|rm|switch)(\s|:|$)'
    packages: '\b(npm|pnpm|yarn|pip|uv|cargo) (add|install|update|remove|uninstall)\b'
    formatters: '\s--(fix|write)\b'
    redirection: '(?m)^(?:[^\n''"]|''[^''\n]*''|"[^"\n]*")*[^-=<>''"\n]>>? ?(?:[\w.~"''${]|/(?:[^dt]|d[^e]|t[^m]))'
    refused: Read-only file system
