"""The training loop, and the score on test rows."""

import itertools
import math
import sys
import time
from collections import Counter
from threading import Event

import torch
from peft import PeftModel

from . import loss
from .curve import Step
from .examples import Example, balanced, epoch
from .messages import say
from .model import compute_type
from .options import Options
from .rows import MARKS

WARM_UP_STEPS = 4


class Progress:
    def __init__(self) -> None:
        self.shown = -math.inf

    def show(self, text: str) -> None:
        if time.monotonic() - self.shown >= (2 if sys.stderr.isatty() else 20):
            self.shown = time.monotonic()
            say(text)


def score(model: PeftModel, examples: list[Example], when: str, stop: Event) -> str | None:
    if not examples or stop.is_set():
        return None
    model.eval()
    progress, total, right = Progress(), 0.0, Counter[str]()
    for number, (example, (summed, correct)) in enumerate(zip(examples, loss.judge(model, examples), strict=True), 1):
        if stop.is_set():
            return None
        total += summed
        right[example.mark] += correct
        progress.show(f"scoring {when} tuning: row {number} of {len(examples)}")
    marks = Counter(example.mark for example in examples)
    return (
        f"test rows {when} tuning: loss {total / sum(len(example.label) for example in examples):.4f}, "
        f"marks right {right.total() / len(examples):.1%} "
        f"({', '.join(f'{right[mark]} of {marks[mark]} {mark}' for mark in MARKS)})"
    )


def train(model: PeftModel, examples: list[Example], options: Options, stop: Event) -> list[Step]:
    """Sets `stop` if it has to give up early."""
    model.train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, weight_decay=0.0, fused=True)
    # Small gradients vanish in float16 unless the loss is scaled up.
    scaler = torch.amp.GradScaler(enabled=compute_type() == torch.float16)
    most_steps = min(options.steps or math.inf, (options.epochs or math.inf) * epoch(examples) / options.batch)
    most_seconds = (options.minutes or math.inf) * 60
    stream, progress, start = balanced(examples, options.seed), Progress(), time.monotonic()
    steps: list[Step] = []
    done, tokens = 0.0, 0
    while done < 1 and not stop.is_set():
        number, batch = len(steps) + 1, list(itertools.islice(stream, options.batch))
        rate = options.learning_rate * min(1, number / WARM_UP_STEPS) * (1 - done)
        optimizer.param_groups[0]["lr"] = rate
        try:
            value = loss.backward(model, batch, scaler.scale)
            scaler.unscale_(optimizer)
            norm = float(torch.nn.utils.clip_grad_norm_(weights, 1.0))
            if not math.isfinite(value) or not (math.isfinite(norm) or scaler.is_enabled()):
                say(f"step {number} overflowed, so training stops; lower --learning-rate")
                stop.set()
                break
            scaler.step(optimizer)
            scaler.update()
        except torch.OutOfMemoryError:
            say(f"step {number} ran out of memory, so training stops; lower --max-tokens, or choose a smaller --base")
            stop.set()
            break
        finally:
            optimizer.zero_grad()
        seconds, tokens = time.monotonic() - start, tokens + sum(map(len, batch))
        steps.append(Step(number, value, rate, tokens, seconds))
        done = min(1, max(number / most_steps, seconds / most_seconds))
        recent = [step.loss for step in steps[-10:]]
        progress.show(
            f"step {number} ({done:.0%}): loss {sum(recent) / len(recent):.4f}, {tokens / seconds:.0f} tokens/s, "
            f"{seconds * (1 - done) / done / 60:.1f} min left"
        )
        if seconds + seconds / number > most_seconds:
            break  # One more step would pass the cap.
    return steps
