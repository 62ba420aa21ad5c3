"""mrjob's own inline and local runners, as they come."""

import os
import shlex
import sys

from mrcube.planning.work import Work
from mrjobs.runners.session import Session


class InlineSession(Session):
    """One task at a time, in this process. For debugging: it swaps the process's streams."""

    alias = "inline"


class StockLocalSession(Session):
    """A new Python for each task, and `sort` for the shuffle."""

    alias = "local"

    def options(self, work: Work, reducers: int) -> list[str]:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        python = shlex.quote(sys.executable)
        return [f"--python-bin={python}", "--no-bootstrap-mrjob", f"--cmdenv=PYTHONPATH={path}"]
