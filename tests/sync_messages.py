"""Making, refusing and forging the messages of hansa.sync."""

import pytest
from xxhash import xxh3_64_intdigest as xxh3

from hansa.sync import Sender
from sync_runs import content, first_version, step


def run_of(count, **options):
    """A sender, and its updates from number 1 at index 1."""
    state = first_version()
    sender = Sender(state, **options)
    return sender, [sender.snapshot(), *(sender.update(step(state, each)) for each in range(1, count + 1))]


def refuses(receiver, state, update, error, words):
    before = content(state), receiver.version, receiver.run
    with pytest.raises(error, match=words) as caught:
        receiver.apply(update)
    assert type(caught.value) is error
    assert (content(state), receiver.version, receiver.run) == before


def resealed(message):
    return bytes(message[:-8]) + xxh3(bytes(message[:-8])).to_bytes(8, "little")
