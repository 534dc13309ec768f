# A model on this machine, behind llama-server's default address. It needs no key.
version: 1
extends: builtin:balanced

providers:
  local: {wire: openai-chat, base_url: "http://127.0.0.1:8080/v1"}

ladder:
  main:
    provider: local
    model: local
    context_window: 8192
    max_tokens: 1024
    vision: false
    price: {input: 0, output: 0}
