"""Find a table's files, and the key=value folders that they lie in."""

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from mrcube.errors import SourceError
from mrcube.storage import files

# These tables keep deleted rows in their files, and say so only in a log.
_LOGGED = {
    "Delta Lake": r"(^|/)_delta_log(/|$)",
    "Hudi": r"(^|/)\.hoodie",
    "Iceberg": r"(^|/)metadata/[^/]*\.metadata\.json",
    "transactional Hive": r"(^|/)((delete_)?delta_\d{7,}_\d+|base_\d{7,}|_orc_acid_version)",
}


@dataclass(frozen=True)
class File:
    path: str
    size: int
    constants: dict[str, str | None]


def discover(paths: Sequence[str], key: str) -> list[File]:
    """Every data file under these files, folders and globs, each once."""
    found: dict[str, File] = {}
    for path in paths:
        root, matches = _expand(path)
        entries = [entry for match in matches for entry in _inside(match)]
        _refuse_logged(root, entries, key)
        # A file that is named outright is read whatever it is called.
        data = [e for e in entries if e.path == path or not _is_marker(e.path[len(root) :])]
        if not data:
            state = "holds no data files" if matches else "matches nothing"
            raise SourceError(f"{key}.path: {path} {state}. Check the path.")
        found |= {e.path: File(e.path, e.size, _constants(e.path, root)) for e in data}
    if not (filled := [file for file in found.values() if file.size]):
        raise SourceError(f"{key}.path: {next(iter(found))} is empty. Export it again.")
    return filled


def reaches(path: str, folder: str) -> bool:
    """Whether a source's path would take in files that are written under a folder."""
    wanted, given = (
        (os.path.realpath(each) if files.is_local(each) else each).split("/")
        for each in (path, folder)
    )
    for position, pattern in enumerate([*wanted, "**"]):  # a folder is read to any depth
        if pattern == "**" or position == len(given):
            # Past the folder's own name, only a wildcard would run into it by accident.
            by_design = position < len(wanted) and wanted[:position] == given
            return not by_design and not _is_marker("/".join(given[position:]))
        if pattern != given[position] and not fnmatchcase(given[position], pattern):
            break
    return False


def _expand(path: str) -> tuple[str, list[files.Entry]]:
    """The folder that holds all that a path matches, and the matches."""
    if entry := files.stat(path):
        return (path if entry.is_folder else files.parent(path)), [entry]
    root, pattern = path, list[str]()
    while glob.has_magic(root) and not files.stat(root):
        pattern.insert(0, posixpath.basename(root))
        root = files.parent(root)
    return root, list(_match(root, pattern)) if pattern else []


def _match(folder: str, pattern: list[str]) -> Iterator[files.Entry]:
    first, *rest = pattern
    if first == "**" and rest:
        yield from _match(folder, rest)
    for entry in files.listing(folder):
        if fnmatchcase(entry.name, first) and not rest:
            yield entry
        elif fnmatchcase(entry.name, first) and entry.is_folder:
            yield from _match(entry.path, pattern if first == "**" else rest)


def _inside(entry: files.Entry) -> list[files.Entry]:
    entries = files.listing(entry.path, recursive=True) if entry.is_folder else [entry]
    return [entry for entry in entries if not entry.is_folder]


def _is_marker(relative: str) -> bool:
    hidden = (name[:1] in ("_", ".") and "=" not in name for name in relative.split("/"))
    return any(hidden) or relative.endswith("_$folder$")


def _above_partitions(folder: str) -> str:
    while "=" in posixpath.basename(folder):
        folder = files.parent(folder)
    return folder


def _constants(path: str, root: str) -> dict[str, str | None]:
    folders = path[len(_above_partitions(root)) :].split("/")[:-1]
    pairs = (name.split("=", 1) for name in folders if "=" in name)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def _refuse_logged(root: str, entries: list[files.Entry], key: str) -> None:
    paths = [entry.path[len(files.parent(_above_partitions(root))) :] for entry in entries]
    # The path may point inside the table, past its log.
    folder, below = root, ""
    with contextlib.suppress(OSError):  # the folders above need not be ours to read
        while folder != below:
            paths += [
                name for name in ("_delta_log", ".hoodie") if files.stat(files.join(folder, name))
            ]
            if below.endswith("/data") and (log := files.stat(files.join(folder, "metadata"))):
                paths += [entry.path for entry in files.listing(log.path)]
            folder, below = files.parent(folder), folder
    for kind, pattern in _LOGGED.items():
        if re.search(pattern, "\n".join(paths), re.MULTILINE):
            raise SourceError(
                f"{key}.path: {root} is a {kind} table, or part of one, and its files also hold "
                "deleted rows. Export its current rows to Parquet, and build from those."
            )
