# Commits and pushes a repository and all its submodules, however they nest, with no model and no key:
#
#   runner exec examples/submodules/policy.yaml --task ship "Say what changed"
version: 1

tasks:
  ship:
    description: Commit and push every submodule, bottom up, and then the repository.
    facts: {deterministic: true, mutates_files: true}
    tier: script
    inputs:
      message: {description: The commit message.}
    steps:
      # Git lists a parent before what it holds, so the reverse is bottom up.
      - id: find
        run: |
          set -o pipefail
          { echo .; git submodule foreach --quiet --recursive 'echo "$displaypath"'; } | sed -n '1!G;h;$p'

      # A detached submodule can't be pushed. Learn that before anything is committed.
      - id: on-a-branch
        for_each: steps.find.lines
        run: git -C {{ item }} symbolic-ref --short HEAD

      - id: commit
        for_each: steps.find.lines
        run: |
          set -e
          cd ./{{ item }}
          git add --all
          git diff --cached --quiet || git commit --quiet --message {{ inputs.message }}

      # In the same order, so that no remote ever points at a commit that another lacks.
      - id: push
        for_each: steps.find.lines
        run: git -C {{ item }} push --quiet origin HEAD
        verify: |
          cd ./{{ item }}
          git ls-remote origin "$(git symbolic-ref HEAD)" | grep -q "^$(git rev-parse HEAD)"

      - run: git log --oneline -1 && git submodule status --recursive
