"""Versions of a small model, for the tests of hansa.sync."""

import numpy as np

from helpers import weights


def first_version():
    state = {
        "embed": weights((40, 50)),
        "half": weights(700, "f2", 1),
        "single": weights((3, 5, 20), "f4", 2),
        "double": weights(90, "f8", 3),
        "codes": weights(3000, "f4", 4).view("i1")[3::4].copy(),
        "frozen": weights(300, seed=5),
        "empty": weights((0, 7)),
        "größe": np.array(7, "i8"),
    }
    return state | {"head": state["embed"]}


def bits(array):
    return array.view(f"u{array.itemsize}")


def step(state, number, share=0.02):
    """Moves a share of the values in place, the same ones for the same number."""
    random = np.random.default_rng(number)
    for array in {id(each): each for name, each in sorted(state.items()) if name != "frozen"}.values():
        chosen = random.random(array.shape) < share
        bits(array)[...] += (chosen * random.choice([-2, -1, 1, 2], array.shape)).astype(bits(array).dtype)
    return state


def version(number):
    state = first_version()
    for each in range(1, number + 1):
        step(state, each)
    return state


def content(state):
    return {name: array.tobytes() for name, array in sorted(state.items())}
