"""What a user does first after installing. scripts/check-install runs it outside the checkout."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import hansa

assert Path(hansa.__file__).is_relative_to(sys.prefix)
assert Path(hansa.__file__).with_name("py.typed").exists()
command = Path(sys.prefix, "bin", "hansa")
# hansa.mount() runs this copy.
subprocess.run([Path(hansa.__file__).parent / "bin/hansa", "--version"], check=True, capture_output=True)

weights = np.random.default_rng(0).standard_normal((300, 1000)).astype("f2")
hansa.save_file({"weights": weights}, "model.safetensors")
subprocess.run([command, "compress", "-q", "--rm", "model.safetensors"], check=True)
assert Path("model.safetensors.hansa").stat().st_size < 0.9 * weights.nbytes
assert np.array_equal(hansa.load_file("model.safetensors.hansa")["weights"], weights)
subprocess.run([command, "decompress", "-q", "--rm", "model.safetensors.hansa"], check=True)
assert np.array_equal(hansa.load_file("model.safetensors")["weights"], weights)
