#!/usr/bin/env bash
# Install mrcube into .venv, build the example cube, and query it.
set -euo pipefail
. "$(dirname "$0")/python.sh"
set_up
cd "$root"

show() {
  printf '\n$ mrcube' && printf ' %s' "$@" | sed 's/SELECT.*/"&"/' && echo
  "$python" -m mrcube "$@"
}

show build conf/examples/flights.yaml --out build/flights.cube
show info build/flights.cube
show query build/flights.cube "SELECT airline.name, count(*) AS flights, round(avg(arr_delay), 1) AS delay, count(DISTINCT tailnum) AS planes FROM flights WHERE origin = 'JFK' GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
