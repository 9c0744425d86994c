"""The scaled formats in NumPy, after docs/quantize.md. Each gives (element values, scales, decoded)."""

import en_dtypes
import ml_dtypes
import numpy as np

F32 = np.float32
TYPES = {
    "e4m3": (ml_dtypes.float8_e4m3fn, 448),
    "e5m2": (ml_dtypes.float8_e5m2, 57344),
    "e2m3": (ml_dtypes.float6_e2m3fn, 7.5),
    "e3m2": (ml_dtypes.float6_e3m2fn, 28),
    "e2m1": (ml_dtypes.float4_e2m1fn, 6),
    "e1m2": (en_dtypes.float4_e1m2, 1.75),
    "hif8": (en_dtypes.hifloat8, 32768),
}


def saturated(values, name):
    kind, largest = TYPES[name]
    return np.clip(values, F32(-largest), F32(largest)).astype(kind).astype(F32)


def maxima(x, length):
    return np.abs(x.reshape(-1, length)).max(axis=1, keepdims=True)


def mx(x, name, rule):
    largest, amax = TYPES[name][1], maxima(x, 32)
    if rule == "floor":
        k = np.where(amax == 0, -127, np.frexp(amax)[1] - np.frexp(largest)[1])
    else:
        fraction, exponent = np.frexp(amax / F32(largest))
        k = np.where(fraction == 0, -127, exponent - (fraction == 0.5))
    k = np.clip(k, -127, 127)
    elements = saturated(np.ldexp(x.reshape(-1, 32), -k), name)
    return elements, (k + 127).astype(np.uint8), np.ldexp(elements, k)


def nvfp4(x):
    g = np.abs(x).max() / F32(2688)
    g = F32(1) if g < 2.0**-120 else g
    s = saturated(np.maximum(maxima(x, 16) / F32(6) / g, F32(2**-6)), "e4m3")
    elements = saturated(x.reshape(-1, 16) * (F32(1) / g / s), "e2m1")
    return elements, s.astype(ml_dtypes.float8_e4m3fn), elements * (s * g)


def to_bits(values, bits):
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2**bits), exponent - bits)


def hifloat4(x):
    x = x.astype(np.float64).reshape(-1, 64)
    scale = to_bits(np.clip(to_bits(maxima(x, 64) * 0.142578125, 8), 2.0**-48, 49152), 3)
    r = to_bits(1 / scale, 8)
    a = maxima(x, 8).reshape(-1, 8) * r >= 4
    b = maxima(x, 4).reshape(-1, 16) * r / 2.0 ** a.repeat(2, 1) >= 2
    power = 2.0 ** a.repeat(8, 1) * 2.0 ** b.repeat(4, 1)
    elements = np.where(x < 0, -1, 1) * np.minimum(7, np.floor(4 * np.abs(x) * r / power + 0.5)) / 4
    fraction, exponent = np.frexp(scale)
    code = (exponent + 47) * 4 + fraction * 8 - 4
    scales = np.hstack([code.astype(np.uint8), np.packbits(a, axis=1), np.packbits(b, axis=1)])
    return elements.astype(F32), scales, (elements * scale * power).astype(F32)


def tiled(x, name, tile, largest):
    """For a stack of matrices."""
    starts = [np.arange(0, length, step) for length, step in zip(x.shape[-2:], tile, strict=True)]
    magnitudes = np.where(np.isfinite(x), np.abs(x), 0)
    scales = np.maximum.reduceat(np.maximum.reduceat(magnitudes, starts[0], -2), starts[1], -1) / F32(largest)
    scales[scales == 0] = 1
    spread = scales.repeat(tile[0], -2).repeat(tile[1], -1)[..., : x.shape[-2], : x.shape[-1]]
    elements = saturated(x / spread, name)
    return elements, scales, elements * spread
