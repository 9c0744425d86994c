"""The predictions of narrowed chunks, from docs/format.md alone. NumPy rounds each step to float32."""

import functools

import numpy as np

F32 = np.float32

# By the type's number: bits, mantissa bits, bias, and the code of the largest finite value.
SMALL_FLOATS = {
    1: (16, 10, 15, 0x7BFF),
    27: (16, 7, 127, 0x7F7F),
    35: (8, 2, 15, 0x7B),
    36: (8, 3, 7, 0x7E),
    38: (6, 2, 3, 31),
    39: (6, 3, 1, 31),
    40: (4, 1, 1, 7),
    41: (4, 2, 1, 7),
}
FLOAT16, E4M3 = 1, 36
IQ4_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])

# By the block type's name: the zero code, the divisor of a step, and the end of the sub-scales.
RULES = {
    "Q4_0": (8, -8, None),
    "Q4_1": (0, 15, None),
    "Q5_0": (16, -16, None),
    "Q5_1": (0, 31, None),
    "Q8_0": (0, 127, None),
    "Q2_K": (0, 3, 15),
    "Q3_K": (4, -4, -32),
    "Q4_K": (0, 15, 63),
    "Q5_K": (0, 31, 63),
    "Q6_K": (32, -32, -128),
    "IQ4_NL": (None, -127, None),
    "IQ4_XS": (None, -127, -32),
}


@functools.cache
def magnitudes(number):
    bits, mantissa_bits, bias, _ = SMALL_FLOATS[number]
    exponents, mantissas = np.divmod(np.arange(1 << bits - 1), 1 << mantissa_bits)
    whole = mantissas + (exponents > 0) * (1 << mantissa_bits)
    return whole * 2.0 ** (np.maximum(exponents, 1) - bias - mantissa_bits)


def value(codes, number):
    signs, sizes = np.divmod(codes, len(magnitudes(number)))
    return (magnitudes(number)[sizes] * (1 - 2.0 * signs)).astype(F32)


def code(values, number):
    bits, _, _, largest = SMALL_FLOATS[number]
    table = magnitudes(number)[: largest + 1]
    middles, sizes = (table[:-1] + table[1:]) / 2, np.abs(values).astype(float)
    below, above = (np.searchsorted(middles, sizes, side) for side in ("left", "right"))
    return np.where(below % 2, above, below) | np.signbit(values).astype(int) << bits - 1


def whole(values, most):
    return np.where(values > 0, np.minimum(values, most), 0).astype(int)


def wide_values(data, number):
    values = np.frombuffer(data, {0: "<f4", 1: "<f2", 27: "<u2"}[number])
    values = (values.astype("<u4") << 16).view(F32) if number == 27 else values.astype(F32)
    return np.where(np.isfinite(values), values, F32(0))


def wide_places(first, count, order, head_rows, row_length):
    places = np.arange(first, first + count)
    if not order:
        return places
    rows, half = places // row_length % head_rows, head_rows // 2
    wide_rows = rows % 2 * half + rows // 2 if order == 1 else rows % half * 2 + rows // half
    return places + (wide_rows - rows) * row_length


def extremes(groups):
    ranked = np.take_along_axis(groups, np.lexsort((~np.signbit(groups), groups)), 1)
    return ranked[:, 0], ranked[:, -1]


def peak(groups):
    lowest, highest = extremes(groups)
    return np.where(highest >= -lowest, highest, lowest)


def settle(estimates, residuals):
    rounded, folded = code(estimates, FLOAT16), residuals % 0x8000
    changes = np.where(folded % 2, -(folded + 1) // 2, folded // 2)
    return (rounded ^ residuals) & 0x8000 | (rounded + changes) % 0x8000


def settle_directly(estimates, residuals):
    halves = settle(estimates, residuals)
    kept = np.where(residuals, -estimates, estimates)
    return np.where(residuals % 0x8000, value(halves, FLOAT16), kept), halves, None


def settle_in_levels(estimates, residuals, factor_residuals, end, zero):
    halves = settle((peak(estimates.reshape(len(residuals), -1)) + F32(0)) / F32(end), residuals)
    units = np.repeat(value(halves, FLOAT16), len(estimates) // len(halves))
    factors = (whole(estimates / units + F32(128.5), 255) - 128 + zero + factor_residuals) % 256
    return units * (factors - zero).astype(np.int8).astype(F32), halves, factors


@np.errstate(all="ignore")
def predict_blocks(values, block_type, read):
    """Returns the scales, minimums, sub-scales and sub-minimums, of which some may be None, and the codes."""
    name, _, length, sub_length, layers, _, minimum_at, _, sub_zero = block_type
    (zero, divisor, end), has_minimums = RULES[name], minimum_at is not None
    groups = values.reshape(-1, sub_length)
    residuals = [read(len(values) // length, 2) for _ in range(1 + has_minimums)]
    factor_residuals = [read(len(groups), 1) for _ in residuals if end]
    lowest, highest = extremes(groups)
    origins, minimums, sub_minimums = np.zeros_like(lowest), None, None
    if has_minimums:
        origins = np.where(lowest > 0, F32(0), lowest) if end else lowest
    spread = highest - origins if has_minimums else np.abs(peak(groups)) if name == "Q8_0" else peak(groups)
    steps = spread / F32(divisor)
    if end:
        steps, scales, sub_scales = settle_in_levels(steps, residuals[0], factor_residuals[0], end, sub_zero)
    else:
        steps, scales, sub_scales = settle_directly(steps, residuals[0])
    if has_minimums and end:
        origins, minimums, sub_minimums = settle_in_levels(
            -origins, residuals[1], factor_residuals[1], end, 0
        )
        origins = -origins
    elif has_minimums:
        origins, minimums, _ = settle_directly(origins, residuals[1])
    places = ((groups - origins[:, None]) * np.where(steps != 0, F32(1) / steps, F32(0))[:, None]).ravel()
    if name == "Q8_0":
        codes = whole(np.abs(places) + F32(0.5), 127) * np.where(places < 0, -1, 1) % 256
    elif zero is None:
        codes = np.searchsorted(
            IQ4_LEVELS[:-1] + IQ4_LEVELS[1:] + 256, whole(F32(2) * places + F32(256), 511), "right"
        )
    else:
        codes = whole(places + F32(zero + 0.5), 2 ** sum(bits for _, bits, _ in layers) - 1)
    return scales, minimums, sub_scales, sub_minimums, codes


def tile_scales(places, row_length, tile_rows, tile_columns, read):
    bands, across = places // row_length // tile_rows, -(-row_length // tile_columns)
    scales = read((bands[-1] + 1 - bands[0]) * across, 4).astype("<u4").view(F32)
    return scales[(bands - bands[0]) * across + places % row_length // tile_columns]


@np.errstate(all="ignore")
def group_scales(values, form, element, global_scale, read):
    length = 32 if form == 3 else 16
    most = np.abs(values).reshape(-1, length).max(1)
    largest = value(np.array(SMALL_FLOATS[element][3]), element)
    if form == 3:
        estimates = np.maximum((most.view("<u4") >> 23).astype(int) - int(np.log2(largest)), 0)
    else:
        estimates = code(most / largest / global_scale, E4M3)
    codes = (estimates + read(len(most), 1)) % 256
    return np.repeat((codes << 23).astype("<u4").view(F32) if form == 3 else value(codes, E4M3), length)


@np.errstate(all="ignore")
def predict_elements(values, scales, global_scale, quotient, element):
    divisors = scales * global_scale
    quotients = values / np.where(np.isfinite(divisors) & (divisors != 0), divisors, F32(1))
    codes = code(value(code(quotients, quotient), quotient) if quotient else quotients, element)
    bits = codes[:, None] >> np.arange(SMALL_FLOATS[element][0]) & 1
    return np.packbits(bits.ravel(), bitorder="little").tobytes()
