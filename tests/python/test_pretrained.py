import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hansa
from helpers import run, snapshot
from tiny_models import SIZES, damage, llama, save_bert, torch, transformers

Auto = transformers.AutoModelForCausalLM


def save(config, **options):
    torch.manual_seed(0)
    model = Auto.from_config(config).bfloat16()
    model.generation_config.max_new_tokens = 7
    model.save_pretrained("plain", **options)
    return model


def compress():
    run("compress", "plain", "-o", "small")


def assert_same_model(ours, theirs):
    tokens = torch.arange(20)[None]
    assert (type(ours), ours.dtype, ours.training) == (type(theirs), theirs.dtype, False)
    assert torch.equal(ours(tokens)[0], theirs(tokens)[0])


@pytest.mark.parametrize("shard_size", ["1GB", "60KB"])
@pytest.mark.parametrize("family", ["llama", "mixtral"])
def test_the_logits_are_the_originals(here, family, shard_size):
    save(
        transformers.AutoConfig.for_model(family, tie_word_embeddings=family == "llama", **SIZES),
        max_shard_size=shard_size,
    )
    compress()
    files, names = snapshot(here), dict(vars(transformers.modeling_utils))
    ours = hansa.from_pretrained(Auto, Path("small"))
    assert (snapshot(here), vars(transformers.modeling_utils)) == (files, names)
    assert_same_model(ours, Auto.from_pretrained("plain"))
    assert (ours.generation_config.max_new_tokens, ours.name_or_path) == (7, "small")
    assert (ours.lm_head.weight is ours.model.embed_tokens.weight) == (family == "llama")


@pytest.mark.parametrize(
    ("model_class", "options"),
    [
        (Auto, {"dtype": torch.float32, "attn_implementation": "eager"}),
        (Auto, {"num_hidden_layers": 1}),
        (transformers.AutoModel, {}),
        (transformers.LlamaForCausalLM, {"dtype": "auto"}),
    ],
)
def test_options_mean_what_they_do_for_transformers(here, model_class, options):
    save(transformers.LlamaConfig(**SIZES), variant="v")
    config = json.loads(Path("plain/config.json").read_text())
    del config["dtype"]
    Path("plain/config.json").write_text(json.dumps(config))
    compress()
    ours, info = hansa.from_pretrained(
        model_class, here, subfolder="small", variant="v", output_loading_info=True, **options
    )
    assert not info["missing_keys"]
    assert_same_model(ours, model_class.from_pretrained("plain", variant="v", **options))


def test_pickled_weights(here):
    torch.save(save(transformers.LlamaConfig(**SIZES)).state_dict(), "plain/pytorch_model.bin")
    Path("plain/model.safetensors").unlink()
    compress()
    assert_same_model(hansa.from_pretrained(Auto, "small"), Auto.from_pretrained("plain"))
    damage(Path("small/pytorch_model.bin.hansa"))
    with pytest.raises(hansa.DataError, match=r"pytorch_model.*damaged"):
        hansa.from_pretrained(Auto, "small")


@pytest.mark.parametrize("shard_size", ["1GB", "60KB"])
def test_other_weights_saved_into_the_folder_are_refused(here, shard_size):
    save(transformers.LlamaConfig(**SIZES))
    compress()
    tuned = hansa.from_pretrained(Auto, "small")
    tuned.save_pretrained("small", max_shard_size=shard_size)
    assert_same_model(hansa.from_pretrained(Auto, "small"), tuned)
    tuned.lm_head.weight.data += 1
    tuned.save_pretrained("small", max_shard_size=shard_size)
    with pytest.raises(hansa.DataError, match=r"both plain and compressed.*'model.safetensors.hansa'"):
        hansa.from_pretrained(Auto, "small")


def test_a_model_saved_over_a_compressed_one_in_other_shards_is_refused(here):
    model = save(transformers.LlamaConfig(**SIZES), max_shard_size="60KB")
    compress()
    model.save_pretrained("small", max_shard_size="150KB")
    with pytest.warns(UserWarning, match="index.json"):
        assert_same_model(hansa.from_pretrained(Auto, "small"), Auto.from_pretrained("plain"))
    model.lm_head.weight.data += 1
    model.save_pretrained("small", max_shard_size="150KB")
    with pytest.raises(hansa.DataError, match=r"both plain and compressed.*safetensors\.hansa"):
        hansa.from_pretrained(Auto, "small")


def test_weights_in_two_formats_load_only_if_they_were_compressed_together(here):
    model = save(transformers.LlamaConfig(**SIZES))
    torch.save(model.state_dict(), "plain/pytorch_model.bin")
    compress()
    hansa.decompress_path("small/pytorch_model.bin.hansa", remove=True)
    assert_same_model(hansa.from_pretrained(Auto, "small"), Auto.from_pretrained("plain"))
    Path("small/.hansa-manifest").unlink()
    with pytest.raises(hansa.DataError, match=r"'model.safetensors.hansa' and 'pytorch_model.bin'"):
        hansa.from_pretrained(Auto, "small")
    hansa.from_pretrained(Auto, "small", use_safetensors=True)
    hansa.compress_path("small/pytorch_model.bin", remove=True)
    hansa.decompress_path("small/model.safetensors.hansa", remove=True)
    with pytest.raises(hansa.DataError, match=r"'model.safetensors' and 'pytorch_model.bin.hansa'"):
        hansa.from_pretrained(Auto, "small")


def test_an_edited_config_is_said_and_swapped_shards_are_refused(here):
    save(transformers.LlamaConfig(**SIZES), max_shard_size="60KB")
    compress()
    config = Path("small/config.json")
    config.write_text(config.read_text() + "\n")
    with pytest.warns(UserWarning, match=r"config\.json.*manifest"):
        assert_same_model(hansa.from_pretrained(Auto, "small"), Auto.from_pretrained("plain"))
    config.write_text(config.read_text()[:-1])
    first, second = sorted(Path("small").glob("*.hansa"))[:2]
    first.write_bytes(second.read_bytes())
    with pytest.raises(hansa.DataError, match=f"{first.name}.*manifest"):
        hansa.from_pretrained(Auto, "small")
    first.unlink()
    first.with_suffix("").write_bytes(Path("plain", second.stem).read_bytes())
    with pytest.raises(hansa.DataError, match=f"manifest lists: the manifest has '{first.name}'"):
        hansa.from_pretrained(Auto, "small")


def test_the_config_can_name_the_weights(here):
    model = save(transformers.LlamaConfig(**SIZES))
    hansa.save_file({name: 2 * value for name, value in model.state_dict().items()}, "plain/ema.safetensors")
    config = json.loads(Path("plain/config.json").read_text()) | {"transformers_weights": "ema.safetensors"}
    Path("plain/config.json").write_text(json.dumps(config))
    compress()
    assert_same_model(hansa.from_pretrained(Auto, "small"), Auto.from_pretrained("plain"))


def test_what_is_missing_or_damaged_is_named(here):
    save(transformers.LlamaConfig(**SIZES), max_shard_size="60KB")
    compress()
    shard = sorted(Path("small").glob("*.hansa"))[1]
    damage(shard)
    with pytest.raises(hansa.DataError, match=shard.name):
        hansa.from_pretrained(Auto, "small")
    shard.unlink()
    with pytest.raises(hansa.MissingFileError, match=shard.name):
        hansa.from_pretrained(Auto, "small")

    index = Path("small/model.safetensors.index.json")
    index.write_text(index.read_text().replace(shard.stem, "../plain/" + shard.stem))
    with pytest.raises(hansa.DataError, match="must lie beside"):
        hansa.from_pretrained(Auto, "small")
    index.unlink()
    with pytest.raises(hansa.MissingFileError, match=r"none of 'model\.safetensors\.hansa"):
        hansa.from_pretrained(Auto, "small")


def test_a_delta_loads_with_its_base(here):
    model = save(transformers.LlamaConfig(**SIZES))
    model.lm_head.weight.data[3] = 1
    model.save_pretrained("tuned", max_shard_size="100KB")
    run("compress", "tuned", "--base", "plain", "-o", "small")
    assert_same_model(hansa.from_pretrained(Auto, "small", base="plain"), Auto.from_pretrained("tuned"))
    with pytest.raises(hansa.WrongBaseError, match="needs the base 'plain'"):
        hansa.from_pretrained(Auto, "small")


def test_a_config_cannot_name_a_pickle(here):
    torch.save(save(transformers.LlamaConfig(**SIZES)).state_dict(), "plain/other.bin")
    config = json.loads(Path("plain/config.json").read_text()) | {"transformers_weights": "other.bin"}
    Path("plain/config.json").write_text(json.dumps(config))
    compress()
    with pytest.raises(ValueError, match="neither a safetensors file"):
        hansa.from_pretrained(Auto, "small")


def test_torchao_tensors_are_put_together(here):
    quantization = pytest.importorskip("torchao.quantization")
    save(transformers.LlamaConfig(**SIZES))
    settings = transformers.TorchAoConfig(quantization.Int8WeightOnlyConfig(version=2))
    Auto.from_pretrained("plain", quantization_config=settings).save_pretrained("int8")
    run("compress", "int8", "-o", "small")
    assert_same_model(hansa.from_pretrained(Auto, "small"), Auto.from_pretrained("int8"))


def test_a_pipeline(hub):
    save_bert("plain", transformers.BertForSequenceClassification)
    compress()
    task, text = "text-classification", "a small model"
    expected = transformers.pipeline(task, "plain")(text)
    assert hansa.from_pretrained(transformers.pipeline, task, Path("small"))(text) == expected
    assert hansa.from_pretrained(transformers.pipeline, task, model="small")(text) == expected
    assert hansa.from_pretrained(transformers.pipeline, "small", task=task)(text) == expected
    # It catches errors, to try other classes.
    damage("small/model.safetensors.hansa")
    with pytest.raises(hansa.DataError, match=r"model\.safetensors\.hansa"):
        hansa.from_pretrained(transformers.pipeline, task, "small")


def test_a_fault_ends_the_call_even_if_the_loader_goes_on(here):
    class Forgiving:
        @staticmethod
        def from_pretrained(folder):
            try:
                return Auto.from_pretrained(folder)
            except ValueError:
                return llama()

    save(transformers.LlamaConfig(**SIZES))
    compress()
    assert_same_model(hansa.from_pretrained(Forgiving, "small"), Auto.from_pretrained("plain"))
    damage("small/model.safetensors.hansa")
    with pytest.raises(hansa.DataError, match="damaged"):
        hansa.from_pretrained(Forgiving, "small")


def test_other_threads_get_the_librarys_own_behaviour_and_nothing_stays(here, monkeypatch):
    class Meanwhile:
        @staticmethod
        def from_pretrained(folder):
            Path("latecomer.py").write_text("from transformers.modeling_utils import load_state_dict")
            monkeypatch.syspath_prepend(here)
            assert __import__("latecomer").load_state_dict is not before["load_state_dict"]
            with ThreadPoolExecutor() as pool:
                assert_same_model(pool.submit(Auto.from_pretrained, "plain").result(), expected)
                pool.submit(Auto.from_pretrained, folder).result()

    save(transformers.LlamaConfig(**SIZES))
    compress()
    expected, before = Auto.from_pretrained("plain"), dict(vars(transformers.modeling_utils))
    with pytest.raises(OSError, match=r"no file named model\.safetensors"):
        hansa.from_pretrained(Meanwhile, "small")
    assert vars(transformers.modeling_utils) == before
    assert sys.modules.pop("latecomer").load_state_dict is before["load_state_dict"]


def test_a_version_that_does_not_fit_is_refused(here, monkeypatch):
    modeling = transformers.modeling_utils
    monkeypatch.setattr(modeling, "cached_file", lambda repository, filename: None)
    with pytest.raises(
        hansa.UnsupportedError, match=r"transformers 5.*cached_file takes no 'path_or_repo_id'"
    ):
        hansa.from_pretrained(Auto, ".")
    monkeypatch.delattr(modeling, "load_state_dict")
    with pytest.raises(
        hansa.UnsupportedError, match=r"no transformers\.modeling_utils\.load_state_dict; install"
    ):
        hansa.from_pretrained(Auto, ".")


@pytest.mark.parametrize("name", [Path("missing"), "./missing", "a/b/c", "model.safetensors"])
def test_what_is_no_folder_and_no_hub_id(hub, model, name):
    with pytest.raises(
        hansa.MissingFileError, match=r"is not a folder; give the folder that holds the model$"
    ):
        hansa.from_pretrained(Auto, name)
    assert not hub.requests
