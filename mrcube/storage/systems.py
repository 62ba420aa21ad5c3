"""The three file systems. `files` is their common face, and the one to import."""

import contextlib
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import fs

_BUFFER = 1 << 20


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    modified: float
    is_folder: bool

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def unique_name() -> str:
    """For files that another attempt, or another build, may be writing at the same time."""
    return uuid.uuid4().hex[:12]


class FileSystem:
    """Local disk. S3 and HDFS override what they do another way."""

    arrow = fs.LocalFileSystem()

    def stat(self, path: str) -> Entry | None:
        info = self.arrow.get_file_info(path)
        return None if info.type == fs.FileType.NotFound else _entry(info)

    def listing(self, folder: str, recursive: bool) -> list[Entry]:
        found = self.arrow.get_file_info(
            fs.FileSelector(folder, allow_not_found=True, recursive=recursive)
        )
        return list(map(_entry, found))

    def open_input(self, path: str) -> pa.NativeFile:
        return self.arrow.open_input_file(path)

    def open_output(self, path: str) -> pa.NativeFile:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return self.arrow.open_output_stream(path, compression=None, buffer_size=_BUFFER)

    def create(self, path: str, data: bytes) -> None:
        draft = posixpath.join(posixpath.dirname(path), f".draft-{unique_name()}")
        try:
            with self.open_output(draft) as file:
                file.write(data)
            self.claim_name(draft, path)
        finally:
            self.remove(draft)

    def claim_name(self, draft: str, path: str) -> None:
        self.sync(draft)
        os.link(draft, path)
        self.sync(os.path.dirname(path))

    def sync(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def move(self, path: str, target: str) -> None:
        self.arrow.move(path, target)

    def remove(self, path: str) -> None:
        if entry := self.stat(path):
            with contextlib.suppress(FileNotFoundError):
                (self.arrow.delete_dir if entry.is_folder else self.arrow.delete_file)(path)


def _entry(info: fs.FileInfo) -> Entry:
    return Entry(
        info.path, info.size or 0, (info.mtime_ns or 0) / 1e9, info.type == fs.FileType.Directory
    )


class S3(FileSystem):
    """Paths are bucket/key."""

    def __init__(self, bucket: str) -> None:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_DEFAULT_REGION") if endpoint else fs.resolve_s3_region(bucket)
        self.arrow = fs.S3FileSystem(endpoint_override=endpoint, region=region)

    def open_output(self, path: str) -> pa.NativeFile:
        return self.arrow.open_output_stream(path, compression=None)

    def create(self, path: str, data: bytes) -> None:
        """A conditional put, which pyarrow lacks."""
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

        bucket, _, key = path.partition("/")
        client = boto3.Session().client("s3")
        try:
            client.put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
        except (BotoCoreError, ClientError) as error:
            if not re.search("PreconditionFailed|ConditionalRequestConflict", str(error)):
                raise OSError(f"cannot write s3://{path}: {error}") from None
            # A put that is tried again after a lost reply finds its own object in the way.
            with contextlib.suppress(FileNotFoundError), self.open_input(path) as file:
                if error.response["ResponseMetadata"]["RetryAttempts"] and file.read() == data:
                    return
            raise FileExistsError(path) from None

    def sync(self, path: str) -> None:
        """An object is durable once it is closed."""


class Hdfs(FileSystem):
    """Through hdfs-native, which needs no JVM."""

    def __init__(self, address: str) -> None:
        from hdfs_native import Client

        self.address = f"hdfs://{address}"
        # One host has nothing to fail over to, and the default waits for minutes to learn that.
        patience = {"dfs.client.failover.max.attempts": "3"} if ":" in address else {}
        with self.naming(""):
            self.client = Client(self.address if address else None, patience)

    @contextlib.contextmanager
    def naming(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, FileExistsError):
            raise
        except (RuntimeError, OSError) as error:
            raise OSError(f"{self.address}{path}: {str(error).splitlines()[0]}") from None

    def stat(self, path: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError), self.naming(path):
            return _status(self.client.get_file_info(path))
        return None

    def listing(self, folder: str, recursive: bool) -> list[Entry]:
        with contextlib.suppress(FileNotFoundError), self.naming(folder):
            return list(map(_status, self.client.list_status(folder, recursive)))
        return []

    def open_input(self, path: str) -> pa.NativeFile:
        with self.naming(path):
            return pa.PythonFile(self.client.read(path), "r")

    def open_output(self, path: str) -> pa.NativeFile:
        from hdfs_native import WriteOptions

        with self.naming(path):
            writer = self.client.create(path, WriteOptions(overwrite=True))
        return pa.BufferedOutputStream(pa.PythonFile(writer, "w"), _BUFFER)

    def claim_name(self, draft: str, path: str) -> None:
        self.move(draft, path)

    def sync(self, path: str) -> None:
        """A file is on its replicas once it is closed."""

    def move(self, path: str, target: str) -> None:
        with self.naming(target):
            self.client.rename(path, target, overwrite=False)

    def remove(self, path: str) -> None:
        with self.naming(path):
            self.client.delete(path, recursive=True)


def _status(status: Any) -> Entry:
    return Entry(status.path, status.length, status.modification_time / 1000, status.isdir)
