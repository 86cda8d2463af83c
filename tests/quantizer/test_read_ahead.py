"""Tensors come whole in any order, and in the expected one each is read once."""

import random

import pytest

from tryout_quantizer import reader
from tryout_quantizer.forward.read_ahead import ReadAhead
from tryout_quantizer.plan import prepare


@pytest.fixture
def tensors(model, monkeypatch):
    monkeypatch.setattr(reader, "LOCAL_READ_BYTES", 5000)
    return [weight.source for weight in prepare(str(model), "none").model.weights]


def read_all(expected, asked):
    reads = []
    ahead = ReadAhead(expected, lambda run: reads.extend(run) or reader.ShardReader().read_run(run), 1000)
    for tensor in asked:
        found = b"".join(data for _, data in ahead.blocks(tensor))
        assert found == bytes(tensor.file.read(tensor.start, tensor.size))
    ahead.close()
    return reads


def test_in_the_expected_order_nothing_is_read_twice(tensors):
    assert sum(block.size for block in read_all(tensors, tensors)) == sum(tensor.size for tensor in tensors)


def test_any_order_and_repeats(tensors):
    asked = random.Random(0).choices(tensors, k=40)
    wasted = sum(block.size for block in read_all(tensors, asked)) - sum(tensor.size for tensor in asked)
    assert wasted < len(asked) * 3 * reader.LOCAL_READ_BYTES  # a run's other blocks, and two runs ahead
