"""The command line."""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from .messages import Refusal
from .rows import SOURCES


@dataclass(frozen=True)
class Options:
    data: Path
    out: Path
    base: str
    epochs: float | None
    steps: int | None
    minutes: float | None
    batch: int
    learning_rate: float
    rank: int
    layers: int | None
    max_tokens: int
    test_rows: int
    sources: frozenset[str]
    threads: int | None
    seed: int


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}; see --help")


def amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def count(text: str) -> int:
    amount(text)
    return int(text)


def whole(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"must be from 0 to {2**32 - 1}")
    return int(text)


def sources(text: str) -> frozenset[str]:
    names = frozenset(name.strip() for name in text.split(","))
    if not names <= set(SOURCES):
        raise argparse.ArgumentTypeError(f"choose among {','.join(SOURCES)}")
    return names


def for_tuning(arguments: list[str]) -> Options:
    parser = Parser(
        prog="deploy/tune/run",
        description="Tunes a chat model with QLoRA on the rows of `polysect dataset`. Training ends at the nearest of "
        "--epochs, --steps and --minutes, or at Ctrl-C; a model is written each way.",
        epilog="`deploy/tune/run convert MODEL FILE` writes a model as GGUF without tuning it.",
    )
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="JSON Lines from `polysect dataset`")
    add("--out", type=Path, default="tuned", metavar="DIR", help="replaces an earlier run there (%(default)s)")
    add("--base", default="Qwen/Qwen2.5-Coder-7B-Instruct", metavar="MODEL", help="a name or folder (%(default)s)")
    add("--epochs", type=amount, metavar="N", help="passes over the rows (2, if no limit is given)")
    add("--steps", type=count, metavar="N", help="updates of the adapters")
    add("--minutes", type=amount, metavar="N", help="of training; loading, testing and writing come on top")
    add("--batch", type=count, default=8, metavar="N", help="rows a step, good and bad in turn (%(default)s)")
    add("--learning-rate", type=amount, default=2e-4, metavar="RATE", help="at its peak (%(default)s)")
    add("--rank", type=count, default=16, metavar="N", help="of the adapters (%(default)s)")
    add("--layers", type=count, metavar="N", help="adapt only the last N layers, which is faster (all)")
    add("--max-tokens", type=count, default=4096, metavar="N", help="longer rows are skipped (%(default)s)")
    add("--test-rows", type=whole, default=64, metavar="N", help="at most, to score before and after (%(default)s)")
    add("--sources", type=sources, default=",".join(SOURCES), metavar="LIST", help="labels to use (%(default)s)")
    add("--threads", type=count, metavar="N", help="CPU threads (one a core)")
    add("--seed", type=whole, default=0, metavar="N", help="for the adapters and the order of rows (%(default)s)")
    parsed = parser.parse_args(arguments)
    if not (parsed.epochs or parsed.steps or parsed.minutes):
        parsed.epochs = 2.0
    return Options(**vars(parsed))


def for_converting(arguments: list[str]) -> tuple[str, Path]:
    parser = Parser(prog="deploy/tune/run convert", description="Writes a model as GGUF, for llama-server.")
    parser.add_argument("model", metavar="MODEL", help="a name or folder")
    parser.add_argument("file", type=Path, metavar="FILE", help="the .gguf file to write")
    parsed = parser.parse_args(arguments)
    if parsed.file.suffix != ".gguf" or parsed.file.is_dir() or not parsed.file.parent.is_dir():
        raise Refusal(f"cannot write {parsed.file}; name a .gguf file in a folder that exists")
    return parsed.model, parsed.file
