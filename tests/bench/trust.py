"""How often an innocent commit is blamed. The bisects are simulated, by coordinator/engine/examples/trust.rs."""

import json
import os
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from typing import Any

from lab import ROOT, Lab, Row, sh, simulate

CELLS, CELLS_RUN_AGAIN, TRIALS_AGAIN = 200, 3, 1000
COMMITS = 1024
RATES = ((0.7, 0.0), (0.3, 0.0), (0.9, 0.1))
# git_bayesect is slower, and so gets fewer cells and trials.
PEER_CELLS, PEER_TRIALS, PEER_MOST_RUNS = 40, 100, 2000
PEER_LEVELS = (0.99, 0.999, 0.9999)

Cell = dict[str, Any]


def cell(number: int, trials: int, seed: int) -> Cell:
    return dict(json.loads(sh(ROOT, f"trust cell {number} {trials} {seed}")))


def describe(found: Cell) -> str:
    shape = "merged" if found["merged"] else "straight"
    return f"rates {found['bad']}/{found['good']}, {found['commits']} commits, {shape}, {found['slots']} slots"


def cells(lab: Lab) -> Iterator[Row]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        first = list(pool.map(lambda number: cell(number, lab.trials, lab.seed), range(CELLS)))
        worst = sorted(first, key=lambda found: -found["wrong"])[:CELLS_RUN_AGAIN]
        again = list(pool.map(lambda found: cell(found["cell"], TRIALS_AGAIN, lab.seed + 1), worst))
    wrong, unanswered = (sum(found[count] for found in first) for count in ("wrong", "unanswered"))
    most_halts = max(first, key=lambda found: found["unanswered"])
    yield Row(
        f"{CELLS} random cells, {lab.trials:,} trials each",
        f"{wrong} wrong and {unanswered} halted in all; most halts: {most_halts['unanswered']}, {describe(most_halts)}",
        "1% wrong",
        100 * wrong <= CELLS * lab.trials,
    )
    for before, after in zip(worst, again, strict=True):
        yield Row(
            f"One of the worst cells: {describe(before)}",
            f"{before['wrong']} wrong; with fresh seeds, {after['wrong']} of {TRIALS_AGAIN:,}",
            "1% wrong",
            100 * after["wrong"] <= TRIALS_AGAIN,
        )


def situations(lab: Lab) -> Iterator[Row]:
    for score in map(json.loads, sh(ROOT, f"trust situations {lab.trials} {lab.seed}").splitlines()):
        yield Row(
            f"{score['situation']}, {lab.trials:,} trials",
            f"{score['wrong']} wrong, {score['unanswered']} halted, {score['runs']} runs",
            "1% wrong, 95% answered",
            100 * score["wrong"] <= lab.trials and 20 * score["unanswered"] <= lab.trials,
        )


def bayesect(commits: int, culprit: int, bad: float, good: float, dice: random.Random) -> list[tuple[bool, int]]:
    """For each of `PEER_LEVELS`: whether git_bayesect names a wrong commit there, and after how many runs."""
    from git_bayesect import Bisector

    # It numbers commits from the newest, and the last is the good end.
    guilty, bisector, runs, answers = commits - 1 - culprit, Bisector([1.0] * (commits + 1)), 0, []
    for level in PEER_LEVELS:
        while bisector.distribution.max() < level and runs < PEER_MOST_RUNS:
            index = bisector.select()
            bisector.record(index, dice.random() < (bad if index <= guilty else good))
            runs += 1
        answers.append((runs < PEER_MOST_RUNS and bisector.distribution.argmax() != guilty, runs))
    return answers


def peer_errors(found: Cell, trials: int, dice: random.Random) -> list[float]:
    """The share of wrong answers at each of `PEER_LEVELS`."""
    answers = [bayesect(found["commits"], found["culprit"], found["bad"], found["good"], dice) for _ in range(trials)]
    return [mean(int(wrong) for wrong, _ in at_level) for at_level in zip(*answers, strict=True)]


def flaky(lab: Lab) -> Iterator[Row]:
    dice = random.Random(lab.seed)
    straight = [found for found in (cell(number, 1, 0) for number in range(CELLS)) if not found["merged"]]
    worst = max(straight[:PEER_CELLS], key=lambda found: peer_errors(found, PEER_TRIALS, dice))
    errors = peer_errors(worst, TRIALS_AGAIN, dice)
    ours = cell(worst["cell"], TRIALS_AGAIN, lab.seed + 1)["wrong"] / TRIALS_AGAIN
    yield Row(
        f"git_bayesect's worst of {PEER_CELLS} straight cells, run again {TRIALS_AGAIN:,} times: {describe(worst)}",
        ", ".join(f"{error:.1%} wrong at {level}" for level, error in zip(PEER_LEVELS, errors, strict=True))
        + f"; polysect {ours:.1%}",
        "1% wrong for polysect",
        ours <= 0.01,
    )
    # The level that it needs for the same worst case; if none does, the highest.
    needed = next((place for place, error in enumerate(errors) if error <= 0.01), len(errors) - 1)
    for bad, good in RATES:
        own = simulate(1000, COMMITS, 1, bad, good)
        trials = [bayesect(COMMITS, dice.randrange(COMMITS), bad, good, dice) for _ in range(PEER_TRIALS)]
        runs = [mean(runs for _, runs in at_level) for at_level in zip(*trials, strict=True)]
        yield Row(
            f"1,024 commits, failure rates {bad}/{good:g}, 1,000 trials",
            f"{own['wrong']} wrong in {own['runs']} runs; git_bayesect "
            + ", ".join(f"{each:.1f} at {level}" for level, each in zip(PEER_LEVELS, runs, strict=True)),
            f"fewer runs than git_bayesect at {PEER_LEVELS[needed]}",
            own["runs"] < runs[needed],
        )
