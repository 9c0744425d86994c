"""`hansa mount` and `hansa.mount`: what is shown, and how a mount begins and ends."""

import errno
import json
import mmap
import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import hansa
from helpers import HANSA, refused, run, snapshot, stepped, weights

MODEL = "model.safetensors"


def tensors(seed=0):
    return {
        name: weights((700, 1100), np.float32, seed + i)
        for i, name in enumerate(["first", "second", "third"])
    }


@pytest.fixture
def original(here):
    """The folder m, and z which is that compressed. Gives the model's bytes."""
    Path("m/sub/empty").mkdir(parents=True)
    save_file(tensors(), f"m/{MODEL}")
    np.save("m/sub/table.npy", weights(5000, np.float32))
    Path("m/config.json").write_text("{}")
    Path("m/nothing").touch()
    run("compress", "m", "-o", "z")
    return Path("m", MODEL).read_bytes()


def facts_under(folder):
    def facts(path):
        own = path.lstat()
        if path.is_symlink():
            return os.readlink(path)
        return own.st_mode, path.is_file() and (own.st_size, own.st_mtime_ns, path.read_bytes())

    return {str(path.relative_to(folder)): facts(path) for path in Path(folder).rglob("*")}


def fails_to_read(path, offset=0, size=-1):
    with pytest.raises(OSError, match="Input/output") as caught, open(path, "rb", buffering=0) as file:
        file.seek(offset)
        file.read(size)
    return caught.value.errno == errno.EIO


@pytest.mark.parametrize("options", [[], ["--share"], ["--best"]])
def test_a_mount_shows_what_decompress_gives(original, options):
    save_file({"t": tensors()["first"].T.copy()}, "m/sub/turned.safetensors")
    for i in range(300):
        Path(os.fsdecode(b"m/sub/%d \xff,\\\n" % i + b"long" * 30)).write_text(str(i))
    Path("m/sub.json").write_text("sorts between a folder and its files")
    Path("m/run.sh").touch(0o750)
    Path("m/latest").symlink_to("sub")
    Path("m/sub/link.safetensors").symlink_to(f"../{MODEL}")
    Path("m/outside").symlink_to("/no/such/place")
    os.utime(f"m/{MODEL}", ns=(1, 1234567890_123456789))
    run("compress", "m", "-o", "a, b", *options)
    run("decompress", "a, b", "-o", "back")
    assert "shows" in run("mount", "a, b", "new/the place").stderr
    assert facts_under("new/the place") == facts_under("back")
    assert os.stat(f"new/the place/{MODEL}").st_mtime_ns == 1234567890_123456789
    assert Path("new/the place/sub/link.safetensors").is_symlink() == ("--share" in options)
    run("unmount", "new/the place/")
    assert os.listdir("new/the place") == []


def test_a_lone_archive_is_a_folder_of_one_file(original):
    run("mount", f"z/{MODEL}.hansa", "shown")
    assert snapshot(Path("shown")) == {MODEL: original}


def test_a_part_of_a_shared_folder_finds_its_lenders(original):
    shutil.copy(f"m/{MODEL}", "m/sub/z.safetensors")
    run("compress", "m", "-o", "shared", "--share")
    run("mount", "shared/sub", "shown")
    assert Path("shown/z.safetensors").read_bytes() == original
    os.remove(f"shared/{MODEL}.hansa")
    assert f"needs the file '{MODEL}.hansa'" in refused("mount", "shared/sub", "again")


def test_a_delta_needs_its_own_base(original):
    for name, values in (
        ("new", {name: stepped(each, 0.1) for name, each in tensors().items()}),
        ("other", tensors(9)),
    ):
        Path(name).mkdir()
        save_file(values, f"{name}/{MODEL}")
    run("compress", "new", "--base", "z")
    assert "name it with --base" in refused("mount", "new.hansa", "shown")
    assert "base" in refused("mount", "new.hansa", "shown", "--base", "other")
    assert not Path("shown").exists()
    run("mount", "new.hansa", "shown", "--base", "z")
    assert snapshot(Path("shown")) == snapshot(Path("new"))


def test_nothing_can_be_changed(original):
    run("mount", "z", "shown")
    for change in (
        lambda: open(f"shown/{MODEL}", "r+b"),  # noqa: SIM115
        lambda: os.remove(f"shown/{MODEL}"),
        lambda: os.mkdir("shown/new"),
        lambda: os.utime(f"shown/{MODEL}"),
    ):
        with pytest.raises(OSError, match="Read-only"):
            change()


@pytest.mark.parametrize("threads", [1, 16])
def test_many_threads_read_and_map_at_once(original, threads):
    run("mount", "z", "shown", f"--threads={threads}")

    def wander(seed):
        choice = random.Random(seed)
        with open(f"shown/{MODEL}", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            for _ in range(12):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                start, size = choice.randrange(len(original)), 1 << choice.randrange(24)
                got = mapped[start : start + size] if seed % 4 == 0 else os.pread(file.fileno(), size, start)
                assert got == original[start : start + size]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(wander, range(16)))


def test_reads_that_pass_the_kernels_cache_may_lie_anywhere(original):
    run("mount", "z", "shown")
    file = os.open(f"shown/{MODEL}", os.O_RDONLY | os.O_DIRECT)
    parts = [os.pread(file, 300_001, start) for start in range(0, len(original) + 300_001, 300_001)]
    os.close(file)
    assert b"".join(parts) == original


def test_the_kernel_keeps_pages_between_opens(original, serve):
    server = serve("z")

    def bytes_read():
        return int(Path(f"/proc/{server.pid}/io").read_text().split()[1])

    Path("shown", MODEL).read_bytes()
    before = bytes_read()
    assert before > len(original) / 2
    assert Path("shown", MODEL).read_bytes() == original
    assert bytes_read() - before < len(original) / 10


def test_damage_fails_only_its_own_bytes_and_names_the_tensor(original, serve):
    with open(f"z/{MODEL}.hansa", "r+b") as file:
        file.seek(os.path.getsize(file.name) // 2)
        file.write(b"damage")
    serve("z")
    assert fails_to_read(f"shown/{MODEL}")
    failed = []
    with open(f"shown/{MODEL}", "rb") as file:
        for start in range(0, len(original), 4096):
            try:
                assert os.pread(file.fileno(), 4096, start) == original[start : start + 4096]
            except OSError:
                failed.append(start)
    assert 64 <= len(failed) <= 65
    [line] = Path("log").read_text().splitlines()
    assert f"{MODEL}.hansa: tensor 'second': " in line


def test_a_server_in_the_background_logs_to_a_file(original):
    with open(f"z/{MODEL}.hansa", "r+b") as file, open("log", "w") as log:
        file.seek(100_000)
        file.write(b"damage")
        file.flush()
        subprocess.run([HANSA, "mount", "z", "shown", "-q"], stderr=log, check=True)
    assert fails_to_read(f"shown/{MODEL}")
    assert "tensor 'first'" in Path("log").read_text()


@pytest.mark.parametrize("name", [f"{MODEL}.hansa", "config.json"])
@pytest.mark.parametrize("change", ["rewritten", "disguised", "replaced", "deleted", "cut"])
def test_a_source_that_changes_is_an_error(original, serve, name, change):
    serve("z")
    path = Path("z", name)
    before = path.stat()
    if change in ("replaced", "deleted"):
        path.rename("aside")
    if change == "cut":
        os.truncate(path, 1)
    elif change != "deleted":
        path.write_bytes(b"x" * before.st_size)
    if change == "disguised":
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fails_to_read(f"shown/{name.removesuffix('.hansa')}")
    assert name in Path("log").read_text()


@pytest.mark.parametrize("name", [f"{MODEL}.hansa", "config.json"])
def test_an_open_file_fails_once_its_source_is_written_to(original, serve, name):
    serve("z")
    with open(f"shown/{name.removesuffix('.hansa')}", "rb") as file:
        Path("z", name).write_bytes(b"x" * Path("z", name).stat().st_size)
        with pytest.raises(OSError, match="Input/output"):
            file.read()
    assert "has changed" in Path("log").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unmounts(original, serve, mounted, number):
    server = serve("z", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    place = os.open("shown", os.O_RDONLY)
    server.send_signal(number)
    assert (server.wait(30), mounted()) == (0, [])
    os.close(place)


@pytest.mark.parametrize("name", ["shown", "shown/", "./shown/.", "link"])
def test_unmount_clears_up_after_a_kill(original, serve, mounted, name):
    server = serve("z")
    Path("link").symlink_to("shown")
    server.kill()
    server.wait()
    assert "hansa unmount" in refused("mount", "z", "shown")
    run("unmount", name)
    assert (mounted(), os.listdir("shown")) == ([], [])


def test_the_server_lasts_until_its_last_file_is_closed(original, serve, mounted):
    server = serve("z")
    with open(f"shown/{MODEL}", "rb") as file:
        run("unmount", "shown")
        assert mounted() == []
        assert file.read() == original
    assert server.wait(30) == 0


def test_an_old_server_leaves_a_new_mount_alone(original, serve, mounted):
    server = serve("z")
    with open(f"shown/{MODEL}", "rb"):
        run("unmount", "shown")
        run("mount", "z", "shown")
        server.terminate()
        server.wait(30)
    assert mounted() == ["shown"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mount", "z", "m"], "not empty"),
        (["mount", "z", "z"], "not empty"),
        (["mount", "z", "m/config.json"], "Not a directory"),
        (["mount", "missing", "shown"], "no such file"),
        (["mount", f"m/{MODEL}", "shown"], "not a Hansa archive"),
        (["mount", "/dev/null", "shown"], "a pipe or a device"),
        (["unmount", "m"], "mounted nothing here"),
        (["unmount", "missing"], "No such file"),
    ],
)
def test_a_refusal_names_its_cause(original, mounted, arguments, words):
    assert words in refused(*arguments)
    assert words in json.loads(run(*arguments, "--json", expect=1).stdout)["error"]["message"]
    assert mounted() == []


def test_a_cut_archive_is_refused_at_once(original):
    os.truncate(f"z/{MODEL}.hansa", 100_000)
    assert f"{MODEL}.hansa" in refused("mount", "z", "shown")


def test_unmount_leaves_other_file_systems_alone(here):
    if os.geteuid():
        pytest.skip("only root can mount another file system")
    Path("other").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "other"], check=True)
    try:
        assert "mounted nothing here" in refused("unmount", "other")
    finally:
        subprocess.run(["umount", "other"], check=True)


def test_only_the_user_who_mounted_can_read(original, here):
    if os.geteuid():
        pytest.skip("only root can be another user")
    here.chmod(0o755)
    run("mount", "z", "shown")
    outcomes = [
        subprocess.run(["cat", f"{folder}/config.json"], user=65534, group=65534, capture_output=True)
        for folder in ("z", "shown")
    ]
    assert [each.stdout for each in outcomes] == [b"{}", b""]
    assert b"Permission denied" in outcomes[1].stderr


def test_without_libfuse_it_says_what_to_install(original, here):
    for name in "libfuse3.so.3", "libfuse3.so.4":
        Path(name).touch()
    assert "the package fuse3" in refused("mount", "z", "shown", env={"LD_LIBRARY_PATH": str(here)})
    assert b"fuse" not in subprocess.check_output(["ldd", HANSA])


def test_memory_does_not_grow_with_the_model(here, serve):
    block = weights(1 << 21).tobytes()
    with subprocess.Popen([HANSA, "compress", "-q", "-", "-o", "big.hansa"], stdin=subprocess.PIPE) as writer:
        for _ in range(80):
            writer.stdin.write(block)
    server = serve("big.hansa", "--threads=64")

    def read_part(part):
        with open("shown/big", "rb") as file:
            file.seek(part * 8 * len(block))
            return all(file.read(len(block)) == block for _ in range(8))

    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(read_part, range(10)))
    peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert int(peak) < 128 << 10


def test_python_mounts_for_a_block(original, mounted):
    with hansa.mount("z") as folder:
        assert snapshot(folder) == snapshot(Path("m"))
        mapped = np.memmap(folder / "sub/table.npy", mode="r")
        unread = np.memmap(folder / MODEL, mode="r")
    assert not folder.exists()
    assert (mapped.tobytes(), unread.tobytes()) == (Path("m/sub/table.npy").read_bytes(), original)

    with pytest.raises(KeyError), hansa.mount(Path("z"), "-") as folder:
        assert (folder, mounted()) == (Path.cwd() / "-", ["-"])
        raise KeyError
    assert mounted() == []
    with hansa.mount("z", "shown"):
        run("unmount", "shown")


def test_python_gets_its_own_errors_and_warnings(original):
    save_file({name: stepped(each, 0.1) for name, each in tensors().items()}, "new.safetensors")
    delta = hansa.compress_path("new.safetensors", base="z")
    for kind, arguments in (
        (hansa.MissingFileError, ["missing"]),
        (hansa.WrongBaseError, [delta]),
        (hansa.DataError, ["new.safetensors"]),
        (hansa.FileError, ["z", "m"]),
        (hansa.ArgumentError, [""]),
    ):
        with pytest.raises(kind), hansa.mount(*arguments):
            pass
    with hansa.mount(delta, base="z") as folder:
        assert (folder / "new.safetensors").read_bytes() == Path("new.safetensors").read_bytes()
    Path("z/config.json").write_text("edited")
    with pytest.warns(UserWarning, match="config.json") as caught, hansa.mount("z") as folder:
        assert (folder / "config.json").read_text() == "edited"
    assert caught[0].filename == __file__


def test_a_mount_ends_with_its_python_and_not_with_a_child(original, mounted, soon):
    program = """
import hansa, os, sys
with hansa.mount("z", "shown") as folder:
    if not os.fork():
        sys.exit()
    os.wait()
    print((folder / "config.json").read_text(), flush=True)
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).stdout == b"{}\n"
    soon(lambda: not mounted())
