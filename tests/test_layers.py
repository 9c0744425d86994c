"""Each folder includes only what lies below it. docs/architecture.md describes the layers."""

import re
import shutil
from pathlib import Path

import pytest

from helpers import ROOT

# The folders of src, from the top. Those in one row do not use each other.
LAYERS = [
    "convert series",
    "folder",
    "model sync",
    "archive formats",
    "narrow",
    "blocks delta scale_model quant packed",
    "codec layout hans cast select",
    "copy",
    "io lookup",
    "hash",
    "gpu",
    "runtime",
    "simd",
    "core",
    "os",
]
DEPTHS = {folder: depth for depth, row in enumerate(LAYERS) for folder in row.split()}

# A reader of a format only looks at bytes.
HIGHEST_USABLE = {"formats": "io"}

# Clients of the public headers. The benchmark in bench/entropy times a part of the codec, so it is not one.
CLIENTS = ["cli", "mount", "python/native", "bench", "examples"]

# Any header that is not named here counts as the operating system's. strings.h only compares text.
PORTABLE_HEADERS = {
    *("assert.h", "ctype.h", "errno.h", "fenv.h", "float.h", "inttypes.h", "limits.h", "math.h"),
    *("stdalign.h", "stdarg.h", "stdatomic.h", "stdbool.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h"),
    *("string.h", "strings.h", "arm_neon.h", "cpuid.h", "immintrin.h"),
    *("cuda.h", "jansson.h", "xxhash.h", "zstd.h", "zstd_errors.h"),
}
# The build makes the first. Only the tests' build of the GPU kernels reaches the second.
FROM_THE_BUILD = {"kernel_images.h", "warp_emulated.h"}


def includes(root, folder):
    for path in sorted((root / folder).rglob("*")):
        if path.suffix in (".c", ".h", ".cu", ".cpp"):
            for name in re.findall(r'^\s*#\s*include\s*[<"](.*?)[>"]', path.read_text(), re.M):
                yield path, name


def private_folder(root, path, name):
    """The folder of src that has the header, if one does, however the path to it is spelled."""
    for place in path.parent, root / "src":
        header = (place / name).resolve()
        if header.is_file():
            return header.relative_to(root / "src").parts[0] if header.is_relative_to(root / "src") else None
    return None


def fault_in_library(root, path, name):
    own, used = path.relative_to(root / "src").parts[0], private_folder(root, path, name)
    if own not in DEPTHS or (used and used not in DEPTHS):
        return "its folder or that header's is not in LAYERS"
    if used:
        highest = DEPTHS[HIGHEST_USABLE[own]] if own in HIGHEST_USABLE else DEPTHS[own] + 1
        return None if used == own or DEPTHS[used] >= highest else f"{own} may not use {used}"
    is_public = name.startswith("hansa/") and ".." not in name
    if is_public or name in PORTABLE_HEADERS | FROM_THE_BUILD or (own == "os" and ".." not in name):
        return None
    return "it is neither the library's own nor in PORTABLE_HEADERS; only src/os may use the system's"


def faults(root):
    root = root.resolve()
    found = [(path, name, fault_in_library(root, path, name)) for path, name in includes(root, "src")]
    for folder in *CLIENTS, "include":
        for path, name in includes(root, folder):
            if private_folder(root, path, name) and not path.is_relative_to(root / "bench/entropy"):
                found.append((path, name, "that header is private"))
    return [f"{path.relative_to(root)} includes {name}: {why}" for path, name, why in found if why]


def test_no_include_breaks_the_layers():
    assert len(list(includes(ROOT, "src"))) > 500
    assert faults(ROOT) == []


@pytest.mark.parametrize(
    ("file", "header", "words"),
    [
        ("src/core/planted.c", '"copy/planner.h"', "core may not use copy"),
        ("src/core/planted.h", '"../copy/planner.h"', "core may not use copy"),
        ("src/hans/planted.cu", "<cast/cast.h>", "hans may not use cast"),
        ("src/formats/planted.c", '"copy/planner.h"', "formats may not use copy"),
        ("src/unlisted/planted.c", '"core/bytes.h"', "not in LAYERS"),
        ("src/io/planted.c", "<unistd.h>", "only src/os"),
        ("src/io/planted.c", "<sys/stat.h>", "only src/os"),
        ("src/os/planted.c", '"../../cli/options.h"', "neither the library's own"),
        ("cli/planted.c", '"core/bytes.h"', "private"),
        ("python/native/planted.c", '"../../src/core/bytes.h"', "private"),
        ("include/hansa/planted.h", '"core/bytes.h"', "private"),
    ],
)
def test_a_planted_include_is_found(here, file, header, words):
    for folder in "core", "copy", "cast":
        shutil.copytree(ROOT / "src" / folder, f"src/{folder}")
    before = faults(here)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(f"#include {header}\n")
    [fault] = set(faults(here)) - set(before)
    assert fault.startswith(file)
    assert words in fault
