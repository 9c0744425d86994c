"""hansa series: every checkpoint restores, whatever happens to the others."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import hansa
from helpers import HANSA, info, may_mount, refused, run, snapshot
from range_server import RangeServer
from training_runs import adam_steps, checkpoint_files, depths, restored, room_of, write_checkpoint, write_run

pytestmark = pytest.mark.usefixtures("here")


def series(*options):
    return run("series", "run", *options).stderr


def assert_all_restore(saved, folder="run"):
    assert sorted(os.listdir(folder)) == sorted(saved)
    for name, files in saved.items():
        assert restored(Path(folder, name)) == files, name


def identities():
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("run").rglob("*")}


def test_chains_the_newest_and_a_second_call():
    saved = write_run("run", 12)
    plain, times = room_of("run"), {name: Path("run", name).stat().st_mtime_ns for name in saved}
    assert "warning" not in series()
    assert depths("run") == [0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, None]
    assert snapshot(Path("run/checkpoint-120")) == saved["checkpoint-120"]
    assert room_of("run") < 0.6 * plain
    assert times == {name: Path("run", name).stat().st_mtime_ns for name in saved}
    before = identities()
    assert series() == ""
    assert identities() == before
    assert hansa.series("run", all=True) == [Path("run/checkpoint-120")]
    assert_all_restore(saved)
    assert hansa.verify("run")["unchecked"] == 0
    run("decompress", "run", "-o", "all")
    assert {name: snapshot(Path("all", name)) for name in os.listdir("all")} == saved


@pytest.mark.parametrize(("chain", "expected"), [(1, [0, 0, 0, None]), (2, [0, 1, 0, None])])
def test_the_length_of_a_chain(chain, expected):
    saved = write_run("run", 4)
    series("--chain", chain, "--best")
    assert depths("run") == expected
    assert_all_restore(saved)


def test_the_longest_chain():
    saved = write_run("run", 66, (48, 160))
    series("--chain=64")
    assert depths("run") == [*range(64), 0, None]
    assert restored("run/checkpoint-640") == saved["checkpoint-640"]


def test_a_delta_that_gains_little_is_stored_whole():
    saved = write_run("run", 4)
    saved["checkpoint-20"] = write_checkpoint("run/checkpoint-20", adam_steps(1, seed=5)[0], 20)
    series()
    assert depths("run") == [0, 0, 0, None]
    assert not list(Path("run").rglob(".hansa-bases"))
    assert_all_restore(saved)


def test_a_copy_is_read_alone_by_every_means():
    saved = write_run("run", 5)["checkpoint-40"]
    series()
    subprocess.run(["cp", "-r", "run/checkpoint-40", "copy"], check=True)
    shutil.rmtree("run")
    expected = adam_steps(4)[3]["weight"]
    assert restored("copy") == saved
    with hansa.safe_open("copy/model.safetensors.hansa") as file:
        assert np.array_equal(file.get_slice("weight")[7], expected[7])
    assert hansa.open("copy/optimizer.pt.hansa").read() == saved["optimizer.pt"]
    with RangeServer() as server:
        urls = {name: server.put(f"c/{name}", data) for name, data in snapshot(Path("copy")).items() if data}
        assert np.array_equal(hansa.load_file(urls["model.safetensors.hansa"])["weight"], expected)
    hansa.save_file({"weight": expected}, "next.hansa", base="copy")
    assert os.path.getsize("next.hansa") < 1000
    assert np.array_equal(hansa.load_file("next.hansa", base="copy")["weight"], expected)
    shutil.copy("copy/model.safetensors.hansa", "alone.hansa")
    assert "with its hidden files" in refused("decompress", "alone.hansa")
    run("compress", "copy", "-o", "again")
    run("decompress", "again", "--rm", "-o", "back")
    assert (snapshot(Path("back")), os.path.exists("again")) == (saved, False)


def test_a_compressed_run_comes_back_with_its_links():
    write_run("run", 3)
    series()
    run("compress", "run", "-o", "backup")
    run("verify", "backup")
    assert restored("backup") == snapshot(Path("run"))


@pytest.mark.skipif(not may_mount(), reason="this machine may not mount")
def test_a_mounted_run():
    saved = write_run("run", 4)
    series()
    with hansa.mount("run") as shown:
        assert {name: snapshot(shown / name) for name in os.listdir(shown)} == saved


@pytest.mark.parametrize("gone", [[10], [30], [10, 20, 40], [50]])
def test_what_only_deleted_checkpoints_needed_is_freed(gone):
    saved = write_run("run", 6)
    shutil.copytree("run", "fresh")
    series()
    for step in gone:
        name = f"checkpoint-{step}"
        frees = {each["path"]: each["frees"] for each in info("run")["checkpoints"]}[name]
        before = room_of("run")
        shutil.rmtree(f"run/{name}")
        assert before - room_of("run") == frees
        shutil.rmtree(f"fresh/{name}")
        del saved[name]
    assert_all_restore(saved)
    series()
    run("series", "fresh")
    assert (room_of("run"), depths("run")) == (room_of("fresh"), depths("fresh"))
    assert_all_restore(saved)
    assert series() == ""


def test_a_checkpoint_that_was_moved_away_frees_nothing():
    write_run("run", 4)
    series()
    os.rename("run/checkpoint-10", "best")
    assert series() == ""


def test_a_copy_of_the_run_shares_its_files_again():
    saved = write_run("run", 5)
    series()
    shutil.copytree("run", "copy")
    assert room_of("copy") > 1.5 * room_of("run")
    run("series", "copy")
    assert room_of("copy") == room_of("run")
    assert_all_restore(saved, "copy")


def test_a_checkpoint_that_is_being_written_is_left():
    saved = write_run("run", 6)
    os.remove("run/checkpoint-60/optimizer.pt")
    os.remove("run/checkpoint-30/trainer_state.json")
    os.truncate("run/checkpoint-40/model.safetensors", 1000)
    with open("run/checkpoint-20/optimizer.pt", "ab"):
        message = series()
        assert which_are_stored() == [True, False, False, False, False, False]
        assert all(words in message for words in ("open for writing", "all its files", "cut short"))
        series("--all")
        assert which_are_stored() == [True, False, False, False, True, False]
    for name in "checkpoint-30", "checkpoint-40", "checkpoint-60":
        for file, content in saved[name].items():
            Path("run", name, file).write_bytes(content)
    series()
    assert which_are_stored() == [True] * 5 + [False]
    assert_all_restore(saved)


def test_an_unfinished_checkpoint_is_left_after_a_stored_one():
    saved = write_run("run", 3)
    for name in "checkpoint-20", "checkpoint-30":
        os.rename(Path("run", name), name)
    series("--all")
    os.remove("checkpoint-20/trainer_state.json")
    del saved["checkpoint-20"]["trainer_state.json"]
    for name in "checkpoint-20", "checkpoint-30":
        os.rename(name, Path("run", name))
    message = series("--all")
    assert which_are_stored() == [True, False, True]
    assert "all its files" in message
    assert_all_restore(saved)


def which_are_stored():
    return [Path("run", name, "model.safetensors.hansa").exists() for name in sorted(os.listdir("run"))]


def test_checkpoints_that_a_resumed_trainer_saves_again():
    saved = write_run("run", 4)
    series("--all")
    for step, state in zip((20, 40), adam_steps(2, seed=9), strict=True):
        saved[f"checkpoint-{step}"] = write_checkpoint(f"run/checkpoint-{step}", state, step + 1)
    assert "saved again" in series()
    assert snapshot(Path("run/checkpoint-40")) == saved["checkpoint-40"]
    assert_all_restore(saved)
    run("verify", "run")


@pytest.mark.parametrize("step", [10, 30])
def test_a_save_of_fewer_files_keeps_the_others(step):
    saved = write_run("run", 3)
    series("--all")
    name = f"checkpoint-{step}"
    files = checkpoint_files(adam_steps(1, seed=9)[0], 99)
    for file in "model.safetensors", "trainer_state.json":
        saved[name][file] = files[file]
        Path("run", name, file).write_bytes(files[file])
    series()
    assert Path("run", name, "optimizer.pt").exists() == (step == 30)
    assert_all_restore(saved)


def test_an_older_copy_that_is_put_back_over_a_checkpoint():
    saved = write_run("run", 5)
    series("--all")
    shutil.copytree("run/checkpoint-30", "backup/checkpoint-30")
    shutil.rmtree("run/checkpoint-20")
    del saved["checkpoint-20"]
    series()
    subprocess.run(["cp", "-r", "backup/checkpoint-30", "run"], check=True)
    series()
    assert_all_restore(saved)


@pytest.mark.parametrize(
    ("names", "options", "taken"),
    [
        (["s100_rank0", "s100_rank1", "s200_rank0", "s200_rank1"], [], ["s100_rank0", "s100_rank1"]),
        (["c-1", "c-2", "llama-7b", "llama-13b", "qwen-0.5B", "qwen-1.5B"], [], ["c-1"]),
        (["checkpoint-30", "llama-3-8b-final"], ["--all"], ["checkpoint-30"]),
        (["step1-tokens4B", "step2-tokens8B"], [], ["step1-tokens4B"]),
        (["seed-1", "seed-2", "a1/checkpoint-1", "a2/checkpoint-1"], [], []),
        (["9", "10"], [], ["9"]),
    ],
)
def test_which_names_are_checkpoints(names, options, taken):
    for name in names:
        write_checkpoint(f"run/{name}", adam_steps(1, (8, 8))[0], 0)
    series(*options)
    assert [name for name in names if Path("run", name, "model.safetensors.hansa").exists()] == taken


def test_an_older_plain_file_does_not_replace_its_archive():
    write_run("run", 3)
    series()
    write_checkpoint("run/checkpoint-10", adam_steps(1, seed=9)[0], 10)
    os.utime("run/checkpoint-10/optimizer.pt", (0, 0))
    before = snapshot(Path("run"))
    assert "no newer" in refused("series", "run")
    assert snapshot(Path("run")) == before


def test_a_damaged_checkpoint_is_not_built_on():
    saved = write_run("run", 2)
    series()
    with open("run/checkpoint-10/model.safetensors.hansa", "r+b") as file:
        file.seek(20_000)
        file.write(b"damage")
    assert "stored whole" in series("--all")
    assert restored("run/checkpoint-20") == saved["checkpoint-20"]


def test_a_circle_and_a_missing_link_are_refused_at_once():
    write_run("run", 4)
    series()
    archive = Path("run/checkpoint-30/model.safetensors.hansa")
    link = archive.parent / info(archive)["needs"][0]
    link.unlink()
    assert "is missing" in refused("verify", archive)
    shutil.copy(archive, link)
    assert "circle" in refused("verify", archive)
    assert "circle" in refused("compress", "run/checkpoint-40", "--base", archive)


def test_single_files_are_whole_and_say_so():
    Path("run").mkdir()
    names = [f"epoch={epoch}-step={step}.npy" for epoch, step in ((1, 900), (2, 80), (9, 5), (10, 1))]
    for name, state in zip(names, adam_steps(4), strict=True):
        np.save(f"run/{name}", state["weight"])
    os.symlink(names[1], "run/best.npy")
    saved = snapshot(Path("run"))
    assert "stored whole" in series()
    assert sorted(os.listdir("run")) == sorted(
        ["best.npy", f"{names[0]}.hansa", names[1], f"{names[2]}.hansa", names[3]]
    )
    assert hansa.open(f"run/{names[2]}.hansa").read() == saved[names[2]]


def test_the_other_files_of_a_run_are_left():
    write_run("run", 2)
    state = adam_steps(1)[0]
    write_checkpoint("run/llama-7b-final", state, 0)
    for shard in 1, 2:
        hansa.save_file(state, f"run/model-0000{shard}-of-00002.safetensors")
    Path("run/log-1.txt").write_text("loss")
    before = {name: data for name, data in snapshot(Path("run")).items() if "checkpoint" not in name}
    series("--all")
    assert snapshot(Path("run")).items() >= before.items()


def test_subfolders_links_and_names_that_two_files_share():
    expected = {}
    for step, (state, other) in enumerate(zip(adam_steps(3), adam_steps(3, seed=1), strict=True)):
        folder = Path(f"run/step_{step}")
        write_checkpoint(folder / f"global_step{step}", state, step)
        write_checkpoint(folder / "ema", other, step)
        (folder / "latest").symlink_to(f"global_step{step}")
        expected[folder.name] = snapshot(folder)
    series("--all")
    assert_all_restore(expected)
    assert [
        info(path)["stored_size"] < 0.65 * info(path)["size"] for path in Path("run/step_2").rglob("model*")
    ] == [True] * 2


def test_two_at_once():
    saved = write_run("run", 8)
    rivals = [subprocess.Popen([HANSA, "series", "-q", "run"]) for _ in range(3)]
    assert [each.wait() for each in rivals] == [0, 0, 0]
    assert depths("run") == [*range(7), None]
    assert_all_restore(saved)


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_saving_storing_deleting_and_copying(seed):
    choose, saved, copies = random.Random(seed), {}, {}
    states = iter(enumerate(adam_steps(60, (48, 160), seed), 1))
    Path("run").mkdir()
    Path("copies").mkdir()
    for turn in range(60):
        action = choose.choices(["save", "series", "delete", "copy", "save again"], [8, 4, 3, 1, 1])[0]
        name = choose.choice(sorted(saved)) if saved else None
        if action == "series":
            series("--chain", choose.randint(2, 6))
        elif action == "save" or not name:
            step, state = next(states)
            saved[f"c-{step}"] = write_checkpoint(f"run/c-{step}", state, step)
        elif action == "save again":
            saved[name] = write_checkpoint(f"run/{name}", next(states)[1], 0)
            series()
        elif action == "delete":
            shutil.rmtree(f"run/{name}")
            del saved[name]
        else:
            shutil.copytree(f"run/{name}", f"copies/{turn}")
            copies[str(turn)] = saved[name]
        if turn % 20 == 19:
            assert_all_restore(saved)
    assert_all_restore(copies, "copies")


def test_bad_usage():
    for arguments in (
        [],
        ["a", "b"],
        ["-"],
        ["a", "--chain=0"],
        ["a", "--chain=65"],
        ["a", "--base=b"],
        ["a", "--rm"],
    ):
        run("series", *arguments, expect=2)
    assert "no such folder" in refused("series", "absent")
    assert "no checkpoint" in run("series", ".").stderr
    with pytest.raises(hansa.ArgumentError, match="chain"):
        hansa.series(".", chain=True)


def test_state_does_not_go_while_the_weights_stay():
    saved = write_run("run", 1)["checkpoint-10"]
    os.chdir("run/checkpoint-10")
    assert "would look whole" in refused("compress", "--rm", "optimizer.pt")
    assert snapshot(Path()) == saved
    run("compress", "--rm", "optimizer.pt", "model.safetensors")
    assert "still compressed" in run("decompress", "model.safetensors.hansa").stderr
    os.remove("trainer_state.json")
    Path("random_states_0.pkl").write_bytes(saved["optimizer.pt"])
    assert "would look whole" in refused("compress", "--rm", "random_states_0.pkl")
    os.remove("random_states_0.pkl")
    Path("trainer_state.json").write_bytes(saved["trainer_state.json"])
    os.remove("model.safetensors")
    assert "warning" not in run("decompress", "--rm", "model.safetensors.hansa", "optimizer.pt.hansa").stderr
    assert snapshot(Path()) == saved
