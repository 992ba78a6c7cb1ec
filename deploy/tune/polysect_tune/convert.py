"""Writes a llama or qwen2 model as 8-bit GGUF. llama.cpp's own converter comes only with its source tree."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors import safe_open

from .hub import WEIGHTS
from .messages import Refusal

Json = dict[str, Any]

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2}
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp knows the rules for splitting text by name only.
SPLITTERS = {
    ("Digits", "ByteLevel"): "smollm",
    (WORDS % r"\p{N}", "ByteLevel"): "qwen2",
    (WORDS % r"\p{N}{1,3}", "ByteLevel"): "llama-bpe",
}


def read(folder: Path, name: str) -> Json:
    path = folder / f"{name}.json"
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise Refusal(f"{path} is not a JSON object; fetch the model again") from None


def splitter(tokenizer: Json) -> str | None:
    stages = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return SPLITTERS.get(tuple(stage.get("pattern", {}).get("Regex", stage["type"]) for stage in stages))


def rope(config: Json) -> Json:
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10000), "rope_type": given.get("type", "default"), **given}


def obstacle(folder: Path) -> str | None:
    """Why `write` cannot convert this model, and what to do instead."""
    config = read(folder, "config")
    if config.get("model_type") not in ARCHITECTURES:
        cause = f"its architecture is {config.get('model_type')}, not llama or qwen2"
    elif not splitter(read(folder, "tokenizer")):
        cause = "its tokenizer is not of the SmolLM, Qwen2 or Llama 3 kind"
    elif rope(config)["rope_type"] not in ("default", "llama3"):
        cause = f"it scales positions by the {rope(config)['rope_type']} method"
    elif "quantization_config" in config:
        cause = "it is already quantised"
    else:
        return None
    return f"{cause}; run convert_hf_to_gguf.py from llama.cpp's source on the model's folder, or serve it with vLLM"


def head_size(config: Json) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    size, positions = head_size(config), rope(config)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_rope_dimension_count(size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(positions["rope_theta"])
    if positions["rope_type"] == "llama3":
        # Llama 3 slows its long waves; llama.cpp takes a divisor for each frequency.
        waves = 2 * np.pi * positions["rope_theta"] ** (np.arange(0, size, 2) / size)
        low, high = positions["low_freq_factor"], positions["high_freq_factor"]
        kept = np.clip((positions["original_max_position_embeddings"] / waves - low) / (high - low), 0, 1)
        writer.add_tensor("rope_freqs.weight", (1 / ((1 - kept) / positions["factor"] + kept)).astype(np.float32))


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer, kind = read(folder, "tokenizer"), gguf.TokenType
    known = {number: (token, kind.NORMAL) for token, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (added["content"], kind.CONTROL if added["special"] else kind.USER_DEFINED)
    # Qwen's embedding has more rows than it has tokens.
    tokens = [known.get(number, (f"[PAD{number}]", kind.UNUSED)) for number in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter(tokenizer))
    writer.add_token_list([token for token, _ in tokens])
    writer.add_token_types([type_ for _, type_ in tokens])
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    packed = gguf.GGMLQuantizationType.Q8_0
    for shard in sorted(folder.glob(WEIGHTS)):
        # Through torch, since numpy has no bfloat16.
        with safe_open(shard, "pt") as tensors:
            for theirs in tensors.keys():
                if theirs.endswith(".inv_freq"):
                    continue
                ours = names.get_name(theirs, try_suffixes=(".weight", ".bias"))
                if ours is None:
                    raise Refusal(f"{shard} has the unknown tensor {theirs}; use llama.cpp's convert_hf_to_gguf.py")
                weights = tensors.get_tensor(theirs).float().numpy()
                # For llama alone, llama.cpp rotates neighbouring rows of a head, where transformers pairs its halves.
                if config["model_type"] == "llama" and theirs.split(".")[-2] in ("q_proj", "k_proj"):
                    halves = weights.reshape(-1, 2, head_size(config) // 2, *weights.shape[1:])
                    weights = halves.swapaxes(1, 2).reshape(weights.shape)
                if weights.ndim == 1 or weights.shape[1] % gguf.GGML_QUANT_SIZES[packed][0]:
                    writer.add_tensor(ours, weights)
                else:
                    writer.add_tensor(ours, gguf.quants.quantize(weights, packed), raw_dtype=packed)


def write(folder: Path, file: Path) -> None:
    config, partial = read(folder, "config"), file.with_name(f"{file.name}.part")
    writer = gguf.GGUFWriter(partial, config["model_type"])
    try:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        add_shape(writer, config)
        add_tokenizer(writer, folder, config["vocab_size"])
        add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
