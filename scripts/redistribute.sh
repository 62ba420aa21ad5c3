#!/usr/bin/env bash
# Count a table's rows, and deal them into files of even size (KYLIN-1656).
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "usage: $0 INPUT OUTPUT [--rows N] [--by COLUMNS] [-r RUNNER] [MRJOB OPTIONS]" >&2
  exit 2
fi
. "$(dirname "$0")/python.sh"
find_python
input=$1 output=$2
shift 2
state=$(mktemp)
trap 'rm -f "$state"' EXIT

job "$python" -m mrjobs.row_count "$input" --out "$output" --state "$state" "$@" >/dev/null
job "$python" -m mrjobs.redistribute --state "$state" "$@"
