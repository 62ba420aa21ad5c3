"""`mrcube import-kylin`: Kylin's cube, model and table descs (2.x and 3.x) as a definition."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from mrcube.definition import loading, names
from mrcube.errors import DefinitionError, StorageError
from mrcube.sources.expressions import Expression
from mrcube.storage import files

Desc = dict[str, Any]

_TYPES = {
    r"(tiny|small|big)?int(eger)?\d?|long\d?": "integer",
    r"float|double|real": "double",
    r"(var)?char.*|string": "text",
    r"decimal|numeric": "decimal(19, 4)",  # Kylin's default
    r"datetime": "timestamp",
}
_UNUSED = {
    "auto_merge_time_ranges": "run `mrcube merge` from your scheduler",
    "retention_range": "run `mrcube drop` from your scheduler",
    "override_kylin_properties": "see `build:` for mrcube's own settings",
    "mandatory_dimension_set_list": "add an aggregation group for each set",
    "notify_list": "a failed build exits non-zero",
    "dictionaries": "mrcube keeps its own",
}


def import_cube(
    cube_desc: str, model: str, tables: str, data: str, out: str, encoding: str | None = None
) -> list[str]:
    """Write the definition. Gives what could not be carried over."""
    if os.path.exists(out):
        raise StorageError(f"{out} already exists. Remove it, or give --out another name.")
    descs = [_read(path) for path in sorted(Path(tables).glob("*.json"))]
    cube, joins = _read(Path(cube_desc)), _read(Path(model))
    try:
        importer = _Importer(cube, joins, descs)
        definition = importer.definition(
            files.absolute(data), encoding, os.path.dirname(os.path.abspath(out))
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise DefinitionError(
            f"{cube_desc}, {model} or a desc in {tables} lacks {error}. Give Kylin 2.x or 3.x "
            "descs: the cube's first, and the model's to --model."
        ) from None
    loading.load(definition)
    comments = [
        f"Imported from the Kylin cube {cube.get('name')}.",
        *(f"Not carried over: {each}" for each in importer.left),
    ]
    text = yaml.safe_dump(
        definition, default_flow_style=None, sort_keys=False, allow_unicode=True, width=96
    )
    files.write(
        files.absolute(out),
        ("".join(f"# {' '.join(c.split())}\n" for c in comments) + text).encode(),
    )
    return importer.left


def _read(path: Path) -> Desc:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DefinitionError(f"{path} is not JSON: {error}. Export it from Kylin again.") from None


def _bare(table: str) -> str:
    return table.lower().rpartition(".")[2]


class _Importer:
    """Columns are named as the definition will name them: bare for the fact, else alias.column."""

    def __init__(self, cube: Desc, model: Desc, descs: list[Desc]) -> None:
        self.cube, self.model, self.left = cube, model, list[str]()
        self.fact = _bare(model.get("fact_table_alias") or model["fact_table"])
        joins = [*(model.get("lookups") or ()), *(model.get("join_tables") or ())]
        self.joins = {_bare(join.get("alias") or join["table"]): join for join in joins}
        named = {self.fact: model["fact_table"]} | {
            alias: j["table"] for alias, j in self.joins.items()
        }
        self.tables = {alias: _desc_of(table, descs) for alias, table in named.items()}
        self.used: set[str] = set()

    def columns(self, alias: str) -> dict[str, str]:
        listed = sorted(self.tables[alias]["columns"], key=lambda column: int(column["id"]))
        return {column["name"].lower(): column["datatype"].lower() for column in listed}

    def column(self, reference: str, prefer: tuple[str, ...] = ()) -> str:
        """Descs write TABLE.COLUMN or a bare column, in any case."""
        table, _, name = reference.lower().rpartition(".")
        stated = [
            _bare(d.get("table") or "")
            for d in self.cube["dimensions"]
            if str(d.get("column")).lower() == name
        ]
        candidates = [_bare(table)] if table else [*prefer, *stated, *self.tables]
        alias = next((a for a in candidates if a in self.tables and name in self.columns(a)), None)
        if not alias:
            raise DefinitionError(
                f"the descs name the column {reference}, and no table desc has it."
            )
        self.used.add(f"{alias}.{name}")
        return name if alias == self.fact else f"{alias}.{name}"

    def definition(self, data: str, encoding: str | None, folder: str) -> Desc:
        dimensions = [self.column(key["column"]) for key in self.cube["rowkey"]["rowkey_columns"]]
        derived = [
            self.column(f"{d['table']}.{n}")
            for d in self.cube["dimensions"]
            for n in d.get("derived") or ()
        ]
        partition = self.partition()
        rest = {
            "dimensions": dimensions,
            "derived": [name for name in dict.fromkeys(derived) if name not in dimensions],
            "measures": dict(self.measures(dimensions)),
            "aggregation_groups": list(map(self.group, self.cube.get("aggregation_groups") or ())),
            "partition": partition,
        }
        condition = (self.model.get("filter_condition") or "").replace("`", '"').strip()
        condition = (
            condition
            and Expression.parse(condition, "filter_condition").with_names(
                lambda n: names.as_sql(self.column(n))
            )[1:-2]
        )
        joins = {alias: self.join(alias) for alias in self.joins}
        self.left += [f"{key}: {instead}" for key, instead in _UNUSED.items() if self.cube.get(key)]
        self.left.append("row key encodings and HBase column families: regions are Parquet files")
        readings = {alias: self.reading(alias, data, encoding, folder) for alias in self.tables}
        source = readings[self.fact] | ({"filter": condition} if condition else {})
        lookups = {alias: readings[alias] | join for alias, join in joins.items()}
        whole = {
            "name": _bare(self.model["fact_table"]),
            "source": source,
            "lookups": lookups,
            **rest,
        }
        return {key: value for key, value in whole.items() if value}

    def partition(self) -> str | None:
        desc = self.model.get("partition_desc") or {}
        if not (reference := desc.get("partition_date_column")):
            return None
        column = self.column(reference)
        alias, _, name = column.rpartition(".")
        if desc.get("partition_time_column"):
            self.left.append(
                "partition_time_column: compute one timestamp under columns, and partition on that"
            )
        if self.columns(alias or self.fact)[name] in ("date", "timestamp", "datetime"):
            return column
        self.left.append(
            f"partition on {column}, which is not a date: compute a date from it under columns"
        )
        return None

    def join(self, alias: str) -> Desc:
        join = self.joins[alias]["join"]
        left = (self.column(key, (self.fact,)) for key in join["foreign_key"])
        right = (self.column(key, (alias,)).rpartition(".")[2] for key in join["primary_key"])
        return {"keys": dict(zip(left, right)), "join": join["type"].lower()}

    def group(self, group: Desc) -> Desc:
        rule = group.get("select_rule") or {}
        rules: Desc = {
            "includes": list(map(self.column, group["includes"])),
            "mandatory": list(map(self.column, rule.get("mandatory_dims") or ())),
            "hierarchies": [
                list(map(self.column, each)) for each in rule.get("hierarchy_dims") or () if each
            ],
            "joints": [
                list(map(self.column, each)) for each in rule.get("joint_dims") or () if each
            ],
        }
        if cap := rule.get("dim_cap"):
            # Kylin counts a joint or a hierarchy as one dimension, and the mandatory ones as none.
            units = sorted(
                [*map(len, rules["hierarchies"] + rules["joints"]), *[1] * cap], reverse=True
            )
            rules["max_dimensions"] = len(rules["mandatory"]) + sum(units[:cap])
            if units[0] > 1:
                self.left.append(
                    f"dim_cap {cap}: max_dimensions {rules['max_dimensions']} keeps all its "
                    "cuboids, and more"
                )
        return {key: value for key, value in rules.items() if value}

    def measures(self, dimensions: list[str]) -> Iterator[tuple[str, str]]:
        for measure in self.cube["measures"]:
            function, name = measure["function"], measure["name"].lower()
            arguments, parameter = [], function.get("parameter")
            while parameter:
                value = str(parameter["value"])
                arguments.append(
                    names.as_sql(self.column(value, (self.fact,)))
                    if parameter["type"] == "column"
                    else value
                )
                parameter = parameter.get("next_parameter")
            if sql := _measure(
                function["expression"].lower(),
                arguments,
                (function.get("returntype") or "").lower(),
            ):
                yield (f"{name}_measure" if name in dimensions else name), sql
            else:
                self.left.append(
                    f"the measure {measure['name']}: {function['expression']} of "
                    f"{', '.join(arguments)} has no equal"
                )

    def reading(self, alias: str, data: str, encoding: str | None, folder: str) -> Desc:
        desc, columns = self.tables[alias], self.columns(alias)
        table = f"{desc.get('database') or 'default'}.{desc['name']}".lower()
        pattern = re.compile(
            rf"({re.escape(table)}|{re.escape(_bare(table))})(\.\w{{2,7}}(\.gz|\.bz2|\.zst)?)?"
        )
        found = [
            entry.path for entry in files.listing(data) if pattern.fullmatch(entry.name.lower())
        ]
        if not found:
            raise DefinitionError(
                f"{data} has no file or folder for {table.upper()}. Name one {table.upper()}.csv."
            )
        near = files.is_local(found[0]) and os.path.commonpath([found[0], folder]) == folder
        reading = {
            "path": os.path.relpath(found[0], folder) if near else found[0],
            "encoding": encoding,
            "names": list(columns),
            "nulls": list(self.cube.get("null_string") or ["\\N"]),
            "types": {n: _type(t) for n, t in columns.items() if f"{alias}.{n}" in self.used},
        }
        return {key: value for key, value in reading.items() if value}


def _desc_of(table: str, descs: list[Desc]) -> Desc:
    for desc in descs:
        if table.lower() in (
            f"{desc.get('database') or 'default'}.{desc.get('name')}".lower(),
            str(desc.get("name")).lower(),
        ):
            return desc
    raise DefinitionError(f"the model uses {table}, and no desc under --tables is for that table.")


def _type(datatype: str) -> str:
    return next(
        (ours for theirs, ours in _TYPES.items() if re.fullmatch(theirs, datatype)), datatype
    )


def _measure(function: str, arguments: list[str], returns: str) -> str | None:
    size = re.search(r"\d+", returns)
    if function == "count":
        return f"count({'*' if arguments[0].isdigit() else arguments[0]})"
    if function in ("sum", "min", "max"):
        return f"{function}({arguments[0]})"
    if function == "count_distinct" and size and len(arguments) == 1:
        return f"approx_count_distinct({arguments[0]}, {size[0]})"
    if function == "count_distinct":
        return f"count(distinct {', '.join(arguments)})"
    if function in ("percentile", "percentile_approx"):
        return f"approx_quantile({arguments[0]})"
    if function == "top_n" and size and len(arguments) == 2:
        return f"top_n({arguments[1]}, sum({arguments[0]}), {size[0]})"
    return None
