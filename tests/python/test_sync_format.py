"""The bytes of weight updates, against their page and the golden files."""

import hashlib
import json

import numpy as np
import pytest
import zstandard

import hansa
import reference_sync
from hansa.sync import Receiver, Sender, changes
from helpers import ROOT, uneven_weights, weights
from sync_messages import resealed
from sync_runs import content, first_version, step


def test_the_format_is_as_its_page_says():
    state, seen = {"scaled": uneven_weights((256, 256))}, set()
    assert reference_sync.apply(Sender(state).snapshot(), {}, seen) == content(state) and "codec 13" in seen
    state = first_version() | {"wide": weights((1030, 1024))}
    sender, before = Sender(state), content(state)
    assert reference_sync.apply(sender.update(step(state, 1, 0.001)), before, seen) == content(state)
    example = np.zeros(20, "u1")
    sender = Sender({"w": example})
    example[[2, 3, 13]] = 5, 6, 7
    assert b"\x01\x01\0\0\x86\x04" in sender.update({"w": example})


def test_golden_messages_are_still_applied():
    golden, seen = ROOT / "tests/golden", set()
    digests = json.loads((golden / "digests.json").read_text())
    for run in "values", "steps":
        files = sorted(golden.glob(f"updates/{run}-*"))
        state = {
            name: np.zeros(each.shape, each.values.dtype)
            for name, each in changes(files[0].read_bytes()).items()
        }
        receiver, expected = Receiver(state), {}
        for file in files:
            assert receiver.apply(file.read_bytes())
            assert (
                hashlib.sha256(b"".join(content(state).values())).hexdigest()
                == digests[f"updates/{file.name}"]
            )
            expected = reference_sync.apply(file.read_bytes(), expected, seen)
            assert content(state) == expected
    assert seen >= {"kind 0", "kind 1", "kind 2", "original", "codec 0", "codec 1", "codec 2", "codec 3"}


def test_a_name_that_is_not_text_is_refused():
    message = Sender({"name": weights(4)}).snapshot()
    stored = int.from_bytes(message[76:80], "little")
    table = zstandard.compress(
        zstandard.decompress(message[80 : 80 + stored]).replace(b"name", b"\x1b\xff[J")
    )
    body = message[16:76] + len(table).to_bytes(4, "little") + table + message[80 + stored :]
    forged = resealed(message[:8] + (16 + len(body)).to_bytes(8, "little") + body)
    for call in changes, Receiver({}).apply:
        with pytest.raises(hansa.DataError, match=r"\\x1b\\xff"):
            call(forged)
