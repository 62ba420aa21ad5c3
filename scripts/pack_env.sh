#!/usr/bin/env bash
# Pack mrcube and its libraries for nodes that lack them. Run it on the nodes' system and with their
# version of Python, and then pass: --archives env.tar.gz#env --python-bin env/bin/python
set -euo pipefail
. "$(dirname "$0")/python.sh"
archive=${1:-env.tar.gz} python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work/source" "$work/env/bin"
cp -R "$root/mrcube" "$root/mrjobs" "$root/pyproject.toml" "$root/README.md" "$work/source"
"$python" -m pip install --quiet --target "$work/env/lib" "$work/source"
"$python" - >"$work/env/bin/python" <<'PYTHON'
import os, shlex, sys

name, here = "python%d.%d" % sys.version_info[:2], shlex.quote(os.path.realpath(sys.executable))
print(f"""#!/bin/sh
python={here}
[ -x "$python" ] || python={name}
PYTHONPATH=$(cd "$(dirname "$0")/../lib" && pwd) exec "$python" -S "$@\"""")
PYTHON
chmod +x "$work/env/bin/python"
tar -czf "$archive" -C "$work/env" bin lib
echo "Wrote $archive"
