import numpy as np
import pyarrow as pa
import pytest

from mrjobs.protocols import Block, ShuffleProtocol, routed
from tests.jobs.streaming import partition


@pytest.mark.parametrize("reducers", [1, 2, 31, 100, 961, 5000])
def test_key_n_goes_to_reducer_n(reducers):
    assert [partition(routed(key, reducers), reducers) for key in range(reducers)] == list(
        range(reducers)
    )


def test_a_large_batch_travels_as_lines_that_sort_in_order():
    batch, protocol = pa.record_batch({"x": np.arange(5_000_000)}), ShuffleProtocol(3)
    lines = [protocol.write(2, block) for block in Block.cut((9, 300), batch)]
    assert len(lines) > 10
    assert max(map(len, lines)) < 4.1 * 2**20
    assert pa.concat_batches([protocol.read(line)[1].batch() for line in sorted(lines)]).equals(
        batch
    )
