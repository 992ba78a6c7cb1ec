"""What the user is told: results on stdout, and the rest on stderr."""

import contextlib
import sys


class Refusal(Exception):
    """Bad input. The text is one line, with the cause and the remedy."""


def say(text: str) -> None:
    # Ctrl-C also ends a `tee` that reads this, which must not cost the model.
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def report(text: str) -> None:
    with contextlib.suppress(OSError):
        print(text, flush=True)


def brief(error: BaseException) -> str:
    """The libraries' errors run to paragraphs."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
