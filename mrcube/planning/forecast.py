"""What `mrcube plan` reports: the cube that the statistics foresee, and how to make it smaller."""

from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from mrcube.definition.groups import cuboids_of
from mrcube.definition.model import AggregationGroup, Definition
from mrcube.engine.cuboids import cuboid_of, dimensions_of
from mrcube.errors import DefinitionError
from mrcube.planning.dependencies import chains
from mrcube.planning.work import Build
from mrcube.sources.flat_plan import hosts_of


def forecast(build: Build) -> dict[str, Any]:
    assert build.statistics and build.region_plan
    names, cuboids, plan = build.shape.definition.dimensions, build.shape.cuboids, build.region_plan
    cells = {cuboid: round(build.statistics.cells[cuboid]) for cuboid in cuboids}
    total = sum(cells.values())
    return {
        "name": build.shape.definition.name,
        "source_rows": build.source_rows,
        "cuboids": [[names[d] for d in dimensions_of(cuboid)] for cuboid in cuboids],
        "cuboid_cells": list(cells.values()),
        "defined_cuboids": len(build.statistics.cells),
        "estimated_cells": total,
        "estimated_bytes": round(sum(build.estimated_bytes.values())),
        "expansion": round(total / max(build.source_rows, 1), 3),
        "algorithm": plan.algorithm,
        "algorithm_is_set": build.settings.algorithm != "auto",
        "shuffled_cells": plan.shuffles,
        "splits": build.table.chunk_rows,
        "regions": plan.regions,
        "dimensions": [
            {"name": name, "values": values, "cells_without": _cells_without(build, d)}
            for d, (name, values) in enumerate(zip(names, build.statistics.cardinalities))
        ],
        "advice": sorted(_advice(build), key=lambda advice: -advice["cells_saved"]),
    }


def _cells_without(build: Build, dimension: int) -> int:
    """The cube's cells if it lacked a dimension. A cuboid nobody sketched keeps its parent's."""
    assert build.statistics
    cells, rest = build.statistics.cells, ~(1 << dimension)
    return round(
        sum({c & rest: cells.get(c & rest, cells[c]) for c in build.shape.cuboids}.values())
    )


def _advice(build: Build) -> Iterator[dict[str, Any]]:
    assert build.statistics
    definition, cells, counts = (
        build.shape.definition,
        build.statistics.cells,
        build.statistics.cardinalities,
    )
    names, total = definition.dimensions, sum(cells[cuboid] for cuboid in build.shape.cuboids)

    def decides(fine: int, coarse: int) -> bool:
        pair = cells.get(cuboid_of([fine, coarse]))
        noise = 0.03 if counts[fine] > 3000 else 0.002  # smaller cuboids are counted in full
        return pair is not None and pair <= counts[fine] * (1 + noise) + 0.01

    for chain in chains(counts, decides):
        listed = [names[d] for d in chain]
        mutual = decides(chain[0], chain[-1])
        why = (
            f"{' and '.join(listed)} determine one another"
            if mutual
            else " determines ".join(listed[::-1][:2])
            + "".join(f", which determines {name}" for name in listed[::-1][2:])
        )
        groups = tuple(
            _with_rule(g, "joints" if mutual else "hierarchies", listed)
            for g in definition.aggregation_groups or [AggregationGroup()]
        )
        try:
            kept = cuboids_of(replace(definition, aggregation_groups=groups))
        except DefinitionError:  # the rule would contradict the user's own
            continue
        saved = sum(cells[cuboid] for cuboid in set(build.shape.cuboids) - set(kept))
        if saved:
            yield _offer(
                "joint" if mutual else "hierarchy",
                listed,
                why,
                saved,
                {"aggregation_groups": groups},
            )

    for dimension, column in enumerate(build.shape.dimensions):
        others = tuple(c for c in build.shape.dimensions if c != column)
        if build.flat and (hosts := hosts_of(column, others, build.flat.joins)):
            why = f"{names[dimension]} can be looked up by {', '.join(hosts)}"
            rest = [name for name in names if name != names[dimension]]
            change = {
                "dimensions": rest,
                "derived": [*definition.derived, names[dimension]],
            } | _groups_without(definition, names[dimension])
            yield _offer(
                "derived", [names[dimension]], why, total - _cells_without(build, dimension), change
            )


def _with_rule(group: AggregationGroup, kind: str, listed: list[str]) -> AggregationGroup:
    inside = tuple(
        n for n in listed if group.includes is None or n.lower() in map(str.lower, group.includes)
    )
    return replace(group, **{kind: (*getattr(group, kind), inside)}) if len(inside) > 1 else group


def _groups_without(definition: Definition, name: str) -> dict[str, Any]:
    def strip(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strip(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [strip(item) for item in value if str(item).lower() != name.lower()]
        return value

    groups = strip(msgspec.to_builtins(definition.aggregation_groups))
    return {"aggregation_groups": groups} if groups else {}


def _offer(
    kind: str, dimensions: list[str], why: str, saved: float, change: dict[str, Any]
) -> dict[str, Any]:
    text = yaml.safe_dump(
        msgspec.to_builtins(change), default_flow_style=None, sort_keys=False, allow_unicode=True
    )
    return {
        "kind": kind,
        "dimensions": dimensions,
        "why": why,
        "cells_saved": round(saved),
        "yaml": text,
    }
