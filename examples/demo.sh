#!/usr/bin/env bash
# Repairs a copy of examples/repair, then prices the recording. It needs no key and leaves nothing behind.
set -euo pipefail

examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export RUNGWISE_HOME="$scratch/state"

cp -R "$examples/repair/project" "$scratch/project"
cd "$scratch/project"

printf '== A repair, with real tools and scripted replies\n\n'
runner exec "$examples/repair/policy.yaml" "A test fails. Find out why, and fix it." --trust </dev/null

printf '\n== The tests, run again from outside\n\n'
python3 -m unittest 2>&1 | tail -n 3

printf '\n== That recording, priced under builtin:balanced (scripted replies have estimated usage)\n\n'
runner simulate builtin:balanced "$RUNGWISE_HOME/store.sqlite3"
