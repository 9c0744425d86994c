"""Weight updates of tensors that are tied, or are slices of one weight."""

import numpy as np
import pytest

import hansa
from hansa.sync import Receiver, Sender, changes
from helpers import weights
from sync_messages import refuses, run_of
from sync_runs import content, first_version, step, version


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("served", ["tied", "apart", "embed", "head"])
@pytest.mark.parametrize("sent", ["tied", "apart", "pairs", "apart later"])
def test_tied_weights_are_sent_and_patched_once(sent, served, relative):
    def arranged(array, how):
        names = [how] if how in ("embed", "head") else ["embed", "head"]
        state = {name: array.copy() if how.startswith("apart") else array for name in names}
        return iter(state.items()) if how == "pairs" else state

    old = weights(100_000)
    new = step({"w": old.copy()}, 1)["w"]
    sender = Sender(arranged(old, sent.replace("apart later", "tied")), relative=relative)
    alone = Sender({"embed": old}, relative=relative)
    state = arranged(old.copy(), served)
    receiver = Receiver(state)
    for each in new, old, new:
        update = sender.update(arranged(each, sent))
        assert len(update) < len(alone.update({"embed": each})) + 40
        receiver.apply(update)
        assert set(content(state).values()) == {each.tobytes()}
    assert len(sender.snapshot()) < len(alone.snapshot()) + 40


def test_a_name_that_is_tied_here_need_not_be_sent():
    state = first_version()
    sent = {name: array for name, array in first_version().items() if name != "head"}
    Receiver(state).apply(Sender(sent).update(step(sent, 1)))
    assert content(state) == content(version(1))


@pytest.mark.parametrize("as_given", [dict, lambda state: iter(state.items())])
def test_a_tie_may_come_apart(as_given):
    sender = Sender(first_version())
    new = version(1) | {"head": version(2)["head"]}
    update = sender.update(as_given(new))
    tied = first_version()
    refuses(
        Receiver(tied), tied, update, hansa.WrongBaseError, "'embed' and 'head' are tied here, but differ"
    )
    apart = {name: array.copy() for name, array in tied.items()}
    Receiver(apart).apply(update)
    assert content(apart) == content(new)


def test_a_tie_outlasts_an_update_that_fails():
    def gathered():
        yield from version(2).items()
        raise KeyboardInterrupt

    sender = Sender(first_version())
    with pytest.raises(KeyboardInterrupt):
        sender.update(gathered())
    assert (
        sender.update({name: each for name, each in version(1).items() if name != "head"})[32:-8]
        == run_of(1)[1][1][32:-8]
    )


def test_a_tensor_that_may_be_tied_cannot_be_left_out():
    sender = Sender(iter(first_version().items()))
    with pytest.raises(hansa.ArgumentError, match=r"'head' was left out, .* same values as 'embed'"):
        sender.update({"embed": version(1)["embed"]}, partial=True)
    assert changes(sender.update({"half": version(1)["half"]}, partial=True)).keys() == {"half"}


def test_no_overlap_passes_for_slices():
    random, outcomes = np.random.default_rng(0), set()
    fused = np.zeros((4, 6, 8), "u2")

    def any_slice():
        ends = [sorted(random.choice(length + 1, 2, replace=False)) for length in fused.shape]
        part = fused[tuple(slice(*each, random.integers(1, 3)) for each in ends)]
        return part[:: random.choice([-1, 1])].transpose(random.permutation(3))

    for _ in range(1000):
        state = {"a": any_slice(), "b": any_slice()}
        try:
            Receiver(state).apply(Sender(state).snapshot())
        except hansa.ArgumentError:
            outcomes.add("refused")
        else:
            is_tie = state["a"].__array_interface__ == state["b"].__array_interface__
            assert is_tie or not np.shares_memory(*state.values())
            outcomes.add(np.may_share_memory(*state.values()))
    assert outcomes == {"refused", True, False}
    state = {"gate": fused[..., ::2], "up": fused[..., 1::2]}
    assert Receiver(state).apply(Sender(state).update({"gate": state["gate"] + 1, "up": state["up"] + 2}))
    assert fused.ravel().tolist() == [1, 2] * 96


def test_slices_of_a_fused_weight_are_patched_where_they_lie():
    def slices(fused):
        return {"q": fused[:, :300], "k": fused[::-1, 300:400], "v": fused[:, 400:].T}

    fused = weights((1500, 500))
    new = step({"w": fused.copy()}, 1)["w"]
    sender = Sender(slices(fused))
    update = sender.update(slices(new))
    other = np.zeros_like(fused)
    assert Receiver(slices(fused)).apply(update) and Receiver(slices(other)).apply(sender.snapshot())
    assert fused.tobytes() == other.tobytes() == new.tobytes()
    overlapping = {"q": fused[:, :301], "k": fused[:, 300:]}
    update = Sender(overlapping).update(overlapping)
    refuses(Receiver(overlapping), overlapping, update, hansa.ArgumentError, "'q' and 'k' share memory")
