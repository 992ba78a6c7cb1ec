"""Turns rows into the tokens that a server would see, and orders them."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jinja2 import TemplateError
from transformers import AutoTokenizer, PreTrainedTokenizerBase, PreTrainedTokenizerFast

from .messages import Refusal, brief, say
from .rows import MARKS, Row


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    label: list[int]
    """The answer and its end-of-turn token: all that the loss counts."""
    rival: list[int]
    """The label with the other mark."""
    mark: str

    def __len__(self) -> int:
        return len(self.prompt) + len(self.label)


def load_tokenizer(folder: Path, name: str) -> PreTrainedTokenizerBase:
    # AutoTokenizer may swap the splitting rules in tokenizer.json for those of a class, which llama-server does not.
    kind = PreTrainedTokenizerFast if (folder / "tokenizer.json").exists() else AutoTokenizer
    try:
        tokenizer = kind.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise Refusal(f"cannot load the tokenizer of {name} ({brief(error)}); choose another --base") from None
    if not tokenizer.chat_template:
        raise Refusal(f"{name} has no chat template; give --base a chat model, often named -Instruct")
    return tokenizer


def encode(tokenizer: PreTrainedTokenizerBase, row: Row) -> Example:
    def tokens(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    try:
        prompt = tokenizer.apply_chat_template(row.messages[:-1], add_generation_prompt=True, tokenize=False)
        chat = tokenizer.apply_chat_template(row.messages, tokenize=False)
    except TemplateError as error:
        raise Refusal(f"the base's chat template refuses the rows ({brief(error)}); choose another --base") from None
    opening, answer, closing = chat[len(prompt) :].rpartition(row.messages[-1]["content"].strip())
    end = [token for token in tokens(closing) if token in tokenizer.added_tokens_decoder][:1]
    if not (chat.startswith(prompt) and answer and end):
        raise Refusal("the base's chat template does not follow a prompt with its answer; choose another --base")
    before, _, after = answer.rpartition(f'"{row.mark}"')
    rival = f'{before}"{"good" if row.mark == "bad" else "bad"}"{after}'
    # Encoded apart, since a server encodes the prompt before any answer exists.
    return Example(tokens(prompt), tokens(opening + answer) + end, tokens(opening + rival) + end, row.mark)


def prepare(tokenizer: PreTrainedTokenizerBase, rows: list[Row], split: str, max_tokens: int) -> list[Example]:
    examples = [encode(tokenizer, row) for row in rows if row.split == split]
    # Cutting a diff could remove the very line that its label is about.
    kept = [example for example in examples if len(example) <= max_tokens]
    counts = {mark: sum(example.mark == mark for example in kept) for mark in MARKS}
    for mark in MARKS:
        if split == "train" and not counts[mark]:
            shortest = min(len(example) for example in examples if example.mark == mark)
            raise Refusal(f"every {mark} row has {shortest} tokens or more; raise --max-tokens")
    say(
        f"{split} rows: {counts['good']} good, {counts['bad']} bad, {sum(map(len, kept))} tokens; "
        f"{len(examples) - len(kept)} skipped as longer than {max_tokens} tokens"
    )
    return kept


def by_mark(examples: list[Example]) -> list[list[Example]]:
    return [[example for example in examples if example.mark == mark] for mark in MARKS]


def balanced(examples: list[Example], seed: int) -> Iterator[Example]:
    """Good and bad in turn for ever, so that guessing the commoner mark earns nothing."""
    chance = random.Random(seed)

    def endless(group: list[Example]) -> Iterator[Example]:
        while True:
            yield from chance.sample(group, len(group))

    return itertools.chain.from_iterable(zip(*map(endless, by_mark(examples)), strict=True))


def epoch(examples: list[Example]) -> int:
    """How many rows `balanced` takes to show each one."""
    return len(MARKS) * max(map(len, by_mark(examples)))


def sample(examples: list[Example], limit: int, seed: int) -> list[Example]:
    """As even between the marks as the rows allow, with no repeats."""
    groups = [random.Random(seed).sample(group, len(group)) for group in by_mark(examples)]
    return [example for pair in itertools.zip_longest(*groups) for example in pair if example][:limit]
