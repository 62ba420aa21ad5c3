#!/usr/bin/env bash
# Install mrcube and its test tools into .venv, and run the tests. Arguments go to pytest.
set -euo pipefail
. "$(dirname "$0")/python.sh"
set_up dev
cd "$root"
exec "$python" -m pytest --numprocesses auto --dist loadgroup "$@"
