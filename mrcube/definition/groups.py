"""From aggregation groups to the list of cuboids."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from mrcube.definition import names
from mrcube.definition.model import AggregationGroup, Definition, Names
from mrcube.engine.cuboids import Cuboid, base_cuboid, covers, cuboid_of, dimensions_of, union
from mrcube.errors import DefinitionError

MAX_CUBOIDS = 32_768


def cuboids_of(definition: Definition) -> list[Cuboid]:
    """The union of the groups and the base cuboid, those with the most dimensions first."""
    cuboids = {base_cuboid(len(definition.dimensions))}
    for number, group in enumerate(definition.aggregation_groups or [AggregationGroup()]):
        key = f"aggregation_groups[{number}]" if definition.aggregation_groups else "dimensions"
        rules = _Rules(group, definition.dimensions, key)
        _check_count(rules.count(), key)
        cuboids.update(rules.cuboids())
        _check_count(len(cuboids), "aggregation_groups")
    return sorted(cuboids, key=lambda cuboid: (-cuboid.bit_count(), dimensions_of(cuboid)))


def _check_count(count: int, key: str) -> None:
    if count > MAX_CUBOIDS:
        raise DefinitionError(
            f"{key}: this makes at least {count:,} cuboids, and the limit is {MAX_CUBOIDS:,}. "
            "Prune them under aggregation_groups, with max_dimensions, mandatory, hierarchies or "
            "joints. For example: aggregation_groups: [{max_dimensions: 2}]"
        )


class _Rules:
    """One group. Each rule says that a dimension needs others, so rules may overlap freely."""

    def __init__(self, group: AggregationGroup, dimensions: Names, key: str) -> None:
        includes = dimensions if group.includes is None else group.includes

        def positions(listed: Names, rule: str) -> list[int]:
            if twice := names.repeated(listed):
                raise DefinitionError(f"{key}.{rule}: {twice!r} is listed twice. Remove one.")
            found = [
                names.require(name, dimensions, f"{key}.{rule}", "dimension") for name in listed
            ]
            if outside := [name for name in found if not names.find(name, includes)]:
                raise DefinitionError(
                    f"{key}.{rule}: {outside[0]!r} is not in this group's includes. Add it there."
                )
            return [dimensions.index(name) for name in found]

        needs = {dimension: 1 << dimension for dimension in positions(includes, "includes")}
        for hierarchy in group.hierarchies:
            for upper, lower in pairwise(positions(hierarchy, "hierarchies")):
                if covers(needs[upper], 1 << lower):
                    raise DefinitionError(
                        f"{key}.hierarchies: {dimensions[upper]!r} is both above and below "
                        f"{dimensions[lower]!r}. Keep one order, or make them a joint."
                    )
                _tie(needs, lower, upper)
        for joint in group.joints:
            for one, other in pairwise(positions(joint, "joints")):
                _tie(needs, one, other)
                _tie(needs, other, one)

        self.mandatory = union(needs[d] for d in positions(group.mandatory, "mandatory"))
        limit = len(needs) if group.max_dimensions is None else group.max_dimensions
        self.room = limit - self.mandatory.bit_count()
        if self.room < 0:
            raise DefinitionError(
                f"{key}.max_dimensions: {limit} leaves no cuboid, because the mandatory dimensions "
                f"and those tied to them are {self.mandatory.bit_count()}. Raise it."
            )
        free = [need & ~self.mandatory for need in needs.values() if need & ~self.mandatory]
        self.choices = [
            list(islice(_unions(cluster, self.room), MAX_CUBOIDS + 1))
            for cluster in _clusters(free)
        ]

    def count(self) -> int:
        by_size = Counter({0: 1})
        for choices in self.choices:
            sizes, before, by_size = Counter(map(int.bit_count, choices)), by_size, Counter()
            for size, ways in before.items():
                by_size.update({size + more: ways * n for more, n in sizes.items()})
        return sum(ways for size, ways in by_size.items() if size <= self.room)

    def cuboids(self) -> list[Cuboid]:
        chosen = [cuboid_of([])]
        for choices in self.choices:
            chosen = [a | b for a in chosen for b in choices if (a | b).bit_count() <= self.room]
        return [self.mandatory | cuboid for cuboid in chosen]


def _tie(needs: dict[int, Cuboid], dimension: int, other: int) -> None:
    """Whatever needs `dimension` now also needs all that `other` does."""
    for dependant, need in needs.items():
        if covers(need, 1 << dimension):
            needs[dependant] = need | needs[other]


def _clusters(needs: Sequence[Cuboid]) -> list[list[Cuboid]]:
    """Sort needs into sets that share no dimension, and so are chosen independently."""
    clusters: list[list[Cuboid]] = []
    for need in needs:
        touching = [other for cluster in clusters if union(cluster) & need for other in cluster]
        clusters = [cluster for cluster in clusters if not union(cluster) & need]
        clusters.append([*touching, need])
    return clusters


def _unions(needs: Sequence[Cuboid], room: int) -> Iterator[Cuboid]:
    """Every union of needs that has at most `room` dimensions."""
    found, seen = [0], {0}
    for cuboid in found:
        yield cuboid
        new = {cuboid | need for need in needs if (cuboid | need).bit_count() <= room} - seen
        found.extend(new)
        seen |= new
