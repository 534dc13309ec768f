escalation:
  failed-verify:
    description: A task's check failed. Small models fail confidently, so a stronger one tries next.
    when: step.verify_failed
    to: next
