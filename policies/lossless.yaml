# Removes nothing that a model could want, and never touches a warm cache.
version: 1
extends:
  - builtin:rules/routing
  - builtin:rules/shaping/lossless
  - builtin:rules/compaction/repeats

cache:
  barrier: true

responses:
  rules: {over-explained: null, too-terse: null}

tests:
  long answers ease the detail down: null
  the first terse answer brings it back: null
