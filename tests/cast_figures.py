"""Expected results of the narrow casts, as digests.

They come from en_dtypes 0.0.4 (hifloat8, e1m2), ml_dtypes 0.5.4 and ONNX 1.21 (saturation), with NaN into a
6- or 4-bit type set to 0.
"""

import hashlib

import en_dtypes
import ml_dtypes
import numpy as np

import hansa

# By (type, saturate): the codes of every float16, those of every bfloat16, and their runs over float32.
ENCODINGS = {
    ("hifloat8", False): ("4e85867f2a96b171", "bca1768faaec90c6", "56cc6ec2e3655c68"),
    ("hifloat8", True): ("4e3df3f7e12f50a5", "abaf998494398ad7", "926f8bcacaf25fa9"),
    ("e4m3fn", False): ("66c4d3a1fa3d9858", "ecbb201b2182a3e8", "6108da195958d97a"),
    ("e4m3fn", True): ("5fca763e3fe00eb8", "556222ae80c3498b", "b51872212fa7567d"),
    ("e5m2", False): ("15ab0c3901962e79", "090ec74f2f7cc325", "366366badf366fa6"),
    ("e5m2", True): ("cef8cb4e32752274", "8cf6b5373ee0049e", "f9508f9aba8e89b4"),
    ("e8m0", False): ("512cf5ae17194199", "343796de6d9808b4", "3dd536e5f9db2d92"),
    ("e8m0", True): ("fcce77eb2b4148fe", "51af2b99f1add919", "e3df707792e80162"),
    ("e3m2", False): ("53a340ede56e2105", "3b5d58f0d02c578e", "206e6cd5f393e931"),
    ("e2m3", False): ("0969a8a5b0e37758", "c74f0d357b061e22", "5d9bda4695a7e893"),
    ("e2m1", False): ("3343505185294425", "0d3469a11c6606c7", "184d247b4d83a54d"),
    ("e1m2", False): ("6db574ec7e95b8ec", "dd58eaf39248f4f4", "43f13fd86622397c"),
}

# The float32 bits of every code.
DECODINGS = {
    "hifloat8": "2ac829ee895e0e5e",
    "e4m3fn": "fbfd40716d3eddc5",
    "e5m2": "e119e01810d2e0b1",
    "e8m0": "2fb2732a95604377",
    "e3m2": "1f21874836838a0a",
    "e2m3": "178eab5d385741cf",
    "e2m1": "c736c7e2e761e089",
    "e1m2": "fd96e9c6e8ffe697",
}


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def numpy_type(name):
    """It holds a sub-byte value in a byte."""
    name = hansa.dtype(name).name
    return np.dtype(getattr(ml_dtypes, name, None) or getattr(en_dtypes, name, name))


def codes_of(values, name, saturate=False):
    out = np.empty(values.shape, numpy_type(name))
    return hansa.cast(values, name, saturate=saturate, out=out).view(f"u{out.itemsize}")


def run_starts(codes, before=None):
    """The places at which the code differs from the one before."""
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    return starts if codes[0] == before else np.concatenate([[0], starts])


def digest_of_runs(first_patterns, codes):
    return digest(np.stack([first_patterns, codes], axis=1).astype("<u4"))
