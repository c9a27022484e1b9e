import numpy as np

from unmurk import memory

SHAPE = (700, 1031, 3)


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    first = memory.empty(SHAPE, np.uint8)
    first[:] = 7
    address, corner = first.ctypes.data, first[:2, :2].T
    del first
    second = memory.empty(SHAPE, np.uint8)
    second[:] = 9
    assert (corner == 7).all()
    del corner
    assert memory.empty(SHAPE, np.uint8).ctypes.data == address
    assert address % 64 == 0


def test_only_so_much_is_put_aside():
    arrays = [memory.empty((50_000_000,), np.uint8) for _ in range(9)]
    arrays.append(memory.empty((100_000_000,), np.uint8))
    arrays.clear()
    assert 200e6 < sum(map(len, memory._spares)) <= 2**28
    assert max(map(len, memory._spares)) < 100e6
