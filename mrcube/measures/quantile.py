"""approx_quantile(x): one DataSketches t-digest, which serves any quantile."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import plain, to_numpy
from mrcube.engine.grouping import Groups
from mrcube.measures import lists
from mrcube.measures.base import Function, Measure, State, expect, expect_number
from mrcube.measures.sketched import Sketched, present

_COMPRESSION = 200


class Digest(Sketched):
    most_items = 1024

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        expect_number(inputs[0], self.arguments[0])
        return pa.binary()

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        values = inputs[0].cast(pa.float64(), safe=False)
        return self.of_values(pc.if_else(pc.is_finite(values), values, None))

    def fold_items(self, items: pa.ListArray, groups: Groups) -> pa.ListArray:
        return lists.concatenation(items, groups)

    def sketches(self, items: pa.ListArray) -> Iterable[bytes]:
        from datasketches import tdigest_double

        for cell in lists.slices(items, to_numpy(plain(items.flatten())).astype(np.float64)):
            digest = tdigest_double(_COMPRESSION)
            digest.update(cell)
            yield digest.serialize()

    def merged(self, sketches: Sequence[bytes]) -> bytes:
        return _merged(sketches).serialize()


def _merged(sketches: Sequence[bytes]) -> Any:
    from datasketches import tdigest_double

    digest = tdigest_double(_COMPRESSION)
    deque(map(digest.merge, map(tdigest_double.deserialize, sketches)), 0)
    return digest


def _quantile(digest: Any, rank: float) -> float:
    """Inverts the library's `get_rank`, which errs a tenth as much as its `get_quantile` does."""
    if digest.get_total_weight() <= _COMPRESSION or rank in (0, 1):
        return digest.get_quantile(rank)
    low, high = (digest.get_quantile(min(max(rank + step, 0), 1)) for step in (-0.05, 0.05))
    for _ in range(52):
        middle = low / 2 + high / 2
        low, high = (middle, high) if digest.get_rank(middle) < rank else (low, middle)
    return high


def _quantiles(groups: pa.ListArray, ranks: pa.ListArray) -> pa.Array:
    digests = zip(map(_merged, present(groups)), ranks.to_pylist())
    found = [
        None if d.is_empty() else [_quantile(d, rank) for rank in wanted] for d, wanted in digests
    ]
    return pa.array(found, pa.list_(pa.float64()))


def approx_quantile(arguments: Sequence[str]) -> Measure:
    value, ranks = expect([*arguments, "0.5"][: max(len(arguments), 2)], 2, "approx_quantile(x)")
    ranks = ranks.replace("{", "{{").replace("}", "}}")
    listed = ranks.startswith("[")
    roll_up = f"digest_quantiles(list({{0}}), {ranks if listed else f'[{ranks}]'}::DOUBLE[])"
    function = Function("digest_quantiles", _quantiles, ("BLOB[]", "DOUBLE[]"), "DOUBLE[]")
    return Measure({"": Digest((value,))}, roll_up if listed else f"{roll_up}[1]", function)
