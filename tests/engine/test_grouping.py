import numpy as np
import pyarrow as pa
import pytest

from mrcube.engine.cuboids import grouping_id, spanning_tree
from mrcube.engine.grouping import group
from mrcube.engine.hashing import hash_values


@pytest.mark.parametrize("seed", range(60))
def test_groups_are_numbered_in_key_order_whatever_the_key_width(seed):
    random = np.random.default_rng(seed)
    rows, columns = int(random.choice([1, 7, 3000])), []
    for _ in range(random.integers(1, 9)):
        dtype = np.dtype(random.choice(["u1", "i1", "u2", "i4", "u4", "i8", "u8"]))
        limits = np.iinfo(dtype)
        extremes = random.integers(limits.min, limits.max, 5, dtype, endpoint=True)
        values = extremes if random.random() < 0.5 else np.arange(3, dtype=dtype)
        columns.append(random.choice(values, rows))
    keys = list(zip(*(column.tolist() for column in columns)))
    distinct = sorted(set(keys))

    groups = group(columns, rows)

    assert [distinct[number] for number in groups.numbers] == keys
    assert [keys[member] for member in groups.members] == distinct


def test_a_key_of_exactly_one_word_is_not_lost():
    columns = [np.array([0, 2**32 - 1, 0], np.uint32)] * 2
    assert group(columns, 3).numbers.tolist() == [0, 1, 0]
    assert group([np.array([-(2**63), 2**63 - 1, 0])], 3).numbers.tolist() == [0, 2, 1]


def test_each_cuboid_hangs_from_its_smallest_ancestor():
    cells = {0b111: 100, 0b011: 50, 0b101: 10, 0b001: 5, 0b000: 1}
    tree = spanning_tree(0b111, cells, cells)
    assert [child.cuboid for child in tree.children] == [0b011, 0b101]
    assert tree.children[1].children[0].cuboid == 0b001


def test_grouping_id_has_the_first_dimension_highest():
    assert [grouping_id(cuboid, 3) for cuboid in (0b111, 0b001, 0b100, 0)] == [0, 3, 6, 7]


def test_hashes_depend_on_the_value_and_not_on_its_neighbours():
    values = pa.array(["", None, "a", "a\0", "twelve chars", "twelve charz", "x" * 99])
    hashes = hash_values(values, 1).tolist()
    assert len(set(hashes)) == len(values)
    assert [hash_values(values[n : n + 1], 1)[0] for n in range(len(values))] == hashes
