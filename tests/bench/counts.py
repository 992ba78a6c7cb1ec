"""How many test runs an answer takes, and how often it is right."""

import json
import os
import random
import shlex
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
        "12; 20",
        mean(trusting) <= 12 and round(mean(careful)) <= 20,
    )


def rounds(_: Lab) -> Iterator[Row]:
    for slots, most in ((7, 4.4), (15, 3.2)):
        taken = simulate(1000, COMMITS, slots, 1, 0)["rounds"]
        yield Row(f"1,024 commits, steady test, {slots} slots, simulated", f"{taken} rounds", str(most), taken <= most)


def growth(lab: Lab) -> Iterator[Row]:
    """A noisy number and the highest confidence keep the search going. A second one is stopped after a tenth."""
    repo = lab.history("repo", COMMITS)
    test = shlex.quote("echo time: $((1000 + 130 * ($(cat n) >= 700) + $(od -An -N2 -tu2 /dev/urandom) % 400))")

    def cost(most_runs: int) -> tuple[int, float]:
        flags = f"--json --metric 'time: ([0-9]+)' --confidence 0.999999999999999 --max-runs {most_runs}"
        before = os.times()
        sh(repo, lab.run(repo, f"{flags} --test {test} || [ $? = 4 ]"))
        after = os.times()
        runs = len(list(max(repo.with_suffix(".state").glob("bisects/*/steps"), key=os.path.getmtime).iterdir()))
        return runs, after.children_user + after.children_system - before.children_user - before.children_system

    many, slow = cost(2000)
    few, quick = cost(many // 10)
    yield Row(
        f"`--metric`, {many:,} runs against {few}",
        f"{slow / quick:.1f} times the processor time ({slow:.1f} s and {quick:.1f} s)",
        "12 times",
        slow / quick <= 12,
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
        "99%",
        ours["right"] >= 990,
    )
