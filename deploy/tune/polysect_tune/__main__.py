"""Checks the input, and only then imports the libraries, which takes seconds."""

import os
import sys

from . import folder, options, rows
from .messages import Refusal, say


def tune(arguments: list[str]) -> int:
    chosen = options.for_tuning(arguments)
    data = rows.read(chosen.data, chosen.sources)
    folder.check(chosen.out, chosen.base)
    from . import hub

    base = hub.fetch(chosen.base, weights=False)
    from . import tuning

    return tuning.run(chosen, data, base)


def convert_untuned(arguments: list[str]) -> int:
    name, file = options.for_converting(arguments)
    from . import convert, hub

    if obstacle := convert.obstacle(hub.fetch(name, weights=False)):
        raise Refusal(f"cannot convert {name}: {obstacle}")
    convert.write(hub.fetch(name, weights=True), file)
    return 0


def main(arguments: list[str]) -> int:
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        return convert_untuned(arguments[1:]) if arguments[:1] == ["convert"] else tune(arguments)
    except Refusal as refusal:
        say(f"error: {refusal}")
        return 2
    except OSError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
