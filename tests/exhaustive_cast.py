"""Casts all 2^32 float32 patterns to each narrower float, on each ISA. scripts/check-casts runs this.

Where outside figures exist, every ISA must match them. Elsewhere it must match the scalar reference.
"""

import os
import subprocess
import sys

import numpy as np

import hansa
from cast_figures import ENCODINGS, codes_of, digest_of_runs, run_starts

ISAS = ["scalar", "neon", "avx2", "avx512"]
OTHERS = ["float16", "bfloat16", "e4m3fnuz", "e5m2fnuz", "float8_e4m3b11fnuz", "float8_e4m3", "float8_e3m4"]
PIECE = 1 << 22


def digest_of_all(name, saturate):
    patterns = np.arange(PIECE, dtype=np.uint32)
    firsts, codes, last = [], [], None
    for _ in range((1 << 32) // PIECE):
        piece = codes_of(patterns.view(np.float32), name, saturate)
        starts = run_starts(piece, last)
        firsts.append(patterns[starts])
        codes.append(piece[starts])
        last = piece[-1]
        patterns += PIECE
    return digest_of_runs(np.concatenate(firsts), np.concatenate(codes))


def main():
    failures = 0
    for name, saturate in [*ENCODINGS, *((name, mode) for name in OTHERS for mode in (False, True))]:
        expected = ENCODINGS.get((name, saturate), [None])[-1]
        for isa in ISAS:
            command = [sys.executable, __file__, isa, name, str(saturate)]
            found = subprocess.check_output(command, env={**os.environ, "HANSA_ISA": isa}, text=True).strip()
            verdict = (
                "skipped"
                if not found
                else "reference"
                if not expected
                else "ok"
                if found == expected
                else "WRONG"
            )
            print(f"{name}{', saturating' * saturate}, {isa}: {verdict}", flush=True)
            expected = expected or found
            failures += verdict == "WRONG"
    return failures


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    if hansa.isa() == sys.argv[1]:
        print(digest_of_all(sys.argv[2], sys.argv[3] == "True"))
