"""`compress --share`: a folder's archives refer to each other."""

import json
import multiprocessing
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import hansa
import hansa.numpy
from helpers import info, refused, run, snapshot, stepped, weights

LENDER, BORROWER = "z/a.safetensors.hansa", "z/sub/b.safetensors.hansa"


def layers(seed=0, dtype=ml_dtypes.bfloat16):
    shapes = [(700, 300), (256, 256), (3000,)]
    return {f"layer.{i}": weights(shape, dtype, seed * 10 + i) for i, shape in enumerate(shapes)}


def each(tensors, change=lambda values: values, prefix=""):
    return {prefix + name: np.ascontiguousarray(change(values)) for name, values in tensors.items()}


def tuned(values, seed=1):
    noise = weights(values.shape, np.float32, 1000 + seed) / 40
    return (values.astype(np.float32) + noise).astype(values.dtype)


def write(files, folder="m"):
    for name, tensors in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors, Path(folder, f"{name}.safetensors"))


def size(path):
    return os.path.getsize(path)


def assert_loads(path, tensors, **options):
    loaded = hansa.numpy.load_file(path, **options)
    assert {name: values.tobytes() for name, values in loaded.items()} == {
        name: values.tobytes() for name, values in tensors.items()
    }


def assert_restores(folder, original, *options):
    run("verify", folder, *options)
    run("decompress", folder, "-o", "back", *options)
    assert snapshot(Path("back")) == original
    shutil.rmtree("back")


def share(files):
    """`--rm` reads every archive back before the input goes."""
    write(files)
    original = snapshot(Path("m"))
    run("compress", "m", "-o", "z", "--share", "--rm")
    assert_restores("z", original)
    for name, tensors in files.items():
        assert_loads(f"z/{name}.safetensors.hansa", tensors)
    return original


@pytest.fixture
def pair(here):
    return share({"a": layers(), "sub/b": each(layers(), prefix="model.")})


@pytest.mark.parametrize(
    "change",
    [
        lambda values: values,
        lambda values: values.reshape(-1),
        lambda values: values.T,
        lambda values: values.astype(np.float32),
        lambda values: values.T.astype(np.float64),
    ],
    ids=["same", "reshaped", "transposed", "widened", "both"],
)
def test_a_tensor_is_stored_once(here, change):
    # The copy's name comes first, so only its width can say that it must wait for the other.
    share({"copy": each(layers(), change, "other."), "model": layers()})
    sizes = sorted(map(size, Path("z").glob("*.hansa")))
    assert sizes[0] < 2000
    assert sizes[1] < 0.68 * sum(values.nbytes for values in layers().values())


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("shape", [(3, 70001), (70001, 3), (511, 513)])
def test_any_matrix_is_found_transposed(here, dtype, shape):
    values = (weights(shape, np.float32) * 1000).astype(dtype)
    share({"a": {"w": values}, "b": each({"t": values}, np.transpose)})
    assert size("z/b.safetensors.hansa") < 1000
    with hansa.safe_open("z/b.safetensors.hansa", "np") as file:
        assert (file.get_slice("t")[1:3, 1::2] == values.T[1:3, 1::2]).all()


def test_a_matrix_larger_than_a_band_is_transposed(here):
    values = np.random.default_rng(0).integers(0, 1 << 16, (4099, 8209), np.uint16)
    write({"a": {"w": values}, "b": each({"t": values}, np.transpose)})
    run("compress", "m", "-o", "z", "--share")
    assert size("z/b.safetensors.hansa") < 20_000
    assert (hansa.numpy.load_file("z/b.safetensors.hansa")["t"] == values.T).all()


def test_a_file_holds_its_own_transpose_once_under_any_name(here):
    tensors = {"embedding": layers()["layer.0"], "head": layers()["layer.0"].T.copy()}
    share({"a": tensors})
    assert size(LENDER) < 0.68 * tensors["head"].nbytes
    assert "needs" not in info(LENDER)
    shutil.copy(LENDER, "renamed.hansa")
    assert_loads("renamed.hansa", tensors)


@pytest.mark.parametrize("prefix", ["", "bert."])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32])
def test_a_fine_tune_is_as_small_as_with_a_base(here, prefix, dtype):
    base = layers(dtype=dtype)
    write({"a": base, "b": each(base, tuned)}, "plain")
    run("compress", "plain/b.safetensors", "--base", "plain/a.safetensors", "-o", "delta")
    share({"a": base, "b": each(base, tuned, prefix)})
    assert size("z/b.safetensors.hansa") < 1.01 * size("delta") < 0.9 * size(LENDER)


def test_a_fine_tune_that_is_there_twice_is_stored_once(here):
    def outside_the_sample(values):
        changed = values.copy()
        changed.reshape(-1)[: values.size // 3] = tuned(values).reshape(-1)[: values.size // 3]
        return changed

    files = {"a": layers(), "b": each(layers(), outside_the_sample), "d": each(layers(), tuned)}
    share(files | {"c": files["b"], "e": each(files["d"], np.transpose), "f": each(files["d"], np.transpose)})
    sizes = {name: size(f"z/{name}.safetensors.hansa") for name in "bcdef"}
    assert min(sizes["b"], sizes["d"]) > 30_000
    assert max(sizes["c"], sizes["e"], sizes["f"]) < 2000


def test_models_that_are_unrelated_need_nothing_of_each_other(here):
    share({name: layers(seed) for seed, name in enumerate("abcdef")})
    assert not any("needs" in file for file in info("z")["files"])


def test_the_archives_are_the_same_for_any_number_of_threads(here):
    write({"a": layers(), "b": each(layers(), np.transpose), "c": each(layers(), lambda v: stepped(v, 0.02))})
    for threads in (1, 5):
        run("compress", "m", "-o", f"z{threads}", "--share", "--best", "-T", threads)
    assert snapshot(Path("z1")) == snapshot(Path("z5"))


def test_the_summary_says_when_sharing_would_save_much(here):
    write({"a": layers(), "b": each(layers(), np.transpose)})
    assert "--share would save about" in run("compress", "m", "-o", "z").stderr
    shutil.copy("z/b.safetensors.hansa", "alone.hansa")
    run("verify", "alone.hansa")
    assert "--share" not in run("compress", "m", "-o", "shared", "--share").stderr
    write({"b": layers(1)})
    assert "--share" not in run("compress", "m", "-o", "unrelated").stderr
    assert "compressed on its own" in run("compress", "m/a.safetensors", "--share").stderr


def test_python_shares_too(here):
    write({"a": layers(), "b": layers()})
    assert size(hansa.compress_path("m", share=True) / "b.safetensors.hansa") < 2000
    with hansa.open("m.hansa/b.safetensors.hansa") as file:
        assert file.read() == Path("m/b.safetensors").read_bytes()


# ---- Following references ----


def test_one_archive_is_read_where_it_lies(pair):
    assert info(BORROWER)["needs"] == ["a.safetensors.hansa"]
    assert b"needs 'a.safetensors.hansa'" in run("info", BORROWER).stdout
    run("info", BORROWER, "--histogram")
    assert run("decompress", BORROWER, "-o", "-").stdout == pair["sub/b.safetensors"]
    run("verify", "b.safetensors.hansa", cwd="z/sub")
    run("decompress", "z/sub", "-o", "part")
    assert Path("part/b.safetensors").read_bytes() == pair["sub/b.safetensors"]
    run("cast", BORROWER, "--to", "float32", "-o", "wide.safetensors")
    os.rename("z/sub", "z/renamed")
    run("verify", "z/renamed/b.safetensors.hansa")


def test_an_archive_that_is_taken_out_says_which_file_it_needs(pair):
    shutil.copy(BORROWER, "b.hansa")
    assert len(info("b.hansa")["tensors"]) == 3
    for message in (
        refused("verify", "b.hansa"),
        refused("decompress", "b.hansa"),
        refused("decompress", "-", input=Path(BORROWER).read_bytes()),
    ):
        assert "needs the file 'a.safetensors.hansa'" in message
        assert "--base" not in message
    with pytest.raises(hansa.Error, match=r"needs the file 'a\.safetensors\.hansa'"):
        hansa.safe_open("b.hansa", "np")
    assert not Path("b").exists()


def test_references_are_followed_within_the_folder_only(pair):
    shutil.copytree("z/sub", "taken")
    shutil.copy(LENDER, "a.safetensors.hansa")
    assert "is not in that folder" in refused("decompress", "taken", "-o", "out")
    os.unlink("z/.hansa-manifest")
    assert "lost its .hansa-manifest" in refused("verify", BORROWER)
    assert_restores("z", pair)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: os.unlink(LENDER), "which is missing"),
        (lambda: os.truncate(LENDER, 5000), "cut short"),
        (lambda: Path(LENDER).write_bytes(b"text"), "not a Hansa archive"),
        (lambda: shutil.copy("other.hansa", LENDER), "holds other values"),
        (lambda: shutil.copy("small.hansa", LENDER), "holds other values"),
        (lambda: shutil.copy(BORROWER, LENDER), "a.safetensors.hansa"),
    ],
)
def test_a_lender_that_is_spoilt_is_named(pair, spoil, cause):
    hansa.numpy.save_file(layers(1), "other.hansa")
    hansa.numpy.save_file({"w": weights(10)}, "small.hansa")
    spoil()
    message = refused("verify", BORROWER)
    assert "'a.safetensors.hansa'" in message
    assert cause in message


def test_references_in_a_circle_are_refused(here):
    for first, second in ("ab", "ba"):
        for name in (first, second):
            write({name: layers()}, first)
            run("compress", first, "--share")
    shutil.copy("b.hansa/a.safetensors.hansa", "a.hansa")
    assert "in a circle" in refused("decompress", "a.hansa/b.safetensors.hansa")


def test_a_folder_that_grows_step_by_step_stays_readable(here):
    """Each file has something new, which the next takes, so the files form a chain."""
    for step in range(8):
        write({f"{step}": each(layers(step), prefix="new.") | each(layers(max(step - 1, 0)), np.transpose)})
        run("compress", "m", "--share")
    assert_restores("m.hansa", snapshot(Path("m")))
    assert size("m.hansa/7.safetensors.hansa") < 1.01 * size("m.hansa/0.safetensors.hansa")


def test_a_forked_child_reads_transposes_while_threads_do(here):
    values = weights((1500, 1000))
    share({"a": {"w": values}, "b": each({"t": values}, np.transpose)})
    with hansa.safe_open("z/b.safetensors.hansa", "np") as file, ThreadPoolExecutor(2) as pool:
        reads = [pool.submit(file.get_tensor, "t") for _ in range(60)]
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(
                target=lambda: os._exit(file.get_tensor("t").tobytes() != values.T.tobytes())
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
        assert all(read.result().tobytes() == values.T.tobytes() for read in reads)


def test_a_shared_folder_loads_from_a_hub_cache(pair):
    """There each file is a link to a blob, whose name says nothing."""
    cached = Path("hub/models--a--b/snapshots/1")
    (cached / "sub").mkdir(parents=True)
    Path("hub/models--a--b/blobs").mkdir()
    for number, name in enumerate(["a.safetensors.hansa", "sub/b.safetensors.hansa", ".hansa-manifest"]):
        blob = shutil.copy(f"z/{name}", f"hub/models--a--b/blobs/{number}")
        (cached / name).symlink_to(os.path.relpath(blob, (cached / name).parent))
    assert_loads(cached / "sub/b.safetensors.hansa", each(layers(), prefix="model."))
    assert_restores(cached, pair)


def test_a_shared_folder_serves_as_a_base(pair):
    later = each(layers(), lambda values: stepped(values, 0.02), "model.")
    hansa.numpy.save_file(later, "later.hansa", base="z/sub")
    assert size("later.hansa") < 20_000
    assert_loads("later.hansa", later, base="z")


def test_sharing_goes_with_a_base(here):
    later = each(layers(), tuned)
    write({"a": layers()}, "base")
    write({"a": later, "b": each(later, np.transpose, "other.")})
    original = snapshot(Path("m"))
    assert "warning" not in run("compress", "m", "-o", "z", "--share", "--base", "base", "--rm").stderr
    assert size("z/b.safetensors.hansa") < 2000
    assert_restores("z", original, "--base", "base")
    assert "name it with --base" in refused("verify", "z/b.safetensors.hansa")
    assert_loads("z/b.safetensors.hansa", each(later, np.transpose, "other."), base="base")


# ---- Deleting and replacing ----


@pytest.mark.parametrize(
    "arguments",
    [
        ["decompress", LENDER, "--rm"],
        ["decompress", LENDER, "--rm", "-o", "elsewhere"],
        ["compress", LENDER, "--rm", "-o", "twice"],
        ["compress", "new/a.safetensors", "-o", LENDER, "-f"],
        ["compress", "new", "-o", "z", "-f"],
        ["compress", "new", "-o", "z", "-f", "--share"],
        ["cast", "new/a.safetensors", "--to", "float32", "-o", LENDER, "-f"],
    ],
    ids=" ".join,
)
def test_an_archive_that_another_needs_is_never_removed(pair, arguments):
    write({"a": layers(1)}, "new")
    before = snapshot(Path())
    assert "b.safetensors.hansa', needs this one" in refused(*arguments)
    assert snapshot(Path()) == before


def test_saving_does_not_replace_it_either(pair):
    with pytest.raises(hansa.Error, match="needs this one"):
        hansa.numpy.save_file(layers(1), LENDER)
    assert_restores("z", pair)


def test_a_part_of_a_folder_is_not_taken_from_the_rest(here):
    original = share({"a/w": layers(), "b/w": layers()})
    assert "needs this one" in refused("decompress", "z/a", "-o", "out", "--rm")
    assert "would be copied without" in refused("compress", "z/b", "-o", "out", "--rm")
    assert_restores("z", original)


def test_a_lender_is_kept_in_a_folder_that_has_lost_its_manifest(here):
    original = share({"a/w": layers(), "b/w": layers()})
    os.unlink("z/.hansa-manifest")
    write({"w": layers(1)}, "new")
    assert "needs this one" in refused("compress", "new/w.safetensors", "-o", "z/a/w.safetensors.hansa", "-f")
    assert_restores("z", original)


def test_a_lender_that_was_lost_and_made_anew_is_kept(pair):
    os.unlink(LENDER)
    write({"a": layers(), "other": layers(1)}, "new")
    run("compress", "new/a.safetensors", "-o", LENDER)
    assert "needs this one" in refused("compress", "new/other.safetensors", "-o", LENDER, "-f")
    assert "needs this one" in refused("decompress", LENDER, "--rm")
    assert_restores("z", pair)
    run("decompress", BORROWER, "--rm")
    run("decompress", LENDER, "--rm")


def test_archives_go_in_the_right_order_or_together(pair):
    shutil.copytree("z", "whole")
    run("decompress", BORROWER, "--rm")
    run("decompress", LENDER, "--rm")
    run("decompress", "whole", "-o", "back", "--rm")
    assert snapshot(Path("back")) == pair
    assert not Path("whole").exists()


@pytest.mark.parametrize("options", [[], ["--share"]])
def test_the_whole_folder_can_be_replaced(pair, options):
    write({"a": layers(1), "sub/b": each(layers(), prefix="model."), "c": layers(1)})
    run("compress", "m", "-o", "z", "-f", *options)
    assert_restores("z", snapshot(Path("m")))


@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_comes_later_shares_with_the_archives(pair, in_place):
    if not in_place:
        run("decompress", "z", "-o", "m")
    folder = "z" if in_place else "m"
    write({"new/c": each(layers(), np.transpose)}, folder)
    added = {"new": False, "new/c.safetensors": Path(folder, "new/c.safetensors").read_bytes()}
    run("compress", folder, "-o", "z", "--share", "--rm")
    assert size("z/new/c.safetensors.hansa") < 2000
    assert_restores("z", pair | added)


def test_a_file_shares_with_archives_whose_originals_have_gone(here):
    files = {"1/w": layers(), "2/w": each(layers(), lambda values: stepped(values, 0.02))}
    files["3/w"] = each(files["2/w"], prefix="model.")
    for name, tensors in files.items():
        write({name: tensors})
        run("compress", "m", "--share", "--rm")
    assert size("m.hansa/2/w.safetensors.hansa") < 20_000
    assert size("m.hansa/3/w.safetensors.hansa") < 2000
    write(files)
    assert_restores("m.hansa", snapshot(Path("m")))
    assert "needs this one" in refused("decompress", "m.hansa/2", "--rm", "-o", "out")


def test_a_lender_that_is_made_anew_takes_nothing_from_its_borrowers(here):
    write({"a": layers(), "b": each(layers(), tuned)})
    original = snapshot(Path("m"))
    run("compress", "m", "--share", "--rm")
    os.unlink("m.hansa/a.safetensors.hansa")
    write({"a": layers()})
    run("compress", "m", "--share", "--rm")
    assert_restores("m.hansa", original)


def test_an_archive_that_stands_alone_lends_nothing(here):
    """Nothing would keep it from being removed."""
    write({"a": layers()})
    run("compress", "m", "-o", "z")
    write({"b": layers()})
    run("compress", "m", "-o", "z", "--share")
    assert "needs" not in info("z/b.safetensors.hansa")


# ---- Links ----


def links_in(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) for path in folder.rglob("*") if path.is_symlink()
    }


@pytest.fixture
def cache(here):
    repository = Path("m/models--a--b")
    write({"0": layers()}, repository / "blobs")
    (repository / "blobs/0.safetensors").rename(repository / "blobs/0")
    (repository / "blobs/1").write_text(json.dumps({"layers": 3}))
    for revision in "12":
        (repository / "snapshots" / revision).mkdir(parents=True)
        (repository / "snapshots" / revision / "model.safetensors").symlink_to("../../blobs/0")
        (repository / "snapshots" / revision / "config.json").symlink_to("../../blobs/1")
    Path("m/latest").symlink_to("models--a--b/snapshots/2/model.safetensors")
    return snapshot(Path("m")), links_in(Path("m"))


def test_a_whole_cache_shrinks_and_comes_back_with_its_links(cache):
    original, links = cache
    assert "warning" not in run("compress", "m", "-o", "z", "--share", "--rm").stderr
    assert not Path("m").exists()
    stored = sum(size(path) for path in Path("z").rglob("*") if path.is_file() and not path.is_symlink())
    assert stored < 0.68 * len(original["latest"])
    assert_loads("z/models--a--b/snapshots/1/model.safetensors.hansa", layers())
    run("verify", "z")
    run("compress", "z", "-o", "z")
    run("decompress", "z", "-o", "back", "--rm")
    assert (snapshot(Path("back")), links_in(Path("back"))) == (original, links)
    assert not Path("z").exists()


def test_info_counts_a_file_once_however_many_links_lead_to_it(cache):
    run("compress", "m", "-o", "z", "--share")
    for folder in ("m", "z", "z/models--a--b/snapshots/1"):
        report = info(folder)
        assert (report["size"], len(report["tensors"])) == (len(cache[0]["latest"]), 3)


def test_a_snapshot_of_it_restores_to_files(cache):
    run("compress", "m", "-o", "z", "--share")
    run("decompress", "z/models--a--b/snapshots/1", "-o", "back")
    assert snapshot(Path("back")) == snapshot(Path("m/models--a--b/snapshots/1"))
    assert not links_in(Path("back"))


def test_a_copy_that_turned_links_into_files_restores(cache):
    run("compress", "m", "-o", "z", "--share")
    shutil.copytree("z", "copy")
    run("decompress", "copy", "-o", "back")
    assert snapshot(Path("back")) == cache[0]


def test_a_link_that_names_the_folder_by_its_path_holds_in_the_copy(here):
    write({"a": layers()})
    Path("m/sub").mkdir()
    Path("m/sub/b.safetensors").symlink_to(here / "m/a.safetensors")
    run("compress", "m", "-o", "z", "--share", "--rm")
    run("decompress", "z", "-o", "back")
    assert links_in(Path("back")) == {"sub/b.safetensors": "../a.safetensors"}


def test_a_thousand_files_share_with_few_descriptors(here):
    files = {
        f"{i}": {"own": weights(2000, seed=i), "last": weights(2000, seed=max(i - 1, 0))} for i in range(1000)
    }
    files["all"] = {f"{i}": weights(2000, seed=i) for i in range(1000)}
    write(files)
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))}
    run("compress", "m", "-o", "z", "--share", **limited)
    run("decompress", "z", "-o", "back", **limited)
    assert snapshot(Path("back")) == snapshot(Path("m"))
    assert len(info("z/all.safetensors.hansa")["needs"]) == 1000
    assert size("z/999.safetensors.hansa") < 3500
