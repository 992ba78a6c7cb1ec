#!/usr/bin/env python3
"""Measures polysect beside its peers, on the same work in the same run, and prints a table.

It builds polysect, and installs git-branchless, bisectrunk and git_bayesect under target/peers. All rows take about
half an hour, most of it asleep; name some to run only those. Keep the machine otherwise idle.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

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
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--git-git", type=Path, metavar="PATH", help="a clone of git's own repository, for `real`")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    prepare()
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    for name in args.rows or ROWS:
        with tempfile.TemporaryDirectory() as folder:
            for row in ROWS[name](Lab(Path(folder), args.git_git)):
                print(f"| {row.work} | {row.measured} | {row.target} | {'met' if row.met else 'missed'} |", flush=True)


if __name__ == "__main__":
    main()
