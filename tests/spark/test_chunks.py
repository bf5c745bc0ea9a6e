import numpy as np
import pytest
from pyspark import TaskContext

from simspark.spark.chunks import Chunk, SparkChunks


@pytest.mark.parametrize("partitions", [2, 7])
def test_a_shuffle_puts_each_key_in_its_own_partition_whole_and_in_order(spark, partitions):
    def send(task):
        for key in range(partitions):
            yield Chunk(np.full(3000 * key + 1, task), key, order=-task)

    def arrive(chunks):
        arrived = [(key, len(value), set(value.tolist())) for value, key, _ in chunks]
        yield Chunk((TaskContext.get().partitionId(), arrived))

    notes = SparkChunks.of_tasks(spark, 2, send).shuffle(partitions, arrive).values()
    assert dict(notes) == {
        key: [(key, 3000 * key + 1, {task}) for task in (1, 0)] for key in range(partitions)
    }


def test_a_parcel_may_span_many_batches(spark):
    held = SparkChunks.of_tasks(spark, 1, lambda task: [Chunk(np.arange(2_500_000)), Chunk("next")]).collect()
    np.testing.assert_array_equal(held.values()[0], np.arange(2_500_000))
    assert held.values()[1] == "next"
