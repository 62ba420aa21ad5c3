#!/usr/bin/env bash
# Build a cube by running each job by itself. It takes the arguments of `mrcube build`, and gives
# the same cube. Copy it to put steps of your own between the jobs.
set -euo pipefail
if [ $# -lt 3 ]; then
  echo "usage: $0 DEFINITION --out CUBE [-r RUNNER] [OPTIONS OF mrcube build]" >&2
  exit 2
fi
. "$(dirname "$0")/python.sh"
find_python
state=$(mktemp)
trap '[ ! -s "$state" ] || "$python" -m mrcube step clean-up --state "$state"; rm -f "$state"' EXIT

# The state remembers the runner and its options.
job "$python" -m mrcube step begin --state "$state" --definition "$@"
job "$python" -m mrjobs.flat_table --state "$state" >&2
job "$python" -m mrjobs.row_count --state "$state" >/dev/null
job "$python" -m mrjobs.redistribute --state "$state" >&2
job "$python" -m mrjobs.fact_distinct --state "$state" >&2
job "$python" -m mrcube step statistics --state "$state"
job "$python" -m mrcube step region-plan --state "$state"
job "$python" -m mrjobs.cubing --state "$state" >&2
job "$python" -m mrcube step publish --state "$state"
