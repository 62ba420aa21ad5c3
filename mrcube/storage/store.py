"""A cube's folder: its numbered versions, and the atomic commit of the next one."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import xxhash
from msgspec.structs import replace

from mrcube.errors import StorageError
from mrcube.storage import codec, files
from mrcube.storage.metadata import FORMAT, Manifest, Segment, StoredFile, Version

_MARKER = "mrcube.txt"
_NOTICE = b"This folder is a cube, written by mrcube. Run `mrcube info` on it.\n"


class _Format(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Store:
    root: str

    def path(self, *names: str) -> str:
        return files.join(self.root, *names)

    def is_cube(self) -> bool:
        return files.stat(self.path(_MARKER)) is not None

    def check_claimable(self) -> None:
        """Refuse a place that holds anything but a cube."""
        if not (entry := files.stat(self.root)):
            return
        found = files.listing(self.root) if entry.is_folder else [entry]
        held = [each for each in found if not each.name.startswith(".draft-")]
        if held and not self.is_cube():
            raise StorageError(
                f"{self.root} already exists and is not a cube. Give --out a new or empty folder."
            )

    def claim(self) -> None:
        self.check_claimable()
        if not self.is_cube():
            files.write(self.path(_MARKER), _NOTICE)

    def release(self, keep_folder: bool) -> None:
        """Undo a claim, unless another build has come to use the folder too."""
        held = [e.name for e in files.listing(self.root, recursive=True) if not e.is_folder]
        if held == [_MARKER]:
            for path in [e.path for e in files.listing(self.root)] if keep_folder else [self.root]:
                files.remove(path)

    def version_files(self) -> list[files.Entry]:
        entries = files.listing(self.path("versions"))
        return [entry for entry in entries if re.fullmatch(r"\d{10}\.json", entry.name)]

    def version_path(self, number: int) -> str:
        return self.path("versions", f"{number:010}.json")

    def is_latest(self, version: files.Entry) -> bool:
        following = self.version_path(int(version.name.removesuffix(".json")) + 1)
        return not files.stat(following) and files.stat(version.path) == version

    def latest(self) -> Version | None:
        while entries := self.version_files():
            try:
                return self.version(entries[-1].path)
            except StorageError:
                if self.is_latest(entries[-1]):  # if not, `gc` has just emptied it
                    raise
        return None

    def current(self) -> Version:
        if version := self.latest():
            return version
        if self.is_cube():
            raise StorageError(f"no build of {self.root} has finished yet. Run `mrcube build`.")
        raise StorageError(f"{self.root} is not a cube. Give the folder that was built with --out.")

    def version(self, path: str) -> Version:
        data = files.read(path)
        try:
            if (format := codec.loads(data, _Format).format) > FORMAT:
                raise StorageError(
                    f"{self.root} is in format {format}, and this mrcube reads up to format "
                    f"{FORMAT}. Upgrade mrcube."
                )
            return codec.loads(data, Version)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise StorageError(f"{path} is damaged: {error}. Restore it from a copy.") from None

    def commit(self, change: Callable[[Version | None], Version]) -> Version:
        """Apply a change to the latest version. If another commit wins the number, try again."""
        while True:
            latest = self.latest()
            version = replace(change(latest), number=latest.number + 1 if latest else 1)
            try:
                files.create(self.version_path(version.number), codec.dumps(version))
            except FileExistsError:
                continue
            return version

    def manifest(self, segment: Segment) -> Manifest:
        return codec.loads(self.read(segment.manifest), Manifest)

    def write(self, path: str, data: bytes) -> StoredFile:
        files.write(self.path(path), data)
        return StoredFile(path, len(data), xxhash.xxh3_64_hexdigest(data))

    def read(self, file: StoredFile) -> bytes:
        try:
            data = files.read(self.path(file.path))
        except FileNotFoundError:
            raise self.damaged(file, "it is missing") from None
        if xxhash.xxh3_64_hexdigest(data) != file.checksum:
            raise self.damaged(file, "its checksum is wrong")
        return data

    def measure(self, path: str) -> StoredFile:
        """The size and checksum that a file has now."""
        digest = xxhash.xxh3_64()
        with files.open_input(self.path(path)) as file:
            while block := file.read_buffer(1 << 20):
                digest.update(block)
            return StoredFile(path, file.size(), digest.hexdigest())

    def damaged(self, file: StoredFile, problem: object) -> StorageError:
        return StorageError(
            f"{self.path(file.path)} is damaged: {str(problem).strip().rstrip('.')}. Restore it "
            "from a copy, or build its segment again."
        )
