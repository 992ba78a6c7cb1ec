#!/usr/bin/env python3
"""Measures polysect beside its peers, on the same work in the same run, and prints a table.

It builds polysect, and installs git-branchless, bisectrunk and git_bayesect under target/peers. All rows take about
half an hour, most of it asleep; name some to run only those. Keep the machine otherwise idle.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cases
import counts
import races
import sizes
from lab import Lab, Row, prepare

ROWS: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "races": races.measure,
    "runs": counts.steady,
    "flaky": counts.flaky,
    "real": counts.real,
    "large": sizes.large,
    "huge": sizes.huge,
    "artifact": sizes.artifact,
    "symptoms": cases.symptoms,
    "model": cases.model,
    "fixes": cases.fixes,
}


def folder(text: str) -> Path:
    return Path(text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--git-git", type=Path, metavar="PATH", help="a clone of git's own repository, for `real`")
    parser.add_argument("--cases", type=folder, metavar="DIR", help="real cases, for `symptoms`, `model` and `fixes`")
    parser.add_argument("--repos", type=folder, metavar="DIR", help="their repositories, each at OWNER+NAME/repo")
    parser.add_argument("--model", metavar="FLAGS", help="the --llm flags of a model, for `model`")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    prepare()
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    for name in args.rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            for row in ROWS[name](Lab(Path(scratch), args.git_git, args.cases, args.repos, args.model)):
                print(f"| {row.work} | {row.measured} | {row.target} | {'met' if row.met else 'missed'} |", flush=True)


if __name__ == "__main__":
    main()
