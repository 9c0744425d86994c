"""What the tests of each file format ask of a file."""

import warnings
from pathlib import Path

import hansa


def compressed(path, **options):
    """Returns the archive, which has been made without a warning and gives the file back."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        archive = hansa.compress_path(path, force=True, **options)
    back = hansa.decompress_path(archive, "restored", base=options.get("base"), force=True)
    assert back.read_bytes() == Path(path).read_bytes()
    return archive


def both_forms(path):
    return [path, compressed(path)]


def size_of(path):
    return Path(path).stat().st_size


def names_in(path):
    return sorted(tensor["name"] for tensor in hansa.info(path)["tensors"])


def fault_of(path):
    """Returns the warning for a file that cannot be followed, but is compressed, opened and restored."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        archive = hansa.compress_path(path, force=True)
    [warning] = [str(each.message) for each in caught]
    assert warning.endswith("compressing the file as plain bytes")
    assert hansa.decompress_path(archive, "restored", force=True).read_bytes() == Path(path).read_bytes()
    assert [hansa.info(each)["format"] for each in (path, archive)] == ["bytes", "bytes"]
    return warning
