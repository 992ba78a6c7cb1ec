"""Reads and checks the JSON Lines of `polysect dataset`."""

import codecs
import json
from dataclasses import dataclass
from pathlib import Path

from .messages import Refusal

MARKS = ("good", "bad")
SOURCES = ("test", "human", "llm")
EXPORT = "export the rows with `polysect dataset`"


@dataclass(frozen=True)
class Row:
    messages: list[dict[str, str]]
    mark: str
    source: str
    split: str


def parse(line: bytes) -> Row:
    try:
        row = json.loads(line.decode())
        # Half a surrogate pair is valid JSON, but no tokenizer takes it.
        json.dumps(row, ensure_ascii=False).encode()
    except UnicodeError:
        raise ValueError("is not UTF-8") from None
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    messages = row.get("messages") if isinstance(row, dict) else None
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))
        for message in messages
    ):
        raise ValueError("needs `messages`, each with a role and text")
    if len(messages) < 2 or messages[-1]["role"] != "assistant":
        raise ValueError("needs a prompt and then an assistant message")
    row["split"] = row.get("split") or "train"
    for key, allowed in (("mark", MARKS), ("source", SOURCES), ("split", ("train", "test"))):
        if row.get(key) not in allowed:
            raise ValueError(f"needs a `{key}` of {' or '.join(allowed)}")
    if f'"{row["mark"]}"' not in messages[-1]["content"]:
        raise ValueError(f"is marked {row['mark']}, but its assistant message does not say so")
    return Row(messages, row["mark"], row["source"], row["split"])


def read(path: Path, sources: frozenset[str]) -> list[Row]:
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}; {EXPORT}") from None
    rows = []
    for number, line in enumerate(content.split(b"\n"), 1):
        if line.strip():
            try:
                rows.append(parse(line))
            except ValueError as error:
                raise Refusal(f"line {number} of {path} {error}; remove it, or {EXPORT}") from None
    if not rows:
        raise Refusal(f"{path} is empty; finish a bisect, then {EXPORT}")
    rows = [row for row in rows if row.source in sources]
    for mark in MARKS:
        if not any(row.mark == mark and row.split == "train" for row in rows):
            raise Refusal(f"{path} has no {mark} row to train on; export more bisects, or widen --sources")
    return rows
