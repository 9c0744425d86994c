"""Sender, Receiver, Relay and changes(), in one process."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping

import ml_dtypes
import numpy as np
import pytest

import hansa
from hansa.sync import Receiver, Relay, Sender, changes, info
from helpers import weights
from sync_messages import refuses, resealed, run_of
from sync_runs import bits, content, first_version, step, version


@pytest.mark.parametrize("relative", [False, True])
def test_updates_lead_to_each_version(relative):
    sender, updates = run_of(5, relative=relative)
    state = first_version()
    receiver = Receiver(state)
    assert (receiver.version, receiver.run, sender.version) == (0, None, 5)
    for number in range(1, 6):
        assert type(updates[number]) is bytes
        assert receiver.apply(updates[number]) is True
        assert (receiver.version, receiver.run, content(state)) == (
            number,
            sender.run,
            content(version(number)),
        )
        found = info(updates[number])
        assert (found.version, found.run, found.is_relative) == (number, sender.run, relative)
        assert found.checksum_before == info(updates[number - 1]).checksum != found.checksum


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("dtype", ["u1", ml_dtypes.bfloat16, "f4", "c8"])
@pytest.mark.parametrize("share", [0, 1e-6, 0.001, 0.03, 0.6, 1])
def test_any_share_of_changes_over_several_pieces(share, dtype, relative):
    old = np.random.default_rng(0).integers(0, 256, (4 << 20) + 104, "u1").view(dtype)
    new = step({"w": old.copy()}, 1, share)["w"]
    if share:
        bits(new)[[0, -1]] = ~bits(old)[[0, -1]]
    update = Sender({"w": old}, relative=relative).update({"w": new})
    if not relative:
        places = np.flatnonzero(bits(old) != bits(new))
        positions, values = changes(update).get("w", (places[:0], new[:0]))
        assert (positions.dtype, values.dtype) == (np.int64, dtype)
        assert np.array_equal(positions, places) and values.tobytes() == new[places].tobytes()
    Receiver({"w": old}).apply(update)
    assert old.tobytes() == new.tobytes()


def test_an_update_is_near_the_entropy_of_its_changes():
    old = weights(4_000_000)
    new = step({"w": old.copy()}, 1, 0.01)["w"]
    count = np.count_nonzero(bits(old) != bits(new))
    sizes = [8 * len(Sender({"w": old}, relative=each).update({"w": new})) / count for each in (False, True)]
    # 8.08 bits for a place, and 10.55 for a value or 2 for a step.
    assert sizes[0] < 18.9 and sizes[1] < 10.3


def test_what_was_applied_does_nothing():
    _, updates = run_of(3)
    state = first_version()
    receiver = Receiver(state)
    assert [receiver.apply(each) for each in updates[1:]] == [True] * 3
    assert [receiver.apply(each) for each in updates] == [False] * 4
    assert (receiver.version, content(state)) == (3, content(version(3)))


def test_a_gap_says_which_update_to_ask_for():
    _, updates = run_of(4, version=100)
    state = first_version()
    receiver = Receiver(state)
    refuses(
        receiver, state, updates[3], hansa.OutOfOrderError, "update 103 .* version 100; ask for update 101 "
    )
    receiver.apply(updates[1])
    refuses(
        receiver, state, updates[3], hansa.OutOfOrderError, "update 103 .* version 101; ask for update 102 "
    )
    assert all(map(receiver.apply, updates[2:]))
    assert content(state) == content(version(4))


def test_a_new_receiver_finds_its_version_by_its_weights():
    _, updates = run_of(4)
    for number, written in (3, True), (2, False):
        state = version(2)
        receiver = Receiver(state)
        refuses(receiver, state, updates[4], hansa.WrongBaseError, "other weights.*ask for a snapshot")
        assert receiver.apply(updates[number]) is written
        assert (receiver.version, content(state)) == (number, content(version(number)))


def test_another_run_is_joined_only_by_its_snapshot():
    (_, ours), (other, theirs) = run_of(2), run_of(3)
    state = first_version()
    receiver = Receiver(state)
    receiver.apply(ours[1])
    for update in theirs[1:]:
        refuses(receiver, state, update, hansa.WrongBaseError, "another run.*snapshot")
    assert receiver.apply(theirs[0]) and receiver.apply(theirs[1])
    assert (receiver.run, content(state)) == (other.run, content(version(1)))
    refuses(receiver, state, ours[2], hansa.WrongBaseError, "another run")


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["first", "middle", "unchanged"])
def test_other_weights_are_left_as_they_were(name, threads, relative):
    hansa.set_num_threads(threads)
    memory = weights(3 * 1_200_000).reshape(3, 1000, 1200)
    state = {"first": memory[0], "middle": memory[1].T, "unchanged": memory[2]}
    sender, receiver = Sender(state, relative=relative), Receiver(state)
    old_snapshot = sender.snapshot()
    receiver.apply(old_snapshot)
    new = step({"first": state["first"].copy(), "middle": state["middle"].copy()}, 1)
    update = sender.update(new, partial=True)
    bits(state[name])[-1, -1] ^= 1
    refuses(receiver, state, update, hansa.WrongBaseError, f"tensor '{name}' is not as it was.*snapshot")
    assert receiver.apply(old_snapshot) and receiver.apply(update)
    assert content(state) == content(new | {"unchanged": weights(3 * 1_200_000)[2_400_000:]})


@pytest.mark.parametrize("number", [0, 1])
def test_all_damage_is_refused(number):
    message = run_of(1)[1][number]
    state = first_version()
    receiver = Receiver(state)
    for at in range(0, len(message), 1 + len(message) // 600):
        flipped = bytearray(message)
        flipped[at] ^= 1 << at % 8
        for damaged in flipped, message[:at]:
            refuses(receiver, state, damaged, hansa.DataError, "ask for it again")
    refuses(receiver, state, message + b"\0", hansa.DataError, "damaged")
    with pytest.raises(hansa.DataError):
        changes(flipped)


@pytest.mark.parametrize("number", [0, 1])
def test_a_message_that_lies_changes_nothing(number):
    message = bytearray(run_of(1)[1][number])
    state = version(1 - number)
    message[56] ^= 1
    refuses(Receiver(state), state, resealed(message), hansa.DataError, "does not give the weights")
    message[16] = 2
    refuses(Receiver(state), state, resealed(message), hansa.UnsupportedError, "format 2 .* newer")


def test_a_forked_sender_cannot_pass_as_its_parent():
    sender, _ = run_of(0)
    read, write = os.pipe()
    if not (child := os.fork()):
        os.write(write, sender.update(step(first_version(), 9)))
        os._exit(0)
    os.waitpid(child, 0)
    state = first_version()
    receiver = Receiver(state)
    receiver.apply(os.read(read, 1 << 16))
    refuses(receiver, state, sender.update(version(1)), hansa.WrongBaseError, "other weights than version 1")
    assert receiver.apply(sender.snapshot()) and content(state) == content(version(1))


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda state: state.pop("half"), "it has a tensor 'half', which is not here"),
        (lambda state: state.update({"a.half": state.pop("half")}), "no tensor 'a.half', and has 'half'"),
        (lambda state: state.update(more=weights(3)), "it has no tensor 'more'"),
        (
            lambda state: state.update(half=weights(701, "f2")),
            r"float16\[700\] in it, and float16\[701\] here",
        ),
        (lambda state: state.update(half=weights(700)), "float16 in it, and bfloat16 here"),
    ],
)
def test_another_model_is_refused(edit, words, number):
    state = first_version()
    edit(state)
    refuses(Receiver(state), state, run_of(1)[1][number], hansa.WrongBaseError, words)


def test_a_mapping_is_read_anew_and_may_reuse_its_memory():
    class Gathering(Mapping):
        room = np.zeros(5)
        __iter__, __len__ = lambda _: iter("ab"), lambda _: 2

        def __getitem__(self, name):
            self.room[:] = ord(name)
            return self.room

    state = {"a": np.zeros(5), "b": np.zeros(5)}
    receiver = Receiver(state)
    state["a"] = np.zeros(5)
    receiver.apply(Sender(Gathering()).snapshot())
    assert (state["a"][0], state["b"][0]) == (97, 98)


def test_pairs_may_come_in_one_reused_buffer_and_in_any_order():
    def gathered(state):
        room = np.empty(100_000, "u1")
        for name, array in reversed(state.items()):
            copy = room[: array.nbytes].view(array.dtype).reshape(array.shape)
            copy[...] = array
            yield name, copy

    update = Sender(gathered(version(0))).update(gathered(version(1)))
    assert update[32:-8] == run_of(1)[1][1][32:-8]


@pytest.mark.parametrize("strided", [False, True])
def test_float32_masters_are_served_as_bfloat16(strided):
    masters = {"w": weights((700, 900), "f4"), "step": np.arange(3)}
    served = {"w": masters["w"].astype(ml_dtypes.bfloat16), "step": np.arange(3)}
    senders = Sender(masters, dtype="bfloat16"), Sender(served)
    masters["w"] += weights((700, 900), "f4", 1) / 5000
    masters["w"][0, :3] = np.inf, -0.0, 1e-40
    masters["w"] = np.asfortranarray(masters["w"]) if strided else masters["w"]
    for sender in senders:
        state = {name: array.copy() for name, array in served.items()}
        Receiver(state).apply(sender.update(masters))
        assert content(state) == content(masters | {"w": masters["w"].astype(ml_dtypes.bfloat16)})


def broken_gather():
    yield from list(version(2).items())[:5]
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        (broken_gather, KeyboardInterrupt, None),
        (lambda: list(version(2).items())[:2], hansa.ArgumentError, "'codes' was not given"),
        (lambda: [*version(2).items(), ("half", weights(700, "f2"))], hansa.ArgumentError, "given twice"),
        (lambda: version(2) | {"new": weights(1)}, hansa.ArgumentError, "'new' is not among"),
        (lambda: version(2) | {"half": weights(700)}, hansa.ArgumentError, r"is bfloat16\[700\], but"),
        (lambda: version(2) | {"half": weights((7, 100), "f2")}, hansa.ArgumentError, r"\[7, 100\], but"),
        (lambda: version(2) | {"codes": weights(3000, "f4")}, hansa.ArgumentError, "began with int8"),
        (
            lambda: [*version(2).items(), ("x", None)],
            hansa.ArgumentError,
            "'x' is a NoneType, not a tensor; leave",
        ),
        (lambda: [*version(2).items(), ([], weights(1))], hansa.ArgumentError, "must be a string"),
        (lambda: [weights(2)], hansa.ArgumentError, "pair"),
    ],
)
def test_an_update_that_fails_leaves_the_sender_as_it_was(given, error, words):
    sender, _ = run_of(0)
    with pytest.raises(error, match=words):
        sender.update(given())
    assert sender.update(version(1))[32:-8] == run_of(1)[1][1][32:-8]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Sender({}), hansa.ArgumentError, "no tensors"),
        (lambda: Sender(weights(3)), hansa.ArgumentError, "state dict"),
        (lambda: Sender([("a", weights(1))] * 2), hansa.ArgumentError, "'a' was given twice"),
        (lambda: Sender({"a" * 70_000: weights(1)}), hansa.ArgumentError, "limit is 65535"),
        (lambda: Sender({"a": np.zeros(2, ml_dtypes.int4)}), hansa.UnsupportedError, "'a': int4 .* uint8"),
        (lambda: Sender({"a": weights(1)}, dtype="float8_e4m3fn"), hansa.ArgumentError, "need scales"),
        (lambda: Sender({"a": weights(1)}, version=-1), hansa.ArgumentError, "negative"),
        (lambda: Receiver({"a": np.frombuffer(b"ab", "u1")}), hansa.ArgumentError, "'a' is read-only"),
        (lambda: Receiver(first_version()).apply("text"), hansa.ArgumentError, "bytes-like"),
        (lambda: changes(run_of(1, relative=True)[1][1]), hansa.UnsupportedError, "without relative"),
    ],
)
def test_misuse_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_snapshot_is_never_of_half_an_update():
    sender, _ = run_of(0)
    snapshots = []
    waiting = threading.Thread(target=lambda: snapshots.append(sender.snapshot()))

    def gathered():
        for pair in version(1).items():
            yield pair
            with pytest.raises(hansa.ArgumentError, match="middle of an update"):
                sender.snapshot()
            if not waiting.ident:
                waiting.start()

    sender.update(gathered())
    waiting.join()
    assert {name: each.values.tobytes() for name, each in changes(snapshots[0]).items()} == content(
        version(1)
    )


def test_changes_name_only_what_changed():
    _, (snapshot, update) = run_of(1)
    old, new = version(0), version(1)
    assert changes(update).keys() == {name for name in old if old[name].tobytes() != new[name].tobytes()}
    assert {"embed", "head"} < changes(update).keys() < changes(snapshot).keys() == old.keys()
    for name, change in changes(update).items():
        assert change.shape == old[name].shape
        old[name].reshape(-1)[change.positions] = change.values
    assert content(old) == content(new)
    assert [each.positions for each in changes(snapshot).values()] == [None] * len(old)


def test_a_relay_keeps_the_order_for_a_server_with_its_own_layout():
    _, updates = run_of(3)
    flat, failing = {}, []

    def load(name, change):
        if name in failing:
            raise RuntimeError(failing.pop())
        positions, values = change
        if positions is None:
            flat[name] = values
        else:
            flat[name][positions] = values

    relay = Relay(load)
    refuses(relay, flat, updates[1], hansa.OutOfOrderError, "ask for a snapshot")
    assert [relay.apply(updates[each]) for each in (0, 1, 1, 0)] == [True, True, False, False]
    refuses(relay, flat, updates[3], hansa.OutOfOrderError, "ask for update 2")
    refuses(relay, flat, run_of(2)[1][2], hansa.WrongBaseError, "another run")
    failing.append("half")
    with pytest.raises(RuntimeError):
        relay.apply(updates[2])
    assert relay.version == 1 and relay.apply(updates[0]) and content(flat) == content(version(0))
    relay.apply(updates[1])
    failing.append("half")
    with pytest.raises(RuntimeError):
        relay.apply(updates[2])
    assert relay.apply(updates[2])
    assert content(flat) == content(version(2))
    failing.append("half")
    with pytest.raises(RuntimeError):
        relay.apply(run_of(0)[1][0])
    refuses(relay, flat, updates[3], hansa.OutOfOrderError, "ask for a snapshot")


def test_the_bytes_are_the_same_for_every_isa_and_thread_count():
    code = """if True:
        import hashlib, hansa, helpers, sync_runs
        state = {"w": helpers.uneven_weights((2000, 1100)), **sync_runs.first_version()}
        sender = hansa.sync.Sender(state)
        messages = [sender.update(sync_runs.step(state, 1, share)) for share in (1e-4, 0.05)]
        print(hashlib.sha256(b"".join(each[32:-8] for each in (*messages, sender.snapshot()))).hexdigest())"""
    path = os.pathsep.join(sys.path)
    settings = [
        {"HANSA_ISA": isa, "HANSA_THREADS": count}
        for isa, count in [("scalar", "1"), ("avx2", "3"), ("", "2")]
    ]
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | each | {"PYTHONPATH": path})
        for each in settings
    }
    assert len(outputs) == 1


def test_applying_needs_memory_only_for_the_changes(here):
    state = dict(zip("wv", np.split(np.tile(weights(1 << 20), 64).reshape(8192, -1), 2, 1), strict=True))
    sender = Sender(state)
    (here / "0").write_bytes(sender.snapshot())
    bits(state["w"])[:, ::1000] += 1
    (here / "1").write_bytes(sender.update(state))
    code = """if True:
        import re, hansa, ml_dtypes, numpy
        def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        fused = numpy.ones((8192, 8192), ml_dtypes.bfloat16)
        receiver = hansa.sync.Receiver(zip("wv", numpy.split(fused, 2, 1)))
        messages = [open(name, "rb").read() for name in "01"]
        hansa.set_num_threads(2)
        before = peak()
        assert all(map(receiver.apply, messages))
        print(peak() - before)"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 6 << 10
