"""Files by path or URI, alike on local disk, HDFS and S3."""

import os
import posixpath
from dataclasses import replace
from functools import cache

import pyarrow as pa

from mrcube.errors import StorageError
from mrcube.storage.systems import S3, FileSystem, Hdfs
from mrcube.storage.systems import Entry as Entry
from mrcube.storage.systems import unique_name as unique_name

join = posixpath.join


def is_local(path: str) -> bool:
    return "://" not in path


def absolute(path: str | os.PathLike[str], folder: str = "") -> str:
    """A URI, or a local path that means the same in any working directory."""
    path = os.fspath(path).removeprefix("file://")
    if is_local(path):
        return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
    scheme, _, rest = path.partition("://")
    if scheme not in ("hdfs", "s3"):
        raise StorageError(f"{scheme}:// is not supported. Use a local path, hdfs:// or s3://.")
    if "@" in rest.partition("/")[0] or (scheme == "s3" and ":" in rest.partition("/")[0]):
        raise StorageError(
            f"a {scheme}:// path must not hold credentials, because paths are logged and stored. "
            "Put them in the environment or a profile."
        )
    return f"{scheme}://{rest.rstrip('/') or '/'}"


def parent(path: str) -> str:
    """The folder that holds a path. A root is its own."""
    scheme, mark, rest = path.rpartition("://")
    host, _, inside = rest.partition("/")
    return f"{scheme}{mark}{host}/{posixpath.dirname(inside)}"


@cache
def _system(scheme: str, host: str) -> FileSystem:
    return Hdfs(host) if scheme == "hdfs" else S3(host) if scheme == "s3" else FileSystem()


def _locate(path: str) -> tuple[FileSystem, str]:
    if is_local(path):
        return _system("", ""), path
    scheme, _, rest = path.partition("://")
    host, _, inside = rest.partition("/")
    return _system(scheme, host), rest.rstrip("/") if scheme == "s3" else f"/{inside}"


def stat(path: str) -> Entry | None:
    system, inside = _locate(path)
    entry = system.stat(inside)
    return entry and replace(entry, path=path)


def listing(folder: str, recursive: bool = False) -> list[Entry]:
    """What a folder holds, by name. A missing folder holds nothing."""
    system, inside = _locate(folder)
    found = sorted(system.listing(inside, recursive), key=lambda entry: entry.path)
    return [replace(e, path=join(folder, e.path[len(inside) :].lstrip("/"))) for e in found]


def open_input(path: str) -> pa.NativeFile:
    system, inside = _locate(path)
    return system.open_input(inside)


def open_output(path: str) -> pa.NativeFile:
    system, inside = _locate(path)
    return system.open_output(inside)


def read(path: str) -> bytes:
    with open_input(path) as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    with open_output(path) as file:
        file.write(data)


def copy(path: str, target: str) -> None:
    with open_input(path) as source, open_output(target) as sink:
        while block := source.read_buffer(8 << 20):
            sink.write(block)


def read_batch(path: str) -> pa.RecordBatch:
    """A file from `write_batch`. Local ones are mapped, so unread columns cost nothing."""
    with pa.memory_map(path) if is_local(path) else open_input(path) as file:
        return pa.ipc.open_stream(file).read_next_batch()


def write_batch(path: str, batch: pa.RecordBatch) -> None:
    with open_output(path) as file, pa.ipc.new_stream(file, batch.schema) as stream:
        stream.write_batch(batch)


def create(path: str, data: bytes) -> None:
    """Make a file appear whole and durable, or raise FileExistsError if the name is taken."""
    system, inside = _locate(path)
    system.create(inside, data)


def sync(path: str) -> None:
    """Wait until a file or folder would survive a power cut."""
    system, inside = _locate(path)
    system.sync(inside)


def move(path: str, target: str) -> None:
    system, inside = _locate(path)
    system.move(inside, _locate(target)[1])


def remove(path: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    system, inside = _locate(path)
    system.remove(inside)
