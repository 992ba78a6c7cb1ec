"""Finds a model's files, in a folder or on the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

from .messages import Refusal, brief

# All but the weights: enough to refuse a model before gigabytes are fetched.
DESCRIPTION = [
    "config.json",
    "generation_config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
]
WEIGHTS = "model*.safetensors"


def fetch(name: str, *, weights: bool) -> Path:
    folder = Path(name)
    if not folder.is_dir():
        if name.startswith(("/", ".")) or folder.exists():
            raise Refusal(f"{name} is not a folder; give a model's folder, or its name on the Hugging Face hub")
        try:
            patterns = [*DESCRIPTION, WEIGHTS, f"{WEIGHTS}.index.json"] if weights else DESCRIPTION
            folder = Path(snapshot_download(name, allow_patterns=patterns))
        except Exception as error:
            raise Refusal(
                f"cannot fetch {name} ({brief(error)}); check the name, the network and HF_TOKEN, or give a folder"
            ) from None
    for pattern in ["config.json", *[WEIGHTS] * weights]:
        if not any(folder.glob(pattern)):
            raise Refusal(f"{name} has no {pattern}; give a transformers model with safetensors weights")
    return folder
