"""The layout of --out."""

import shlex
import shutil
import tempfile
from pathlib import Path

from .messages import Refusal

TABLE, PICTURE, ADAPTER, MERGED, GGUF = NAMES = ("loss.csv", "loss.svg", "adapter", "merged", "model.gguf")


def check(out: Path, base: str) -> None:
    if Path(base).is_dir() and Path(base).resolve().is_relative_to(out.resolve()):
        raise Refusal(f"--base is inside {out}, which would be replaced; choose another --out")
    try:
        held = {entry.name for entry in out.iterdir()} if out.exists() else set()
        # The table is written first, so without it even familiar names are someone else's.
        if others := held - {*NAMES, f"{GGUF}.part"} if TABLE in held else held:
            raise Refusal(f"{out} already holds other things, such as {min(others)}; give --out a new or empty folder")
        nearest = next(path for path in (out, *out.absolute().parents) if path.exists() or path.is_symlink())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise Refusal(f"cannot write into {out}: {error.strerror}; choose another --out") from None


def clear(out: Path) -> None:
    """So that no model of an earlier run passes for this one's."""
    out.mkdir(parents=True, exist_ok=True)
    for path in (out / name for name in reversed(NAMES)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def serving(out: Path) -> str:
    gguf, merged = (shlex.quote(str(out.absolute() / name)) for name in (GGUF, MERGED))
    servers = [f"vllm serve {merged} --served-model-name tuned"]
    if (out / GGUF).exists():
        servers.insert(0, f"llama-server -m {gguf} --alias tuned")
    return (
        "Serve the model with:\n"
        + "or:\n".join(f"  {server} --host 127.0.0.1 --port 8080\n" for server in servers)
        + "Then:\n  polysect run --good REV --symptom TEXT "
        "--llm-url http://127.0.0.1:8080/v1 --llm-model tuned --llm-brief -- TEST"
    )
