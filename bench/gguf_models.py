"""A Llama model as GGUF, as llama.cpp's converter would write it, and its quantised copies."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download

import hansa


def describe(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([gguf.TokenType.NORMAL] * len(vocabulary))
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def downloaded(repository: str) -> Path:
    return Path(snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"]))


def write_bfloat16(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    describe(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in hansa.load_file(folder / "model.safetensors").items():
        values = stored
        # llama.cpp rotates neighbouring pairs, where transformers pairs the halves of a head.
        if heads := rotated.get(name.split(".")[-2]):
            values = stored.reshape(heads, 2, -1, stored.shape[1]).swapaxes(1, 2).reshape(stored.shape)
        new_name = names.get_name(name, try_suffixes=[".weight"])
        if not new_name:
            raise SystemExit(f"GGUF has no name for {name}")
        if values.ndim == 1:
            writer.add_tensor(new_name, values.astype(np.float32))
        else:
            writer.add_tensor(new_name, values.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantise(wide: Path, kind: str, path: Path, importance: Path | None = None) -> None:
    if not shutil.which("llama-quantize"):
        raise SystemExit("this table needs llama.cpp's llama-quantize on the PATH")
    options = ["--imatrix", str(importance)] if importance else []
    subprocess.run(["llama-quantize", *options, wide, path, kind], check=True, capture_output=True)
