"""Tiny random models of real architectures, with inputs for them."""

import inspect

import torch
import transformers

# Every width is whole tiles, so that each format has layers to scale.
SIZES = {
    "hidden_size d_model n_embd embed_dim dim embedding_size out_hidden_size word_embed_proj_dim": 256,
    "intermediate_size intermediate_size_mlp d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim n_inner "
    "ffn_hidden_size": 384,
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size "
    "q_lora_rank head_dim d_kv v_head_dim": 128,
    "kv_lora_rank qk_rope_head_dim qk_nope_head_dim": 64,
    "num_hidden_layers num_layers n_layer n_layers depth encoder_layers decoder_layers num_decoder_layers "
    "num_attention_heads num_heads n_head n_heads encoder_attention_heads decoder_attention_heads "
    "num_key_value_heads num_experts_per_tok moe_k": 2,
    "num_experts num_local_experts n_routed_experts moe_num_experts": 2,
    "n_group topk_group first_k_dense_replace": 1,
    "vocab_size": 128,
    "image_size": 32,
    "patch_size": 8,
}
SIZE_OF = {name: size for names, size in SIZES.items() for name in names.split()}
TOKENS = torch.arange(5, 21)[None]
IMAGE_TOKEN = 100


def settings_for(config):
    """Shrinks a default config. Lists with an entry for each layer are left to be made anew."""
    settings = {}
    for name, value in config.to_dict().items():
        part = getattr(config, name, None)
        if isinstance(part, transformers.PreTrainedConfig):
            settings[name] = {"model_type": part.model_type, **settings_for(part)}
        elif name in SIZE_OF and isinstance(value, int) and not _is_derived(config, name):
            settings[name] = SIZE_OF[name]
        elif name.endswith(("_token_id", "_token_index")) and value is not None:
            settings[name] = IMAGE_TOKEN if name.startswith("image_token") else 1
    return settings


def _is_derived(config, name):
    return isinstance(getattr(type(config), name, None), property)


def _merge(settings, changes):
    for name, value in changes.items():
        is_part = isinstance(value, dict) and isinstance(settings.get(name), dict)
        settings[name] = _merge(settings[name], value) if is_part else value
    return settings


def roughen(model):
    """Rows and columns come to differ in scale, so that a scale in the wrong place shows."""
    with torch.no_grad():
        for each in model.parameters():
            if each.ndim >= 2 and min(each.shape[-2:]) >= 64:
                rows, columns = (torch.logspace(-0.3, 0.3, count) for count in each.shape[-2:])
                each *= rows[:, None] * columns
    return model.eval()


def build(class_name, changes):
    cls = getattr(transformers, class_name)
    torch.manual_seed(0)
    return roughen(cls(cls.config_class(**_merge(settings_for(cls.config_class()), changes))))


def _noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def inputs_for(model):
    config, takes = model.config, inspect.signature(model.forward).parameters
    inputs = {name: TOKENS for name in ("input_ids", "decoder_input_ids") if name in takes}
    if "image_grid_thw" in takes:
        inputs |= {"pixel_values": _noise(16, 3 * 2 * 8 * 8), "image_grid_thw": torch.tensor([[1, 4, 4]])}
    elif "pixel_values" in takes:
        inputs["pixel_values"] = _noise(1, 3, 32, 32)
    if config.model_type == "mistral3":
        inputs["image_sizes"] = torch.tensor([[32, 32]])
    if model.main_input_name == "input_features":
        inputs["input_features"] = _noise(1, config.num_mel_bins, 2 * config.max_source_positions)
    if model.main_input_name == "input_values":
        inputs["input_values"] = _noise(1, 2000)
    if hasattr(config, "image_token_id") and "pixel_values" in inputs:
        count = 4 if "image_grid_thw" in takes or config.model_type == "mistral3" else 16
        inputs["input_ids"] = torch.cat([torch.full((1, count), IMAGE_TOKEN), TOKENS], 1)
        if "mm_token_type_ids" in takes:
            inputs["mm_token_type_ids"] = (inputs["input_ids"] == IMAGE_TOKEN).int()
    return inputs | ({"use_cache": False} if "use_cache" in takes else {})


def causal(names):
    return {f"{name}ForCausalLM": {} for name in names.split()}


MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [16, 24, 24]}}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 64, "mamba_d_state": 16, "mamba_chunk_size": 16}
HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
LINEAR_HEADS = {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
LATENT = {"head_dim": 64, "num_experts_per_tok": 2}

# By kind, each class with what its config needs beside the sizes.
TRANSFORMERS = {
    "dense": causal(
        "Llama Mistral Qwen2 Qwen3 Gemma Gemma2 Gemma3 Phi Phi3 Olmo2 Granite Cohere StableLm Starcoder2 "
        "GPTNeoX OPT Bloom Falcon GPTJ GPTBigCode Glm4 SmolLM3 Exaone4"
    )
    | {"GPT2LMHeadModel": {}, "CTRLLMHeadModel": {"dff": 384}},
    "experts": causal("Mixtral Qwen2Moe Qwen3Moe Olmoe Phimoe GptOss Glm4Moe Ernie4_5_Moe MiniMaxM2")
    | {
        "DeepseekV2ForCausalLM": LATENT,
        "DeepseekV3ForCausalLM": LATENT,
        "Llama4ForCausalLM": {},
        "GraniteMoeForCausalLM": {"attention_multiplier": 0.1},
    },
    "vision-language": {
        "LlavaForConditionalGeneration": {},
        "PaliGemmaForConditionalGeneration": {
            "vision_config": {"projection_dim": 256},
            "projection_dim": 256,
        },
        "Gemma3ForConditionalGeneration": {"mm_tokens_per_image": 16},
        "Mistral3ForConditionalGeneration": {},
        "Qwen2VLForConditionalGeneration": {"text_config": MROPE},
        "Qwen2_5_VLForConditionalGeneration": {
            "text_config": MROPE,
            "vision_config": {"intermediate_size": 80},
        },
        "Qwen3VLForConditionalGeneration": {
            "text_config": MROPE,
            "vision_config": {"deepstack_visual_indexes": [0]},
        },
        "CLIPModel": {},
        "SiglipModel": {},
    },
    "encoder": {
        "BertForMaskedLM": {},
        "RobertaForMaskedLM": {},
        "DistilBertForMaskedLM": {},
        "ElectraForMaskedLM": {},
        "DebertaV2Model": {},
        "ModernBertForMaskedLM": {},
        "MPNetModel": {},
        "ViTForImageClassification": {},
        "Dinov2Model": {},
        "Wav2Vec2ForCTC": {},
    },
    "encoder-decoder": {
        "T5ForConditionalGeneration": {"initializer_factor": 0.5},
        "BartForConditionalGeneration": {},
        "WhisperForConditionalGeneration": {"max_source_positions": 16},
    },
    "state-space": {
        "MambaForCausalLM": {},
        "FalconMambaForCausalLM": {},
        "Mamba2ForCausalLM": {"num_heads": 4, "n_groups": 1, "state_size": 16, "chunk_size": 16},
        "JambaForCausalLM": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
        "BambaForCausalLM": {"attn_layer_indices": [1], **MAMBA},
        "Qwen3NextForCausalLM": HYBRID | LINEAR_HEADS,
        "RwkvForCausalLM": {"attention_hidden_size": 256},
        "Lfm2ForCausalLM": {"layer_types": ["conv", "full_attention"]},
    },
}


def diffusers_models():
    """Each with its inputs."""
    import diffusers

    torch.manual_seed(0)
    heads = {"num_attention_heads": 2, "attention_head_dim": 64, "num_layers": 1}
    image, step, text = _noise(1, 4, 8, 8), torch.tensor([1]), _noise(1, 4, 128)
    yield (
        diffusers.DiTTransformer2DModel(**heads, sample_size=8, num_embeds_ada_norm=8),
        {"hidden_states": image, "timestep": step, "class_labels": step},
    )
    yield (
        diffusers.FluxTransformer2DModel(
            **heads,
            num_single_layers=1,
            joint_attention_dim=128,
            pooled_projection_dim=128,
            axes_dims_rope=(16, 24, 24),
        ),
        {
            "hidden_states": _noise(1, 4, 64),
            "encoder_hidden_states": text,
            "pooled_projections": text[:, 0],
            "timestep": step,
            "img_ids": torch.zeros(4, 3),
            "txt_ids": torch.zeros(4, 3),
        },
    )
    yield (
        diffusers.SD3Transformer2DModel(
            **heads,
            sample_size=8,
            in_channels=4,
            joint_attention_dim=128,
            caption_projection_dim=128,
            pooled_projection_dim=128,
            pos_embed_max_size=8,
        ),
        {
            "hidden_states": image,
            "encoder_hidden_states": text,
            "pooled_projections": text[:, 0],
            "timestep": step,
        },
    )
    yield (
        diffusers.WanTransformer3DModel(
            **heads, in_channels=4, text_dim=128, ffn_dim=128, rope_max_seq_len=32
        ),
        {"hidden_states": image[:, :, None], "timestep": step, "encoder_hidden_states": text},
    )
    yield (
        diffusers.UNet2DConditionModel(
            block_out_channels=(32, 64),
            layers_per_block=1,
            cross_attention_dim=128,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        ),
        {"sample": image, "timestep": step, "encoder_hidden_states": text},
    )
    yield diffusers.AutoencoderKL(block_out_channels=(32,)), {"sample": _noise(1, 3, 8, 8)}
