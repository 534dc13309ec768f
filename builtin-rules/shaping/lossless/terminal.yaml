# What was meant for a terminal, and means nothing to a model.
version: 1

shaping:
  terminal-codes:
    description: Colour, cursor movement, and the states of a line that were drawn over.
    stage: clean
    priority: 10
    cosmetic: true
    beside: [selection, listing]
    content: '[\x1b\r\x08]'
    steps:
      - strip: codes
      - replace: {match: '[^\x08\n]?\x08+'}
    examples:
      - command: ./migrate
        output: "\e[32mstep 1\e[0m\n 10% copying the table\r 50% copying the table\r 70% copying the table\r 90% copying the table\r100% copying the table\r\ndone\r\n"
        keeps: ["step 1\n100% copying the table\ndone\n"]
        drops: ["\e", 50%]

  forced-colour:
    description: Colour that the agent's own option put into a search or a diff.
    stage: clean
    cosmetic: true
    command: ' --(?:color(?:=always|$| )|pretty(?: |$))'
    holds: [search, diff]
    beside: [selection, listing]
    steps:
      - replace: {match: '(?:\x1b\[[0-9;]*[mK])+'}
    examples:
      - command: rg --color=always -n total
        output: "\e[0m\e[35mcart.py\e[0m:\e[0m\e[32m1\e[0m:def \e[0m\e[1m\e[31mtotal\e[0m():\n\e[0m\e[35mtax.py\e[0m:\e[0m\e[32m7\e[0m:  \e[0m\e[1m\e[31mtotal\e[0m()\n"
        keeps: ["cart.py:1:def total():"]
        drops: ["\e"]
