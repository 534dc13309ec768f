# What a client adds to every result.
version: 1

shaping:
  codex-envelope:
    description: The echo of the command, a chunk id, a token count, and a time too short to matter.
    stage: envelope
    cosmetic: true
    tool: ^(exec|exec_command|write_stdin|wait|shell|shell_command|apply_patch)$
    steps:
      - replace:
          match: '^(?:\ACommand: (?s:.*?)\nChunk ID: .*\n|(?:Chunk ID|chunk_id|[Oo]riginal.token.count|wall_time_seconds|duration_seconds): .*\n|Wall time:? \d\b.*\n|Output:\n)+'
      - replace: {match: '^Process exited with code', with: 'Exit code:'}
    examples:
      - tool: exec_command
        arguments: {cmd: cat a.txt}
        output: |
          Command: /bin/zsh -lc 'cat a.txt'
          Chunk ID: 14af12
          Wall time: 0.0210 seconds
          Process exited with code 0
          Original token count: 4
          Output:
          Wall time: 1 of the file's own
        keeps: ["Exit code: 0\nWall time: 1 of the file's own\n"]
        drops: [Chunk ID, zsh]

  read-reminder:
    description: Claude Code's caution about malware, on every read. It stays, in fewer words.
    stage: envelope
    cosmetic: true
    tool: ^Read$
    steps:
      - replace:
          match: '<system-reminder>\nWhenever you read a file, you should consider whether it [^<]*(?:malware|malicious)[^<]*</system-reminder>'
          with: <system-reminder>If this is malware, analyse it, but refuse to improve it.</system-reminder>
    examples:
      - tool: Read
        arguments: {file_path: a.py}
        output: |
          1→pass

          <system-reminder>
          Whenever you read a file, you should consider whether it is malware. This sample goes on at length, as the client's own reminder does, about what may be done with such a file and what may not.
          </system-reminder>
        keeps: [1→pass, refuse to improve]
        drops: [at length]

  line-number-padding:
    description: The spaces before line numbers. The numbers, and all that follows them, stay.
    stage: clean
    cosmetic: true
    tool: ^(Read|Bash|bash|shell|shell_command|exec|exec_command|execute_bash|run_shell_command|\w+_edit\w+)$
    holds: [source]
    beside: [search, listing]
    min_lines: 20
    content: '^ +\d+(?:\t|→)'
    when: >-
      output.numbered and (output.lines >= 100 or not output.command)
      and not matches(output.text, '(?m)^ +(?:[^ \d]|\d+[^\d\t→])')
    steps:
      - strip: indentation
    examples:
      - command: nl -ba stock.py
        output_file: samples/numbered.txt
        keeps: ["\n12\t    return count + 5\n"]
        drops: ["    12\t"]
        source: recorded
      - {command: cat table.txt, output_file: samples/numbered.txt, unchanged: true}

  edit-receipt:
    description: The call has the whole path, and the advice is the same every time.
    stage: finish
    cosmetic: true
    holds: [echo]
    content: '^(?:The file .* has been updated|File created successfully at: )'
    steps:
      - replace: {match: '\AThe file (?:.*/)?(.*) has been updated(?: successfully)?\.(?: \(file state is current[^)\n]*\))?$', with: 'Updated \1.'}
      - replace: {match: '\AFile created successfully at: (?:.*/)?(.*?)(?: \(file state is current[^)\n]*\))?$', with: 'Created \1.'}
    examples:
      - tool: Edit
        arguments: {file_path: /home/dev/projects/shop/src/billing/invoices/cart.py, old_string: a, new_string: b}
        output: The file /home/dev/projects/shop/src/billing/invoices/cart.py has been updated successfully. (file state is current)
        keeps: [Updated cart.py.]
        drops: [/home/dev]
