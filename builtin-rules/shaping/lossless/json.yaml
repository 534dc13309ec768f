version: 1

shaping:
  json-spacing:
    description: The indentation of JSON that a program printed. A JSON file that was read is source.
    stage: finish
    priority: 30
    cosmetic: true
    content: '^[\[{]$'
    min_chars: 400
    steps:
      - minify: {}
    examples:
      - command: ./report --json
        output_file: samples/report.json
        keeps: ['{"id":3,"price":1.10,"note":"two  spaces"}']
        drops: ['"id": 3']
      - {command: cat report.json, output_file: samples/report.json, unchanged: true}
