#!/usr/bin/env bash
# Run a benchmark: builds, scale, interfaces, queries, upkeep, estimates or kylin.
# docs/benchmarks.md lists their arguments.
set -euo pipefail
. "$(dirname "$0")/python.sh"
set_up bench
name=${1:-builds}
shift || true
exec "$python" "$root/scripts/benchmarks/$name.py" "$@"
