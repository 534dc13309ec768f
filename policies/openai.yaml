# The default policy, on a ladder of OpenAI's models.
version: 1
extends: builtin:balanced

ladder:
  cheap: {provider: openai, model: gpt-6-luna, effort: low}
  main: {provider: openai, model: gpt-6.2-sol, effort: medium}
  expensive: {provider: openai, model: gpt-6.3-astra, effort: high}
