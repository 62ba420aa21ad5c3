"""Files by path or URI, alike on local disk, HDFS and S3."""

import contextlib
import os
import posixpath
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from mrcube.errors import StorageError

join = posixpath.join


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    modified: float
    is_folder: bool

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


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
    return path.rstrip("/")


@cache
def _filesystem(scheme: str, host: str) -> fs.FileSystem:
    if scheme == "hdfs":
        from hdfs_native.fsspec import HdfsFileSystem

        address = urlsplit(f"//{host}")
        return fs.PyFileSystem(fs.FSSpecHandler(HdfsFileSystem(address.hostname, address.port)))
    if scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = None if endpoint else fs.resolve_s3_region(host)
        return fs.S3FileSystem(endpoint_override=endpoint, region=region)
    return fs.LocalFileSystem()


def _locate(path: str) -> tuple[Any, str]:
    if is_local(path):
        return _filesystem("", ""), path
    scheme, _, rest = path.partition("://")
    host, _, inside = rest.partition("/")
    return _filesystem(scheme, host), rest if scheme == "s3" else f"/{inside}"


def _entry(path: str, info: fs.FileInfo) -> Entry:
    modified = (info.mtime_ns or 0) / 1e9
    return Entry(path, info.size or 0, modified, info.type == fs.FileType.Directory)


def stat(path: str) -> Entry | None:
    system, inside = _locate(path)
    info = system.get_file_info(inside)
    return None if info.type == fs.FileType.NotFound else _entry(path, info)


def listing(folder: str, recursive: bool = False) -> list[Entry]:
    """What a folder holds, by name. A missing folder holds nothing."""
    system, inside = _locate(folder)
    found = system.get_file_info(fs.FileSelector(inside, allow_not_found=True, recursive=recursive))
    entries = [_entry(join(folder, posixpath.relpath(info.path, inside)), info) for info in found]
    return sorted(entries, key=lambda entry: entry.path)


def open_input(path: str) -> pa.NativeFile:
    system, inside = _locate(path)
    return system.open_input_file(inside)


def open_output(path: str) -> pa.NativeFile:
    system, inside = _locate(path)
    if is_local(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return system.open_output_stream(inside, compression=None, buffer_size=1 << 20)


def read(path: str) -> bytes:
    with open_input(path) as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    with open_output(path) as file:
        file.write(data)


def read_batch(path: str) -> pa.RecordBatch:
    """A file from `write_batch`. Local ones are mapped, so unread columns cost nothing."""
    with pa.memory_map(path) if is_local(path) else open_input(path) as file:
        return pa.ipc.open_stream(file).read_next_batch()


def write_batch(path: str, batch: pa.RecordBatch) -> None:
    with open_output(path) as file, pa.ipc.new_stream(file, batch.schema) as stream:
        stream.write_batch(batch)


def unique_name() -> str:
    """For files that another attempt, or another build, may be writing at the same time."""
    return uuid.uuid4().hex[:12]


def create(path: str, data: bytes) -> None:
    """Make a file appear whole and durable, or raise FileExistsError if the name is taken."""
    system, inside = _locate(path)
    if path.startswith("s3://"):
        return _put_if_absent(inside, data)
    with _draft(path, data) as draft:
        if is_local(path):
            sync(draft)
            os.link(draft, path)
            sync(os.path.dirname(path))
        else:
            system.handler.fs.client.rename(_locate(draft)[1], inside, overwrite=False)


@contextlib.contextmanager
def _draft(path: str, data: bytes) -> Iterator[str]:
    draft = join(posixpath.dirname(path), f".draft-{unique_name()}")
    try:
        write(draft, data)
        yield draft
    finally:
        remove(draft)


def _put_if_absent(path: str, data: bytes) -> None:
    import boto3
    from botocore.exceptions import ClientError

    bucket, _, key = path.partition("/")
    try:
        boto3.client("s3").put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
    except ClientError as error:
        if error.response["Error"]["Code"] not in (
            "PreconditionFailed",
            "ConditionalRequestConflict",
        ):
            raise OSError(f"cannot write s3://{path}: {error}") from error
        raise FileExistsError(path) from error


def start_sync(path: str) -> None:
    """Have Linux start writing a file out, so that `sync` later finds little left to wait for."""
    if is_local(path) and hasattr(os, "posix_fadvise"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: str) -> None:
    """Wait until a file or folder would survive a power cut. HDFS and S3 see to that on close."""
    if is_local(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def move(path: str, target: str) -> None:
    system, inside = _locate(path)
    system.move(inside, _locate(target)[1])


def remove(path: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    system, inside = _locate(path)
    if entry := stat(path):
        with contextlib.suppress(FileNotFoundError):
            (system.delete_dir if entry.is_folder else system.delete_file)(inside)
