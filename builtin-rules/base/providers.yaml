providers:
  anthropic: {wire: anthropic, key_env: ANTHROPIC_API_KEY, small_model: claude-haiku-5-5}
  openai: {wire: openai-responses, key_env: OPENAI_API_KEY, small_model: gpt-6-luna}

retry:
  passing-fault:
    description: Overload, a rate limit or a broken connection is tried again where it happened.
    when: step.failure in ['overloaded', 'rate_limit', 'server', 'network'] and step.attempts <= vars.retries

vars:
  retries: 4
