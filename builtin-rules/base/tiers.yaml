# The least that a task structurally needs.

tiers:
  no-model-needed:
    description: It is deterministic and needs no judgement, so no model is needed.
    priority: 30
    when: task.deterministic and not task.needs_judgement
    tier: script
    examples:
      - {task.deterministic: true, task.mutates_files: true}
      - {task.deterministic: true, task.interactive: true}
  spawns-or-asks:
    description: It dispatches agents or is interactive, and a subagent can't spawn or ask.
    priority: 20
    when: task.dispatches_agents or task.interactive
    tier: inline
    examples:
      - {task.dispatches_agents: true, task.mutates_files: true}
      - {task.interactive: true, task.deterministic: true, task.needs_judgement: true}
  writes-or-judges:
    description: It mutates files or needs judgement, so it needs a subagent on main that can write.
    priority: 10
    when: task.mutates_files or task.needs_judgement
    tier: dispatch-write
    examples:
      - {task.mutates_files: true}
      - {task.deterministic: true, task.needs_judgement: true}
  only-reads:
    description: It only reads and reports, which a read-only subagent on cheap can do.
    when: true
    tier: dispatch-readonly
    examples: [{}]
