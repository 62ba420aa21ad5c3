"""How a running build tells `gc` to leave its files alone."""

import contextlib
import time
from collections.abc import Iterator

from mrcube.periodic import every
from mrcube.storage import files
from mrcube.storage.store import Store

EXPIRY_SECONDS = 600
_RENEWAL_SECONDS = 20


def scratch_of(store: Store, build: str) -> str:
    return store.path("scratch", build)


def renew(store: Store, build: str) -> None:
    files.write(files.join(scratch_of(store, build), "lease"), b"")


@contextlib.contextmanager
def held(store: Store, build: str) -> Iterator[None]:
    renew(store, build)
    with every(_RENEWAL_SECONDS, lambda: renew(store, build)):
        yield


def is_live(store: Store, build: str) -> bool:
    lease = files.stat(files.join(scratch_of(store, build), "lease"))
    return lease is not None and time.time() - lease.modified < EXPIRY_SECONDS
