"""Every runner by the name that -r takes. Each is imported only when it is used."""

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mrcube.errors import Error, suggest
from mrcube.startup import plain_distutils

if TYPE_CHECKING:
    from mrjobs.runners.session import Progress, Session

RUNNERS = {
    "local": "mrjobs.runners.local:LocalSession",
    "inline": "mrjobs.runners.stock:InlineSession",
    "mrjob-local": "mrjobs.runners.stock:StockLocalSession",
    "hadoop": "mrjobs.runners.hadoop:HadoopSession",
    "emr": "mrjobs.runners.emr:EmrSession",
}


def open_session(
    runner: str, args: Sequence[str] = (), progress: "Progress | None" = None
) -> "Session":
    """`args` are mrjob's own options."""
    if runner not in RUNNERS:
        raise Error(f"{runner!r} is not a runner. {suggest(runner, RUNNERS)}")
    with plain_distutils():
        session = pkgutil.resolve_name(RUNNERS[runner])
    return session(args, progress)
