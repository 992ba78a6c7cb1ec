"""A whole run: from checked rows to the files in --out."""

import json
import shutil
import signal
from pathlib import Path
from threading import Event

import torch
import transformers
from peft import PeftModel

from . import convert, curve, examples, folder, hub, model, training
from .messages import report, say
from .options import Options
from .rows import Row


def stop_on_signals() -> Event:
    stop = Event()

    def handle(*_: object) -> None:
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


def write_merged(tuned: PeftModel, base: Path, out: Path) -> None:
    merged = out / folder.MERGED
    model.merge(tuned, out / folder.ADAPTER).save_pretrained(merged, max_shard_size="5GB")
    # The base's own files, since a server may have an older transformers that misreads what this one writes.
    for pattern in hub.DESCRIPTION:
        for file in filter(Path.is_file, base.glob(pattern)):
            shutil.copyfile(file, merged / file.name)
    config = json.loads((merged / "config.json").read_bytes())
    config.pop("quantization_config", None)
    (merged / "config.json").write_text(json.dumps(config, indent=2))


def run(options: Options, rows: list[Row], base: Path) -> int:
    transformers.logging.set_verbosity_error()
    transformers.set_seed(options.seed)
    if options.threads:
        torch.set_num_threads(options.threads)
    tokenizer = examples.load_tokenizer(base, options.base)
    train, test = (examples.prepare(tokenizer, rows, split, options.max_tokens) for split in ("train", "test"))
    test = examples.sample(test, options.test_rows, options.seed)
    if obstacle := convert.obstacle(base):
        say(f"{folder.GGUF} will not be written: {obstacle}")

    say(f"loading {options.base} in 4 bits on the {'GPU' if torch.cuda.is_available() else 'CPU'}")
    base = hub.fetch(options.base, weights=True)
    tuned = model.load(base, options.base, options.rank, options.layers)
    stop = stop_on_signals()
    say("Ctrl-C ends training after the step in hand, and writes the model")
    if before := training.score(tuned, test, "before", stop):
        report(before)
    steps = training.train(tuned, train, options, stop)
    if not steps:
        say("stopped before the first step, so nothing was written")
        return 1

    out, last = options.out, steps[-1]
    folder.clear(out)
    (out / folder.TABLE).write_text(curve.table(steps))
    (out / folder.PICTURE).write_text(curve.picture(steps))
    tuned.save_pretrained(out / folder.ADAPTER, save_embedding_layers=False)
    report(
        f"{'stopped early after' if stop.is_set() else 'trained for'} {last.number} steps "
        f"({last.number * options.batch / examples.epoch(train):.2f} epochs) in {last.seconds / 60:.1f} min, "
        f"at {last.tokens / last.seconds:.0f} tokens/s"
    )
    if after := training.score(tuned, test, "after", stop):
        report(after)
    say(f"writing the merged model into {out}")
    write_merged(tuned, base, out)
    if obstacle:
        say(f"{folder.GGUF} was not written: {obstacle}")
    else:
        convert.write(out / folder.MERGED, out / folder.GGUF)
    report(folder.serving(out))
    return 0
