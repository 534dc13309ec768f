# Fixes until the tests pass. The cheap model claims success too soon, so `verify` sends the work a rung up.
# The replies are written here, and the tools and the tests are real. From a copy of ../repair/project:
#
#   runner exec PATH/TO/examples/fix-tests/policy.yaml
version: 1
extends: builtin:balanced

default_task: fix-tests

tasks:
  fix-tests:
    description: Fix the code until the tests pass.
    facts: {mutates_files: true, needs_judgement: true}
    tier: dispatch-write
    steps:
      - id: tests
        run: python3 -B -m unittest -v
        may_fail: true
      - id: fix
        when: not steps.tests.ok
        rung: cheap
        prompt: |
          Make these tests pass by fixing the code, not the tests.

          {{ steps.tests.output }}
        verify: python3 -B -m unittest -v
        attempts: 3

permissions:
  edit-the-code:
    when: call.tool == 'edit' and call.paths == 'invoice.py'
    do: allow

ladder:
  cheap: {provider: demo, model: claude-haiku-4-5}
  main: {provider: demo, model: claude-sonnet-5-6}

providers:
  demo:
    wire: scripted
    options:
      scripts:
        - model: haiku
          replies:
            - calls:
                - name: edit
                  arguments: {path: invoice.py, old: "[cents // ways] * ways", new: "[round(cents / ways)] * ways"}
            - It was a rounding error. The tests pass now.
        - model: sonnet
          replies:
            - calls:
                - name: edit
                  arguments:
                    path: invoice.py
                    old: "    return [round(cents / ways)] * ways\n"
                    new: "    share, left = divmod(cents, ways)\n    return [share + 1] * left + [share] * (ways - left)\n"
            - Rounding can't make equal shares add up. `split` now gives the odd cents to the first shares.
