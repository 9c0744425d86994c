"""The main job, on a real model. scripts/check-wheels compares what this leaves with the original."""

import subprocess
import sys
from pathlib import Path

import hansa

original = Path(sys.argv[1])
command = Path(sys.prefix, "bin", "hansa")
subprocess.run([command, "compress", "-q", original, "-o", "model.hansa"], check=True)
subprocess.run([command, "verify", "-q", "model.hansa"], check=True)
hansa.decompress_path("model.hansa", "restored")

plain, archive = original / "model.safetensors", Path("model.hansa/model.safetensors.hansa")
assert archive.stat().st_size < 0.7 * plain.stat().st_size
expected, loaded = hansa.load_file(plain), hansa.load_file(archive)
assert len(loaded) > 100 and loaded.keys() == expected.keys()
assert all(loaded[name].tobytes() == expected[name].tobytes() for name in expected)
