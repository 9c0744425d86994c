import subprocess

import pytest

from helpers import BUILD


@pytest.mark.parametrize(
    ("library", "table"), [("libhansa.so", "--dynamic"), ("libhansa.a", "--extern-only")]
)
def test_only_hansa_names_are_exported(library, table):
    listing = subprocess.check_output(["nm", "--defined-only", table, BUILD / library], text=True)
    names = [fields[2] for fields in map(str.split, listing.splitlines()) if len(fields) == 3]
    assert "hansa_compress_stream" in names
    assert [name for name in names if not name.startswith("hansa_")] == []
