"""Days and ranges, for the tests of a cube that has segments."""

import datetime

import pyarrow.compute as pc

import mrcube
from tests.support import (
    PLAIN_MEASURES,
)

MEASURES = PLAIN_MEASURES | {"buyers": "count(distinct customer)"}


def day(number):
    return datetime.date(2024, 1, number)


def between(table, start, stop):
    return table.filter((pc.field("day") >= day(start)) & (pc.field("day") < day(stop)))


def ranges(cube):
    return [(int(s["from"][-2:]), int(s["to"][-2:])) for s in mrcube.open(cube).info()["segments"]]
