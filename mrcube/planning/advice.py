"""Changes to a definition that would make its cube smaller, each with the YAML to paste."""

from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from mrcube.definition.groups import cuboids_of
from mrcube.definition.model import AggregationGroup, Definition
from mrcube.engine.cuboids import cuboid_of
from mrcube.errors import DefinitionError
from mrcube.planning.dependencies import chains
from mrcube.planning.work import Build
from mrcube.sources.flat_plan import hosts_of

Offer = dict[str, Any]


def advise(build: Build) -> list[Offer]:
    offers = [offer for offer in (*_rules(build), *_derived(build)) if offer["cells_saved"]]
    return sorted(offers, key=lambda offer: -offer["cells_saved"])


def cells_without(build: Build, dimension: int) -> int:
    """The cube's cells if it lacked a dimension. A cuboid nobody sketched keeps its parent's."""
    assert build.statistics
    cells, rest = build.statistics.cells, ~(1 << dimension)
    return round(
        sum({c & rest: cells.get(c & rest, cells[c]) for c in build.shape.cuboids}.values())
    )


def _rules(build: Build) -> Iterator[Offer]:
    assert build.statistics
    cells, counts = build.statistics.cells, build.statistics.cardinalities
    definition = build.shape.definition

    def decides(fine: int, coarse: int) -> bool:
        pair = cells.get(cuboid_of([fine, coarse]))
        noise = 0.03 if counts[fine] > 3000 else 0.002  # smaller cuboids are counted in full
        return pair is not None and pair <= counts[fine] * (1 + noise) + 0.01

    for chain in chains(counts, decides):
        listed = [definition.dimensions[d] for d in chain]
        kind, key = "hierarchy", "hierarchies"
        why = f"{listed[-1]} determines {', which determines '.join(listed[-2::-1])}"
        if decides(chain[0], chain[-1]):
            kind, key, why = "joint", "joints", f"{' and '.join(listed)} determine one another"
        before = definition.aggregation_groups or [AggregationGroup()]
        groups = tuple(_with_rule(group, key, listed) for group in before)
        try:
            kept = cuboids_of(replace(definition, aggregation_groups=groups))
        except DefinitionError:  # the rule would contradict the user's own
            continue
        saved = sum(cells[cuboid] for cuboid in set(build.shape.cuboids) - set(kept))
        yield _offer(kind, listed, why, saved, {"aggregation_groups": groups})


def _derived(build: Build) -> Iterator[Offer]:
    assert build.statistics and build.flat
    definition, columns = build.shape.definition, build.shape.dimensions
    total = sum(build.statistics.cells[cuboid] for cuboid in build.shape.cuboids)
    for dimension, (name, column) in enumerate(zip(definition.dimensions, columns)):
        if hosts := hosts_of(column, [c for c in columns if c != column], build.flat.joins):
            change = {
                "dimensions": [other for other in definition.dimensions if other != name],
                "derived": [*definition.derived, name],
                **_groups_without(definition, name),
            }
            why = f"{name} can be looked up by {', '.join(hosts)}"
            yield _offer("derived", [name], why, total - cells_without(build, dimension), change)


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
) -> Offer:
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
