"""The loss on label tokens. Rows pass one at a time: nothing is padded, and memory does not grow with the batch."""

import os
from collections.abc import Callable, Iterator

import torch
from peft import PeftModel
from transformers import DynamicCache, DynamicLayer

from .examples import Example


class Prefix:
    """The tokens that open every row of a batch, chiefly the system prompt, run once for all of them."""

    def __init__(self, model: PeftModel, batch: list[Example]) -> None:
        self.model = model
        tokens = os.path.commonprefix([example.prompt[:-1] for example in batch])
        cache = DynamicCache(config=model.config)
        plain = all(type(layer) is DynamicLayer for layer in cache.layers)
        # Checkpointing turns the cache off, and other kinds of cache drop or fold their entries.
        self.length = len(tokens) if len(batch) > 1 and plain and not model.is_activation_checkpointing else 0
        self.states: list[torch.Tensor] = []
        if self.length:
            model(input_ids=self.tensor([list(tokens)]), cache=cache, use_cache=True, logits_to_keep=1)
            self.states = [state for layer in cache.layers for state in (layer.keys, layer.values)]
        # Each row's gradient gathers in these, and then goes back through the prefix in one pass.
        self.leaves = [state.detach().requires_grad_(state.requires_grad) for state in self.states]

    def tensor(self, tokens: list[list[int]]) -> torch.Tensor:
        return torch.tensor(tokens, device=self.model.device)

    def label_logits(self, example: Example) -> torch.Tensor:
        cache = DynamicCache(config=self.model.config) if self.length else None
        if cache is not None:
            for layer, (keys, values) in enumerate(zip(self.leaves[::2], self.leaves[1::2], strict=True)):
                cache.update(keys, values, layer)
        tokens = self.tensor([example.prompt[self.length :] + example.label[:-1]])
        kept = len(example.label)
        output = self.model(input_ids=tokens, cache=cache, use_cache=cache is not None, logits_to_keep=kept)
        return output.logits[0, -kept:].float()

    def backward(self) -> None:
        used = [index for index, leaf in enumerate(self.leaves) if leaf.grad is not None]
        if used:
            torch.autograd.backward([self.states[i] for i in used], [self.leaves[i].grad for i in used])


def summed_loss(logits: torch.Tensor, example: Example) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits, torch.tensor(example.label, device=logits.device), reduction="sum")


def backward(model: PeftModel, batch: list[Example], scale: Callable[[torch.Tensor], torch.Tensor]) -> float:
    """Adds the gradient of the mean loss per label token, and returns that loss."""
    prefix, count, total = Prefix(model, batch), sum(len(example.label) for example in batch), 0.0
    for example in batch:
        loss = summed_loss(prefix.label_logits(example), example) / count
        scale(loss).backward()
        total += loss.item()
    prefix.backward()
    return total


def judge(model: PeftModel, examples: list[Example]) -> Iterator[tuple[float, bool]]:
    """Each row's summed loss, and whether the right mark is the likelier where the two part."""
    with torch.no_grad():
        prefix = Prefix(model, examples)
    for example in examples:
        with torch.no_grad():
            logits = prefix.label_logits(example)
        fork = len(os.path.commonprefix([example.label, example.rival]))
        right = logits[fork, example.label[fork]] > logits[fork, example.rival[fork]]
        yield summed_loss(logits, example).item(), bool(right)
