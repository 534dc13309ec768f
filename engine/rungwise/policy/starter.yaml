# yaml-language-server: $schema=./rungwise.schema.json
version: 1

# builtin:balanced shapes tool output and compacts history, on whichever model your agent asks for.
# builtin:anthropic and builtin:openai add a ladder of models, which `runner exec` and routing need.
extends: builtin:balanced

# Or name your own ladder:
#
# ladder:
#   cheap: {provider: anthropic, model: claude-haiku-5-5}
#   main: {provider: anthropic, model: claude-sonnet-5-6}

# A rule has a name, a condition and an effect. `runner show policy.yaml` lists those you inherit:
# use one's name to change it, or `NAME: null` to remove it.
#
# bypass:
#   migrations:
#     when: matches(turn.prompt, '(?i)\bmigration')
#
# shaping:
#   our-linter:
#     command: ^scripts/lint\b
#     steps:
#       - drop: '^checking '

# `runner test policy.yaml` runs these, with no key and no network.
tests:
  a turn starts on main:
    given: {prompt: why does the cart total drift?}
    expect: {rung: main}
