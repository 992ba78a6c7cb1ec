"""How many test runs an answer takes, and how often it is right."""

import json
import random
import sys
from collections.abc import Iterator
from statistics import mean

from lab import Lab, Row, sh, simulate

COMMITS = 1024


def steady(lab: Lab) -> Iterator[Row]:
    repo, culprits = lab.history("repo", COMMITS), random.Random(1).sample(range(1, COMMITS + 1), 40)

    def runs(flags: str, culprit: int) -> int:
        result = json.loads(sh(repo, lab.run(repo, f"--json {flags} --test '[ $(cat n) -lt {culprit} ]'")))
        assert sh(repo, f"git show {result['culprit']}:n") == str(culprit)
        return len(result["probes"])

    trusting, careful = ([runs(flags, culprit) for culprit in culprits] for flags in ("--deterministic", ""))
    yield Row(
        "1,024 commits, steady test, 1 slot, 40 trials",
        f"{mean(trusting):.1f} runs with `--deterministic`; {mean(careful):.1f} without (at most {max(careful)})",
        "12; 17",
        mean(trusting) <= 12 and mean(careful) <= 17,
    )


def bayesect(bad: float, good: float, seed: int) -> tuple[bool, int]:
    """Whether git_bayesect is right at 0.99, and its runs. It numbers commits from the newest."""
    from git_bayesect import Bisector

    dice, bisector, runs = random.Random(seed), Bisector([1.0] * (COMMITS + 1)), 0
    culprit = dice.randrange(COMMITS)
    while bisector.distribution.max() < 0.99:
        index = bisector.select()
        bisector.record(index, dice.random() < (bad if index <= culprit else good))
        runs += 1
    return bisector.distribution.argmax() == culprit, runs


def flaky(_: Lab) -> Iterator[Row]:
    for bad, good in ((0.7, 0.0), (0.3, 0.0), (0.9, 0.1)):
        ours, theirs = simulate(1000, COMMITS, 1, bad, good), [bayesect(bad, good, seed) for seed in range(100)]
        right, runs = sum(trial[0] for trial in theirs), mean(trial[1] for trial in theirs)
        yield Row(
            f"1,024 commits, failure rates {bad}/{good:g}, 1,000 simulated trials",
            f"{ours['right'] / 10}% right in {ours['runs']} runs; git_bayesect {right}% in {runs:.1f} (100 trials)",
            "98%, in fewer runs",
            ours["right"] >= 980 and ours["runs"] < runs,
        )


def real(lab: Lab) -> Iterator[Row]:
    if not lab.git_git:
        print("`real` is left out: it needs --git-git", file=sys.stderr)
        return
    sh(lab.git_git, f"git rev-list --parents e83c516331..54e85e7af1 >{lab.root}/graph")
    ours = simulate(1000, f"{lab.root}/graph@9c3592cf3c", 1, 0.975, 0.025)
    yield Row(
        "git.git, 60,429 commits, 2.5% of results wrong, 1,000 simulated trials",
        f"{ours['right'] / 10}% right in {ours['runs']} runs",
        "99% in 29",
        ours["right"] >= 990 and ours["runs"] <= 29,
    )
