"""The arrays of the benchmark, and how their arrival is checked."""

import numpy as np

SIZE = 1 << 20
POOL = 8


def pool():
    return [np.full(SIZE // 8, float(index)) for index in range(POOL)]


def mark(array):
    assert array.nbytes == SIZE
    return int(array[0] + array[-1])


def expected(count):
    return {"marks": sum(2 * (index % POOL) for index in range(count))}
