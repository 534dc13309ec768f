vars:
  payback_limit: {value: 3, range: [0, 12]}

routing:
  mechanical:
    description: Mechanical work moves down, where the move pays for the cache that it forfeits.
    when: verdict.rung == 'cheap' and not verdict.needs_history and payback_steps('cheap') <= vars.payback_limit
    to: cheap
  hard:
    description: Hard work moves up. That buys a stronger model, and saves nothing.
    when: verdict.rung == 'expensive' and not verdict.needs_history
    to: expensive

tests:
  mechanical work moves down:
    given: {prompt: commit this, verdict: cheap}
    expect: {rung: cheap, because: mechanical}
  a move that would not pay is not made:
    given:
      history_tokens: 60000
      ladder: {cheap: {provider: anthropic, model: dear-to-fill, price: {input: 1, output: 5, cache_read: 0.05}}}
      verdict: cheap
    expect: {rung: main, not_because: mechanical, classified: true}
  hard work moves up:
    given: {prompt: find the deadlock, verdict: expensive}
    expect: {rung: expensive, because: hard}
  work that leans on the conversation stays:
    given: {verdict: expensive, needs_history: true}
    expect: {rung: main}
  a failed classifier moves nothing:
    given: {verdict: failed}
    expect: {rung: main, classified: true}
