"""Time whole processes."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("MRCUBE_BENCH_DATA", Path(__file__).parents[2] / ".benchmarks"))
OUT = DATA / "out"
MRCUBE = [sys.executable, "-m", "mrcube"]

# A process starts with its parent's peak memory as its own, so a small parent stands between.
_PARENT = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # the peak of the largest process


def timed(*command: object) -> Timing:
    os.sync()  # so that nobody pays for the writes of the run before
    args = [sys.executable, "-S", "-c", _PARENT, *map(str, command)]
    done = subprocess.run(args, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Timing(*map(float, done.stdout.split()))


def fresh(name: str) -> Path:
    """A path for a result, with nothing at it."""
    OUT.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(OUT / name, ignore_errors=True)
    return OUT / name


def saved(name: str, value: dict[str, Any]) -> Path:
    """JSON, which is also YAML."""
    fresh(name).write_text(json.dumps(value, default=str))
    return OUT / name


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
