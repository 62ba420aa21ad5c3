import datetime
import decimal
import random

import pyarrow as pa
import pytest

from mrcube.engine import dictionaries
from mrcube.engine.codes import encode
from mrcube.engine.dictionaries import in_order, matches, merged, recode

PARTS = ["", "a", "\0", "é", "\U0001f600", "https://example.org/", "abcdefg", "abcdefgh"]
KINDS = {
    "text": (pa.string(), lambda r: "".join(r.choices(PARTS, k=r.randrange(7)))),
    "prefixed": (pa.string(), lambda r: f"user-{r.randrange(10 ** r.randrange(1, 12))}"),
    "bytes": (pa.binary(9), lambda r: bytes(r.choices([0, 127, 255], k=9))),
    "decimal": (
        pa.decimal128(38, 0),
        lambda r: decimal.Decimal(r.randint(-9, 9) ** r.randrange(30)),
    ),
    "integer": (pa.int64(), lambda r: r.randint(-9, 9) ** r.randrange(19)),
    "date": (pa.date32(), lambda r: datetime.date.fromordinal(r.randrange(718_000, 720_000))),
    "double": (pa.float64(), lambda r: r.choice([float("inf"), float("nan"), r.random() - 0.5])),
    "boolean": (pa.bool_(), lambda r: r.random() < 0.5),
    "null": (pa.string(), lambda r: None),
}


def listed(values):
    return ["NaN" if value != value else value for value in values.to_pylist()]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [0, 3, 6000])
def test_the_parts_of_a_column_agree_on_one_sorted_dictionary(kind, rows, monkeypatch):
    monkeypatch.setattr(dictionaries, "_SORTED_AT_ONCE", 5)
    (type, draw), chance = KINDS[kind], random.Random(rows)
    parts = [
        pa.array([None if chance.random() < nulls else draw(chance) for _ in range(rows)], type)
        for nulls in (0, 0.1, 0.9)
    ]
    values = {value for part in parts for value in listed(part)}
    last = [value for value in ("NaN", None) if value in values]

    dictionary = merged([in_order(part).values for part in parts])

    assert listed(dictionary) == sorted(values - set(last)) + last
    for part in parts:
        assert listed(dictionary.take(recode(in_order(part), dictionary))) == listed(part)
    one, other = (in_order(part).values for part in parts[:2])
    shared = set(listed(one)) & set(listed(other)) - {None}
    for side, places in zip((one, other), matches(one, other)):
        assert listed(side.take(places)) == [value for value in listed(side) if value in shared]


def test_the_few_repeats_of_a_mostly_distinct_column_are_found():
    texts = [f"{n * 7919 % 99_991}" for n in range(100_000)]
    coded = in_order(pa.array(texts))
    assert coded.values.to_pylist() == sorted(set(texts))
    assert coded.decoded().to_pylist() == texts


def test_values_that_come_round_again_share_their_codes():
    assert len(encode(pa.array([f"sensor {n % 50_000}" for n in range(200_000)])).values) == 50_000
