"""JSON for plans, reports and metadata. Arrow schemas travel as base64 of their IPC form."""

import base64
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

T = TypeVar("T")


def dumps(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda schema: schema.serialize().to_pybytes())


def loads(data: bytes | msgspec.Raw, type: type[T]) -> T:
    return msgspec.json.decode(data, type=type, dec_hook=_schema)


def _schema(type: Any, text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
