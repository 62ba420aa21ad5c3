# Sourced by the other scripts. Sets $root, and $python to a Python that has mrcube.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Make .venv if need be, and install the project into it. The argument names extras: dev, bench.
set_up() {
  python=$root/.venv/bin/python
  [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
  local stamp=$root/.venv/installed-${1:-plain}
  if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    echo "Installing mrcube into $root/.venv" >&2
    "$python" -m pip install --quiet --editable "$root${1:+[$1]}" >&2
    cp "$root/pyproject.toml" "$stamp"
  fi
}

# $PYTHON, or else the active one if it has mrcube, or else the checkout's own.
find_python() {
  python=${PYTHON:-python3}
  "$python" -P -c 'import mrcube, mrjob' 2>/dev/null || set_up
}

# Run a command so that Ctrl-C or SIGTERM to the script reaches it, and it can stop its tasks.
job() {
  "$@" &
  local child=$!
  trap 'kill "$child" 2>/dev/null; wait "$child"; exit 130' INT TERM
  wait "$child"
}
