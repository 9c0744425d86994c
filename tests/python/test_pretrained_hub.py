import shutil
from pathlib import Path

import pytest

import hansa
from helpers import run
from tiny_models import assert_same_weights, llama, torch, transformers

Auto = transformers.AutoModelForCausalLM
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def publish(hub, model, revision="main", token=None, **options):
    model.save_pretrained(revision, **options)
    hub.push("me/model", hansa.compress_path(revision), revision, token)


def test_only_the_weights_that_load_are_downloaded_and_only_once(hub, monkeypatch):
    model = llama()
    model.save_pretrained("plain", max_shard_size="300KB")
    llama(1).half().save_pretrained("half", variant="fp16")
    shutil.copy("half/model.fp16.safetensors", "plain")
    torch.save(model.state_dict(), "plain/pytorch_model.bin")
    hub.push("me/model", hansa.compress_path("plain"))
    ours = hansa.from_pretrained(Auto, "me/model")
    assert_same_weights(ours, model)
    assert ours.name_or_path == "me/model"
    shards = hub.take_downloaded_weights()
    assert shards == [f"model-0000{number}-of-00002.safetensors.hansa" for number in (1, 2)]

    hansa.from_pretrained(Auto, "me/model")
    assert not hub.downloads
    hansa.from_pretrained(Auto, "me/model", force_download=True)
    assert hub.take_downloaded_weights() == shards
    half = hansa.from_pretrained(Auto, "me/model", variant="fp16", dtype="float16")
    assert_same_weights(half, llama(1).half())
    assert hub.take_downloaded_weights() == ["model.fp16.safetensors.hansa"]

    hub.requests.clear()
    assert_same_weights(hansa.from_pretrained(Auto, "me/model", local_files_only=True), model)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert_same_weights(hansa.from_pretrained(Auto, "me/model"), model)
    with pytest.raises(hansa.MissingFileError, match=r"pytorch_model\.bin\.hansa"):
        hansa.from_pretrained(Auto, "me/model", use_safetensors=False)
    assert not hub.requests


def test_revision_token_and_cache(hub):
    publish(hub, llama(0))
    publish(hub, llama(1), "v2", token="secret")
    for name in "me/model", "typo":
        with pytest.raises(hansa.MissingFileError, match=f"'{name}' is not a folder, nor a repository"):
            hansa.from_pretrained(Auto, name, token=False, cache_dir="cache")
    for seed, revision in enumerate([None, "v2"]):
        ours = hansa.from_pretrained(
            Auto, "me/model", revision=revision, token="secret", cache_dir=Path("cache")
        )
        assert_same_weights(ours, llama(seed))
    assert len(list(Path("cache").rglob("*.hansa"))) == 2
    assert not list(Path("default-cache").rglob("*.hansa"))
    ours = hansa.from_pretrained(Auto, "me/model", revision="v2", cache_dir="cache", local_files_only=True)
    assert_same_weights(ours, llama(1))


def test_a_shared_archive_brings_those_that_it_needs(hub):
    model = llama()
    model.save_pretrained("plain/models/a")
    model.lm_head.weight.data[3] = 1
    model.save_pretrained("plain/models/b [tuned]")
    llama(1).save_pretrained("plain/models/c")
    hansa.compress_path("plain/models", "repository/models", share=True)
    hub.push("me/model", "repository")
    assert_same_weights(hansa.from_pretrained(Auto, "me/model", subfolder="models/b [tuned]"), model)
    assert hub.take_downloaded_weights() == [
        f"models/{name}/model.safetensors.hansa" for name in ("a", "b [tuned]")
    ]


def test_a_head_in_a_file_of_its_own(hub, monkeypatch):
    monkeypatch.setattr(transformers.LlamaConfig, "extra_files", ("head.safetensors", "unused.safetensors"))
    model = llama()
    state = model.state_dict()
    head = {"lm_head.weight": state.pop("lm_head.weight")}
    model.save_pretrained("partly", state_dict=state)
    hansa.save_file(head, "partly/head.safetensors.hansa")
    hub.push("me/model", "partly")
    for name in "partly", "me/model":
        assert_same_weights(hansa.from_pretrained(Auto, name), model)


def test_a_delta(hub):
    model = llama()
    model.save_pretrained("base")
    model.lm_head.weight.data[3] = 1
    model.save_pretrained("tuned")
    hub.push("me/model", hansa.compress_path("tuned", base="base"))
    assert_same_weights(hansa.from_pretrained(Auto, "me/model", base="base"), model)
    with pytest.raises(hansa.WrongBaseError):
        hansa.from_pretrained(Auto, "me/model")


@pytest.mark.parametrize("shard_size", ["1GB", "300KB"])
def test_other_weights_pushed_over_an_archive_are_refused(hub, shard_size):
    publish(hub, llama(0))
    llama(1).save_pretrained("main.hansa", max_shard_size=shard_size)
    hub.push("me/model", "main.hansa")
    with pytest.raises(hansa.DataError, match="both plain and compressed"):
        hansa.from_pretrained(Auto, "me/model")


def test_a_shard_that_is_swapped_missing_or_withheld(hub):
    publish(hub, llama(), max_shard_size="300KB")
    first, second = sorted(Path("main.hansa").glob("*.hansa"))
    hub.forbidden.add(second.name)
    with pytest.raises(OSError, match=r"403|locate the file"):
        hansa.from_pretrained(Auto, "me/model")
    hub.forbidden.clear()
    shutil.copy(first, second)
    hub.push("me/model", "main.hansa")
    with pytest.raises(hansa.DataError, match=f"{second.name}.*manifest"):
        hansa.from_pretrained(Auto, "me/model")
    second.unlink()
    hub.push("me/model", "main.hansa")
    with pytest.raises(hansa.MissingFileError, match=second.name):
        hansa.from_pretrained(Auto, "me/model")


def test_a_plain_repository_and_its_cache_once_compressed(hub):
    llama().save_pretrained("plain", max_shard_size="300KB")
    hub.push("me/model", "plain")
    assert_same_weights(hansa.from_pretrained(Auto, "me/model", cache_dir="cache"), llama())
    assert len(hub.take_downloaded_weights()) == 2
    small = Path("small")
    run("compress", "cache", "--share", "-o", small)
    assert not list(small.rglob("*.safetensors"))
    for is_local in True, False:
        ours = hansa.from_pretrained(Auto, "me/model", cache_dir=small, local_files_only=is_local)
        assert_same_weights(ours, llama())
    assert not hub.downloads
