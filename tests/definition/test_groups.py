import json
import random
from itertools import combinations

import pytest

from mrcube.definition.groups import cuboids_of
from mrcube.definition.loading import load
from mrcube.engine.cuboids import dimensions_of
from mrcube.errors import DefinitionError
from tests.support import KYLIN, definition, needs_kylin


def cuboids(dimensions, *groups):
    loaded = load(
        definition("t.csv", dimensions, {"n": "count(*)"}, aggregation_groups=list(groups))
    )
    return {
        frozenset(dimensions[d] for d in dimensions_of(cuboid)) for cuboid in cuboids_of(loaded)
    }


@pytest.mark.parametrize(
    ("groups", "count"),
    [
        ([], 15),
        ([{"mandatory": ["A"]}], 8),
        ([{"hierarchies": [["A", "B", "C"]]}], 7),
        ([{"joints": [["A", "B", "C"]]}], 3),
        ([{"includes": ["A", "B"]}, {"includes": ["C", "D"]}], 7),
    ],
)
def test_the_counts_in_kylins_docs(groups, count):
    assert len(cuboids("ABCD", *groups) - {frozenset()}) == count


@needs_kylin
@pytest.mark.parametrize(("name", "alone"), [("with_slr", 256), ("without_slr", 128)])
def test_the_cuboids_that_kylins_tests_assert(name, alone):
    file = f"test_kylin_cube_{name}_desc.json"
    desc, expected = (
        json.loads((KYLIN / "cuboids" / f).read_text()) for f in (file, "expected.json")
    )
    keys = {"mandatory": "mandatory_dims", "hierarchies": "hierarchy_dims", "joints": "joint_dims"}
    groups = [
        {"includes": g["includes"]}
        | {ours: g["select_rule"].get(theirs) or [] for ours, theirs in keys.items()}
        for g in desc["aggregation_groups"]
    ]
    rowkey = expected[file]["rowkey"]
    ids = {sum(1 << rowkey[::-1].index(d) for d in cuboid) for cuboid in cuboids(rowkey, *groups)}
    assert ids == {*expected[file]["cuboids"], alone}


@pytest.mark.parametrize("seed", range(100))
def test_any_rules_give_the_cuboids_that_obey_them(seed):
    chance, names = random.Random(seed), "ABCDEFG"
    includes = chance.sample(names, 6)
    mandatory, hierarchy = chance.sample(includes, chance.randrange(2)), chance.sample(includes, 3)
    joints, most = (
        [chance.sample(includes, 2) for _ in range(chance.randrange(3))],
        chance.randint(2, 6),
    )
    obeying = {
        frozenset(c)
        for size in range(most + 1)
        for c in combinations(includes, size)
        if set(mandatory) <= set(c)
        and [d for d in hierarchy if d in c] == hierarchy[: len(set(hierarchy) & set(c))]
        and all(len(set(joint) & set(c)) != 1 for joint in joints)
    }
    group = {
        "includes": includes,
        "mandatory": mandatory,
        "hierarchies": [hierarchy],
        "joints": joints,
        "max_dimensions": most,
    }
    if obeying:
        assert cuboids(names, group) == obeying | {frozenset(names)}
    else:
        with pytest.raises(DefinitionError, match="leaves no cuboid"):
            cuboids(names, group)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (
            {"includes": ["A"], "mandatory": ["B"]},
            r"\[0\].mandatory: 'B' is not in this group's includes",
        ),
        ({"hierarchies": [["A", "B"], ["B", "A"]]}, "both above and below"),
        ({"joints": [["A", "a"]]}, "listed twice"),
        ({"mandatory": ["A", "B"], "max_dimensions": 1}, "leaves no cuboid"),
    ],
)
def test_contradictory_rules_are_refused(group, message):
    with pytest.raises(DefinitionError, match=message):
        cuboids("ABCD", group)


def test_cuboids_are_counted_before_they_are_listed():
    forty = [f"d{n}" for n in range(40)]
    with pytest.raises(DefinitionError, match=r"1,099,511,627,776 cuboids.*max_dimensions"):
        cuboids(forty)
    assert len(cuboids(forty, {"max_dimensions": 2})) == 1 + 40 + 780 + 1
