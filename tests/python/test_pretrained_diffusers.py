import copy
import json
from pathlib import Path

import pytest

import hansa
from tiny_models import assert_same_weights, damage, tokenizer, torch, transformers

diffusers = pytest.importorskip("diffusers")
Unet = diffusers.UNet2DConditionModel
WIDTHS = {"block_out_channels": (16,), "norm_num_groups": 4}


def unet(seed=0):
    torch.manual_seed(seed)
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    return Unet(8, layers_per_block=1, cross_attention_dim=16, mid_block_type=None, **blocks, **WIDTHS)


def pipeline(seed=0):
    denoiser = unet(seed)
    text = transformers.CLIPTextConfig(
        vocab_size=8, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    words = tokenizer()
    words.model_max_length = 8
    return diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(**WIDTHS),
        transformers.CLIPTextModel(text),
        words,
        denoiser,
        diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        None,
        None,
        requires_safety_checker=False,
    )


def assert_same_pipeline(ours, theirs):
    for name in "unet", "vae", "text_encoder":
        assert_same_weights(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize(
    ("saving", "loading"),
    [
        ({}, {"low_cpu_mem_usage": False}),
        ({"max_shard_size": "60KB", "variant": "ema"}, {"variant": "ema"}),
        ({"safe_serialization": False}, {}),
        ({"safe_serialization": False, "max_shard_size": "60KB"}, {"use_safetensors": False}),
    ],
)
def test_a_model(hub, saving, loading):
    expected = unet()
    expected.save_pretrained("plain/unet", **saving)
    hub.push("me/model", hansa.compress_path("plain", "small"))
    assert_same_weights(hansa.from_pretrained(Unet, "small/unet", **loading), expected)
    for name in "small", "me/model":
        ours = hansa.from_pretrained(diffusers.AutoModel, name, subfolder="unet", **loading)
        assert_same_weights(ours, expected)


def test_shards_of_a_delta_on_worker_threads(here, monkeypatch):
    monkeypatch.setattr("diffusers.models.modeling_utils.HF_ENABLE_PARALLEL_LOADING", True)
    expected = unet()
    expected.save_pretrained("base")
    expected.conv_in.weight.data[0] = 1
    expected.save_pretrained("tuned", max_shard_size="60KB")
    hansa.compress_path("tuned", "small", base="base")
    assert_same_weights(hansa.from_pretrained(Unet, "small", base="base"), expected)
    with pytest.raises(hansa.WrongBaseError):
        hansa.from_pretrained(Unet, "small")


def test_shards_that_are_outdated_or_lack_a_tensor(here):
    unet().save_pretrained("plain", max_shard_size="60KB")
    hansa.compress_path("plain", "small")
    unet(1).save_pretrained("small")
    with pytest.raises(hansa.DataError, match="both plain and compressed"):
        hansa.from_pretrained(Unet, "small")

    index = json.loads(Path("plain/diffusion_pytorch_model.safetensors.index.json").read_text())
    shard = Path("plain", index["weight_map"]["conv_in.bias"])
    hansa.save_file(
        {name: it for name, it in hansa.load_file(shard).items() if name != "conv_in.bias"}, shard
    )
    hansa.compress_path(shard, remove=True)
    with pytest.raises(hansa.DataError, match=r"no shard has the tensor 'conv_in\.bias'"):
        hansa.from_pretrained(Unet, "plain", low_cpu_mem_usage=False)


def test_torchao_tensors_are_put_together(here):
    quantization = pytest.importorskip("torchao.quantization")
    unet().save_pretrained("plain")
    settings = diffusers.TorchAoConfig(quantization.Int8WeightOnlyConfig(version=2))
    Unet.from_pretrained("plain", quantization_config=settings, dtype=torch.float32).save_pretrained("int8")
    ours = hansa.from_pretrained(Unet, hansa.compress_path("int8"), dtype=torch.float32)
    inputs = torch.ones(1, 4, 8, 8), 1, torch.ones(1, 2, 16)
    assert torch.equal(
        ours(*inputs).sample, Unet.from_pretrained("int8", dtype=torch.float32)(*inputs).sample
    )


def test_a_pipeline_makes_the_same_image(hub):
    def image(made):
        return made("a model", num_inference_steps=1, output_type="pt", generator=torch.manual_seed(0)).images

    pipeline().save_pretrained("plain")
    pipeline(1).save_pretrained("plain", variant="ema")
    hansa.compress_path("plain", "small", share=True)
    ours = hansa.from_pretrained(diffusers.DiffusionPipeline, "small")
    assert torch.equal(image(ours), image(diffusers.DiffusionPipeline.from_pretrained("plain")))
    assert_same_pipeline(
        hansa.from_pretrained(diffusers.AutoPipelineForText2Image, "small", variant="ema"), pipeline(1)
    )
    damage("small/vae/diffusion_pytorch_model.safetensors.hansa")
    with pytest.raises(hansa.DataError, match=r"vae.*damaged"):
        hansa.from_pretrained(diffusers.DiffusionPipeline, "small")


def test_a_pipeline_downloads_only_its_variant_of_what_was_not_given(hub):
    expected = pipeline()
    expected.save_pretrained("plain")
    expected.unet = unet(1)
    expected.unet.save_pretrained("plain/unet", variant="ema")
    hub.push("me/pipeline", hansa.compress_path("plain"))
    for is_local in False, True:
        options = {"variant": "ema", "vae": expected.vae, "local_files_only": is_local}
        ours = hansa.from_pretrained(diffusers.AutoPipelineForText2Image, "me/pipeline", **options)
        assert_same_pipeline(ours, expected)
    assert hub.take_downloaded_weights() == [
        "text_encoder/model.safetensors.hansa",
        "unet/diffusion_pytorch_model.ema.safetensors.hansa",
    ]


def test_a_plain_pipeline_and_its_cache_once_compressed(hub):
    expected = pipeline()
    expected.save_pretrained("plain")
    hub.push("me/pipeline", "plain")
    for cache in "cache", "cache.hansa":
        hub.downloads.clear()
        ours = hansa.from_pretrained(diffusers.DiffusionPipeline, "me/pipeline", cache_dir=cache)
        assert_same_pipeline(ours, expected)
        if cache == "cache":
            hansa.compress_path(cache, share=True)
    assert not hub.downloads


def test_a_lora_with_its_settings(here):
    peft = pytest.importorskip("peft")
    settings = peft.LoraConfig(r=2, lora_alpha=7, target_modules=["to_q"], init_lora_weights=False)
    ours, theirs, trained = pipeline(), pipeline(), unet()
    trained.add_adapter(settings)
    layers = peft.get_peft_model_state_dict(trained)
    ours.save_lora_weights("lora", layers, unet_lora_adapter_metadata=settings.to_dict())
    hansa.from_pretrained(ours.load_lora_weights, hansa.compress_path("lora"), adapter_name="style")
    theirs.load_lora_weights("lora", adapter_name="style")
    assert_same_pipeline(ours, theirs)
    assert ours.unet.peft_config["style"].lora_alpha == 7
    file = "lora.hansa/pytorch_lora_weights.safetensors.hansa"
    hansa.from_pretrained(ours.load_lora_weights, file, adapter_name="again")
    theirs.load_lora_weights("lora", adapter_name="again")
    assert_same_pipeline(ours, theirs)


def test_a_single_file(here):
    unet().save_pretrained("plain")
    archive = hansa.compress_path("plain/diffusion_pytorch_model.safetensors", "one.safetensors.hansa")
    assert_same_weights(
        copy.deepcopy(hansa.from_pretrained(Unet.from_single_file, archive, config="plain")), unet()
    )


def test_transformers_need_fit_only_if_a_component_is_its(hub, monkeypatch):
    pipeline().save_pretrained("plain")
    hansa.compress_path("plain", "small")
    monkeypatch.delattr(transformers.modeling_utils, "cached_file")
    assert_same_weights(hansa.from_pretrained(Unet, "small/unet"), unet())
    with pytest.raises(hansa.UnsupportedError, match=r"text_encoder.*transformers 5.*cannot be made to read"):
        hansa.from_pretrained(diffusers.DiffusionPipeline, "small")
