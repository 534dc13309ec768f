# The default policy, on a ladder of Anthropic's models.
version: 1
extends: builtin:balanced

ladder:
  cheap: {provider: anthropic, model: claude-haiku-5-5, effort: low}
  main: {provider: anthropic, model: claude-sonnet-5-6, effort: medium}
  expensive: {provider: anthropic, model: claude-opus-5-6, effort: high}
