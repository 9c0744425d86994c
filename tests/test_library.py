"""Holds the public names to the lists in tests/api. A release may add to those, and never takes from them."""

import importlib
import inspect
import subprocess

import pytest

import hansa
from helpers import BUILD, ROOT


def recorded(name):
    return (ROOT / "tests/api" / name).read_text().splitlines()


def symbols(library, table):
    listing = subprocess.check_output(["nm", "--defined-only", table, BUILD / library], text=True)
    return sorted(fields[2] for fields in map(str.split, listing.splitlines()) if len(fields) == 3)


def test_the_shared_library_exports_the_listed_symbols():
    assert symbols("libhansa.so", "--dynamic") == recorded("symbols.txt")


def test_the_static_library_keeps_to_its_prefix():
    names = symbols("libhansa.a", "--extern-only")
    assert set(names) >= set(recorded("symbols.txt"))
    assert [name for name in names if not name.startswith("hansa_")] == []


def test_the_library_under_test_has_its_assertions():
    assert b" __assert_fail" in subprocess.check_output(["nm", "--undefined-only", BUILD / "libhansa.a"])


def signature(function):
    bare = (each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values())
    return str(inspect.Signature(bare))


def python_surface(module):
    """Classes that only Hansa makes are listed without their arguments."""
    for name in sorted(module.__all__):
        thing, name = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(thing):
            yield name + (signature(thing) if inspect.isfunction(thing) else "")
            continue
        is_made_by_users = inspect.isfunction(vars(thing).get("__init__")) and not name.endswith(
            (".DType", ".Format", ".Info", ".Packed", ".PackReport", ".TensorSlice")
        )
        yield name + (signature(thing) if is_made_by_users else "")
        members = (
            {**vars(hansa.sync._receiver.Follower), **vars(thing)}
            if name.endswith((".Receiver", ".Relay"))
            else vars(thing)
        )
        for member in sorted({*members, *vars(thing).get("__annotations__", ())}):
            value = members.get(member)
            if not member.startswith("_"):
                yield f"{name}.{member}" + (signature(value) if inspect.isfunction(value) else "")


@pytest.mark.parametrize(
    "name",
    [
        "hansa",
        "hansa.cann",
        "hansa.numpy",
        "hansa.torch",
        "hansa.distributed",
        "hansa.filesystem",
        "hansa.sync",
        "hansa.trainer",
    ],
)
def test_python_has_the_listed_signatures(name):
    if name in ("hansa.torch", "hansa.distributed"):
        pytest.importorskip("torch")
    if name == "hansa.trainer":
        pytest.importorskip("transformers")
    assert list(python_surface(importlib.import_module(name))) == recorded(f"{name}.txt")
