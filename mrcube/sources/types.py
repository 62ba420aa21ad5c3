"""Column types: the names that a definition uses, and the one Arrow type for each kind of value."""

import re

import pyarrow as pa

from mrcube.errors import DefinitionError, suggest

_NAMED = {
    "text": pa.string(),
    "integer": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_SYNONYMS = {
    **dict.fromkeys(["string", "varchar"], "text"),
    **dict.fromkeys(["int", "bigint"], "integer"),
    "float": "double",
    "bool": "boolean",
    "datetime": "timestamp",
}
_DECIMAL = re.compile(r"(?:decimal|numeric)\( *(\d+) *(?:, *(\d+) *)?\)")


def named(name: str, key: str) -> pa.DataType:
    name = name.strip().lower()
    if (digits := _DECIMAL.fullmatch(name)) and max(int(digits[2] or 0), 1) <= int(digits[1]) <= 38:
        return pa.decimal128(int(digits[1]), int(digits[2] or 0))
    if type := _NAMED.get(_SYNONYMS.get(name, name)):
        return type
    hint = suggest(name, [*_NAMED, "decimal(18, 2)"])
    raise DefinitionError(f"{key}: {name!r} is not a type. {hint} In {{braces}}, quote a decimal.")


def name_of(type: pa.DataType) -> str:
    if pa.types.is_decimal(type):
        return f"decimal({type.precision}, {type.scale})"
    return next((name for name, known in _NAMED.items() if known == type), str(type))


def normal(type: pa.DataType) -> pa.DataType:
    """One type for values that Arrow can lay out in several ways."""
    if pa.types.is_dictionary(type):
        return normal(type.value_type)
    if isinstance(type, pa.BaseExtensionType) and type != pa.uuid():
        return normal(type.storage_type)
    if pa.types.is_decimal(type) and type.precision <= 38:
        return pa.decimal128(type.precision, type.scale)
    if pa.types.is_timestamp(type):  # Parquet has no seconds, and no zone but UTC
        return pa.timestamp("ms" if type.unit == "s" else type.unit, type.tz and "UTC")
    return {
        pa.large_string(): pa.string(),
        pa.string_view(): pa.string(),
        pa.large_binary(): pa.binary(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
        pa.date64(): pa.date32(),
        pa.time32("s"): pa.time32("ms"),
    }.get(type, type)


def is_scalar(type: pa.DataType) -> bool:
    too_wide = pa.types.is_decimal(type) and type.precision > 38
    return not (pa.types.is_nested(type) or pa.types.is_interval(type) or too_wide)


def common(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """The type that holds the values of both, if there is one."""
    if pa.types.is_timestamp(one) and other == pa.date32():
        return None if one.tz else one
    if pa.types.is_timestamp(other) and one == pa.date32():
        return common(other, one)
    exact = [t for t in (one, other) if pa.types.is_integer(t) or pa.types.is_decimal(t)]
    wide = any(type == pa.uint64() or pa.types.is_decimal(type) for type in exact)
    if one != other and len(exact) == 2 and wide:
        return pa.decimal128(38, max(getattr(type, "scale", 0) for type in exact))
    try:
        schemas = [pa.schema([("", one)]), pa.schema([("", other)])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
