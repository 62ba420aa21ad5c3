"""Read a definition and its settings, and check all that can be checked without the data."""

import contextlib
import os
import zoneinfo
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect
from msgspec.structs import replace

from mrcube.definition import names
from mrcube.definition.groups import cuboids_of
from mrcube.definition.model import Definition, Reading, Section, Settings
from mrcube.errors import DefinitionError, suggest
from mrcube.measures.layout import Layout
from mrcube.storage import files

MAX_DIMENSIONS = 63  # grouping_id is a signed 64-bit integer

DefinitionLike = str | os.PathLike[str] | Mapping[str, Any]
S = TypeVar("S", bound=Section)
R = TypeVar("R", bound=Reading)


class _SiteFile(Section, frozen=True):
    build: Settings = Settings()


def origin_of(definition: DefinitionLike) -> str:
    """What to call a definition in a message."""
    return "the definition" if isinstance(definition, Mapping) else os.fspath(definition)


@contextlib.contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Name the file in a definition error, which so far names only the key."""
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{origin}: {error}") from None


def load(
    definition: DefinitionLike, settings: Mapping[str, Any] | None = None, needs_path: bool = True
) -> Definition:
    """A checked definition, with absolute paths. `settings` beat `build:`, which beats the site."""
    with blaming(origin_of(definition)):
        if isinstance(definition, Mapping):
            raw, folder = msgspec.to_builtins(definition, enc_hook=os.fspath), ""
        else:
            raw, folder = _read(Path(definition)), os.path.dirname(definition)
        if not needs_path and isinstance(raw, dict):
            raw["source"] = {**(raw.get("source") or {}), "path": []}
        loaded = _convert(raw, Definition)
        if needs_path and not (loaded.source.paths and all(loaded.source.paths)):
            raise DefinitionError("source.path: this is empty. Give a file, a folder or a glob.")
    loaded = replace(
        loaded,
        source=_anchored(loaded.source, folder),
        lookups={name: _anchored(lookup, folder) for name, lookup in loaded.lookups.items()},
        build=load_settings({**(raw.get("build") or {}), **overrides(settings or {})}),
    )
    with blaming(origin_of(definition)):
        _check(loaded)
    return loaded


def load_settings(settings: Mapping[str, Any]) -> Settings:
    """These settings, over those of the site file."""
    named = os.environ.get("MRCUBE_SITE")
    site = Path(named or "~/.config/mrcube/site.yaml").expanduser()
    with blaming(str(site)):
        raw = (_read(site) or {}) if named or site.exists() else {}
        _convert(raw, _SiteFile)
    return _convert({**(raw.get("build") or {}), **settings}, Settings)


def overrides(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as given to --set, where a list may be written `a,b` or `[a, b]`."""
    settings = dict(settings)
    by = settings.get("redistribute", "auto")
    if isinstance(by, str) and by not in ("auto", "rand", "none"):
        settings["redistribute"] = [name.strip() for name in by.strip("[]").split(",")]
    with blaming("--set"):
        _convert(settings, Settings)
    return settings


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, so that NO, on, null and 2024 can be names."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                line = key.start_mark.line + 1
                raise DefinitionError(f"line {line}: {key.value!r} is given twice. Remove one.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _read(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise DefinitionError(f"cannot be read: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DefinitionError(
            f"line {line}: this is not valid YAML ({error.problem}). Indent with spaces, and "
            "quote any value that holds ': ' or starts with a quote or a symbol."
        ) from None
    except yaml.YAMLError:
        raise DefinitionError("this is not UTF-8 text. Save it as UTF-8.") from None


def _convert(raw: Any, section: type[S]) -> S:
    _check_keys(raw, inspect.type_info(section), "")
    try:
        return msgspec.convert(raw, section, strict=False)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        problem = problem.replace("`str`", "text").replace("`object`", "a mapping")
        problem = problem.replace("`array`", "a list").replace("Object missing", "missing the")
        place = f"{key.rstrip('`')}: " if key else ""
        raise DefinitionError(f"{place}{problem[0].lower()}{problem[1:]}.") from None


def _check_keys(raw: Any, kind: inspect.Type, path: str) -> None:
    """Refuse unknown keys and choices, with the nearest known one. Drop keys left empty."""
    if isinstance(kind, inspect.StructType) and isinstance(raw, dict):
        fields = {field.name: field for field in kind.fields}
        for key, value in list(raw.items()):
            place = f"{path}.{key}".lstrip(".")
            if key not in fields:
                raise DefinitionError(f"{place}: unknown key. {suggest(str(key), fields)}")
            if value == "" and not fields[key].required:
                del raw[key]
            else:
                _check_keys(value, fields[key].type, place)
    elif isinstance(kind, inspect.DictType) and isinstance(raw, dict):
        for key, value in raw.items():
            _check_keys(value, kind.value_type, f"{path}.{key}")
    elif isinstance(kind, inspect.VarTupleType) and isinstance(raw, list):
        for number, item in enumerate(raw):
            _check_keys(item, kind.item_type, f"{path}[{number}]")
    elif isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            _check_keys(raw, choice, path)
    elif isinstance(kind, inspect.LiteralType) and isinstance(raw, str) and raw not in kind.values:
        raise DefinitionError(
            f"{path}: {raw!r} is no choice. {suggest(raw, map(str, kind.values))}"
        )


def _anchored(reading: R, folder: str) -> R:
    return replace(reading, path=tuple(files.absolute(path, folder) for path in reading.paths))


def _check(definition: Definition) -> None:
    if len(definition.dimensions) > MAX_DIMENSIONS:
        raise DefinitionError(
            f"dimensions: there are {len(definition.dimensions)}, and the limit is "
            f"{MAX_DIMENSIONS}. Make some of them derived, or build two cubes."
        )
    stored = Layout.of(definition).columns
    if twice := names.repeated(
        ["grouping_id", *definition.dimensions, *definition.derived, *stored]
    ):
        raise DefinitionError(
            f"dimensions, measures: the cube would have two columns named {twice!r}. Rename one."
        )
    cuboids_of(definition)
    for name in definition.build.dealt_by:
        names.require(name, definition.dimensions, "build.redistribute", "dimension")
    try:
        zoneinfo.ZoneInfo(definition.timezone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(definition.timezone, sorted(zoneinfo.available_timezones()))
        raise DefinitionError(f"timezone: {definition.timezone!r} is unknown. {hint}") from None
