# Three read-only subagents review at once, and the main conversation weighs what they report.
# The replies are written here, and the tools are real. From ../repair/project:
#
#   runner exec ../../review/policy.yaml --task review invoice.py
version: 1
extends: builtin:balanced

tasks:
  review:
    description: Review a file from three angles at once.
    facts: {dispatches_agents: true, needs_judgement: true}
    tier: inline
    inputs:
      path: {description: The file to review.}
    steps:
      - id: reviews
        agent: review
        for_each: [correctness, tests, clarity]
        prompt: Review {{ inputs.path }} for {{ item }} only.
        timeout: 600
      - prompt: |
          Merge these reviews into one list, the worst fault first.

          {{ steps.reviews.output }}

subagents:
  verify: [python3 -B -m unittest]

ladder:
  main: {provider: demo, model: claude-sonnet-5-6}

providers:
  demo:
    wire: scripted
    options:
      scripts:
        - prompt: ^Review .* correctness
          replies:
            - {seconds: 0.3, calls: [{name: read, arguments: {path: invoice.py}}]}
            - "`split` loses the remainder: 100 cents three ways comes to 99 (invoice.py)."
        - prompt: ^Review .* tests
          replies:
            - {seconds: 0.3, calls: [{name: shell, arguments: {command: python3 -B -m unittest}}]}
            - The suite fails, on shares that don't add up (test_invoice.py).
        - prompt: ^Review .* clarity
          replies:
            - {seconds: 0.3, calls: [{name: grep, arguments: {pattern: "^def ", path: invoice.py}}]}
            - Nothing to report.
      replies:
        - 1. `split` loses the remainder, and a test already fails for it. Nothing else was found.
