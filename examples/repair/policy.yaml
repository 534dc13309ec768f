# Repairs project/ with no key: the replies are written here, and the tools are real.
version: 1
extends: builtin:balanced

ladder:
  main: {provider: demo, model: claude-sonnet-5-6}

permissions:
  run-the-tests:
    when: call.command == 'python3 -m unittest -v' and call.literal and not call.redirects
    do: allow
  edit-the-code:
    when: call.tool == 'edit' and call.paths == 'invoice.py'
    do: allow

providers:
  demo:
    wire: scripted
    options:
      replies:
        - text: First, what fails.
          calls: [{name: shell, arguments: {command: python3 -m unittest -v}}]
        - calls:
            - {name: grep, arguments: {pattern: 'split\(', glob: "*.py"}}
            - {name: read, arguments: {path: invoice.py}}
        - text: "`split` drops the remainder."
          calls:
            - name: edit
              arguments:
                path: invoice.py
                old: "    return [cents // ways] * ways\n"
                new: "    share, left = divmod(cents, ways)\n    return [share + 1] * left + [share] * (ways - left)\n"
        - calls: [{name: shell, arguments: {command: python3 -m unittest -v}}]
        - "`split` dropped the remainder. It now gives the odd cents to the first shares, and the tests pass."
