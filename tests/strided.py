"""Random strided views for the property tests."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

LENGTHS = [1, 1, 2, 3, 4, 5, 8, 15, 16, 17, 32, 33, 70, 257]


def random_shape(random, most_rank, most_count):
    shape = []
    for _ in range(random.integers(most_rank + 1)):
        length = min(int(random.choice(LENGTHS)), most_count)
        most_count //= length
        shape.append(length)
    return tuple(int(length) for length in random.permutation(shape))


def random_array(random, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return random.integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def sliced(random, shape, dtype):
    """Random bits, with the axes permuted, stepped, flipped and cut."""
    order = random.permutation(len(shape))
    steps = [int(random.choice([1, 1, 1, -1, 2, -3])) if i < 3 else 1 for i in range(len(shape))]
    room = [shape[axis] * abs(step) + (step != 1) for axis, step in zip(order, steps, strict=True)]
    view = random_array(random, room, dtype)[(*(slice(None, None, step) for step in steps), ...)]
    return view[(*(slice(shape[axis]) for axis in order), ...)].transpose(np.argsort(order))


def anywhere_in(random, buffer, shape):
    """A view of a flat buffer, which may overlap itself, and the number of the element at each index."""
    strides = [
        int(random.integers(-1, 2) * random.integers(0, buffer.size // (length * len(shape)) + 1))
        for length in shape
    ]
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    offset = int(random.integers(buffer.size - sum(map(abs, reaches)))) - sum(
        min(reach, 0) for reach in reaches
    )
    view = as_strided(buffer[offset:], shape, [stride * buffer.itemsize for stride in strides])
    return view, offset + sum(
        index * stride for index, stride in zip(np.indices(shape), strides, strict=True)
    )


def same_bits(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
