"""Delete what mrcube wrote and no longer needs. Anything else in a cube's folder is left alone."""

import re
import time
from dataclasses import dataclass
from itertools import pairwise

from mrcube.storage import files, leases
from mrcube.storage.store import Store
from mrcube.wording import counted, in_bytes

_BUILD = re.compile(r"[0-9a-f]{12}")
_SEGMENT_FILE = re.compile(r"region-\d+-[0-9a-f]{12}\.parquet|derived-\d+\.parquet|segment\.json")
_DRAFT = re.compile(r"\.draft-[0-9a-f]{12}")


@dataclass(frozen=True)
class Collected:
    files: int
    bytes: int
    spared: int  # segments and builds that may still be in use

    def __str__(self) -> str:
        later = f" Kept {counted(self.spared, 'folder')} that a reader or a build may be using."
        return (
            f"Deleted {counted(self.files, 'file')}, "
            f"{in_bytes(self.bytes)}.{later * bool(self.spared)}"
        )


def collect(store: Store, keep_seconds: float) -> Collected:
    # With its current version damaged or missing, every file of a cube would look unused.
    manifests = [e for e in files.listing(store.path("segments"), True) if e.name == "segment.json"]
    if not store.latest() and (manifests or not store.is_cube()):
        store.current()  # says what is wrong
    # Leases are read before versions. A build commits before it gives up its lease, so it is
    # always seen in one or the other.
    builds = [
        e
        for top in ("segments", "scratch")
        for e in files.listing(store.path(top))
        if _BUILD.fullmatch(e.name)
    ]
    running = {entry.name for entry in builds if leases.is_live(store, entry.name)}
    versions, now = store.version_files(), time.time()
    expired = [old for old, new in pairwise(versions) if now - new.modified >= keep_seconds]
    readable = [store.version(e.path) for e in versions if e not in expired and e.size]
    needed = {segment.id for version in readable for segment in version.segments}
    current = {segment.id for version in readable[-1:] for segment in version.segments}

    doomed = []
    for folder in builds:
        is_segment = folder.path == store.path("segments", folder.name)
        if folder.name not in running and not (is_segment and folder.name in needed):
            held = [e for e in files.listing(folder.path, recursive=True) if not e.is_folder]
            ours = [e for e in held if not is_segment or _SEGMENT_FILE.fullmatch(e.name)]
            doomed += ours
            for path in [folder.path] if ours == held else [entry.path for entry in ours]:
                files.remove(path)
    for entry in (
        *files.listing(store.path("versions")),
        *files.listing(store.path("ids"), recursive=True),
    ):
        if _DRAFT.fullmatch(entry.name) and now - entry.modified > leases.EXPIRY_SECONDS:
            doomed.append(entry)
            files.remove(entry.path)
    for entry in filter(lambda entry: entry.size, expired):
        files.write(entry.path, b"")  # the name stays taken, or a slow commit could win it again
    return Collected(
        len(doomed), sum(entry.size for entry in doomed), len((needed | running) - current)
    )
