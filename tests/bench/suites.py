"""Suites with many failing tests."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from lab import ROOT, Lab, Row, sh
from sizes import watched

COMMITS = 1024
TRIALS = 20

# Reads lines of a test's name and the commit that breaks it, and writes the open tests as JUnit XML.
RUNNER = """
BEGIN { getline now <"n"; while ((getline name <ENVIRON["BISECT_TESTS"]) > 0) { wanted[name]; some = 1 } }
BEGIN { print "<testsuite>" }
!some || ("suite." $1) in wanted {
    failure = now >= $2 ? "<failure message='wrong pixels'/>" : ""
    print "<testcase classname='suite' name='" $1 "'>" failure "</testcase>"
}
END { print "</testsuite>" }
"""


def plant(lab: Lab, rng: random.Random, failing: int, passing: int) -> tuple[str, dict[str, int]]:
    """The flags for a suite that five commits break, and the commit that breaks each failing test."""
    guilty = rng.sample(range(1, COMMITS + 1), 5)
    breaks = guilty + rng.choices(guilty, k=failing - len(guilty)) + [COMMITS + 1] * passing
    rng.shuffle(breaks)
    tests = {f"pipeline.monolithic.blend.format.case_{number}": commit for number, commit in enumerate(breaks)}
    (lab.root / "tests").write_text("".join(f"{name} {commit}\n" for name, commit in tests.items()))
    (lab.root / "runner").write_text(RUNNER)
    flags = f"--json --results r.xml --test 'awk -f {lab.root}/runner {lab.root}/tests >r.xml'"
    return flags, {f"suite.{name}": commit for name, commit in tests.items() if commit <= COMMITS}


def check(repo: Path, result: dict[str, Any], planted: dict[str, int]) -> None:
    number = {entry["commit"]: int(sh(repo, f"git show {entry['commit']}:n")) for entry in result["culprits"]}
    assert {test: number[entry["commit"]] for entry in result["culprits"] for test in entry["tests"]} == planted


def culprits(lab: Lab) -> Iterator[Row]:
    repo, rng, log = lab.history("repo", COMMITS), random.Random(lab.seed), lab.root / "builds"
    for mode, most in (("--deterministic", 44), ("", 56)):
        builds = []
        for _ in range(TRIALS):
            flags, planted = plant(lab, rng, 200, 50)
            log.write_text("")
            result = sh(repo, lab.run(repo, f"{mode} {flags} --build 'echo >>{log}; cp n built'"))
            check(repo, json.loads(result), planted)
            builds.append(len(log.read_text()))
        yield Row(
            f"5 culprits and 200 tests in 1,024 commits, 1 slot, {TRIALS} trials, {mode or 'proved'}",
            f"{mean(builds):.1f} builds (from {min(builds)} to {max(builds)})",
            str(most),
            mean(builds) <= most,
        )


def simulate(*args: int) -> dict[str, float]:
    return dict(json.loads(sh(ROOT, " ".join(map(str, ["suites", *args])))))


def innocent(lab: Lab) -> Iterator[Row]:
    for flaky, trials in ((50, 200), (1000, 50)):
        ours = simulate(trials, lab.seed, 5, 200, flaky, 0)
        yield Row(
            f"The same with {flaky:,} flaky tests that have no culprit, {trials} simulated trials",
            f"a false culprit in {ours['wrong']}, a missed one in {ours['incomplete']}; "
            f"{ours['builds']} builds and {ours['runs']} runs",
            "1%",
            ours["wrong"] <= trials / 100,
        )


def reports(lab: Lab) -> Iterator[Row]:
    small, large = (simulate(5, lab.seed, 5, tests // 20, 0, tests - tests // 20) for tests in (10_000, 100_000))
    work = "100,000 tests, 5,000 of them failing"
    longest, ratio = large["longest_choice"], large["seconds"] / small["seconds"]
    yield Row(f"{work}, simulated", f"at most {1000 * longest:.0f} ms to choose a probe", "1 s", longest < 1)
    yield Row("The same against 10,000 tests", f"{ratio:.1f} times the engine's time", "12 times", ratio <= 12)

    repo, figures = lab.history("repo", COMMITS), []
    for tests in (10_000, 100_000):
        flags, planted = plant(lab, random.Random(lab.seed), tests // 20, tests - tests // 20)
        figures.append(watched(repo, lab.run(repo, flags)))
        check(repo, json.loads(sh(repo, f"polysect status --json --state-dir {repo}.state")), planted)
    (quick, _), (slow, peak) = figures
    yield Row(f"{work}, whole bisect", f"{peak:.0f} MB", "500 MB", peak < 500)
    yield Row(
        "The same against 10,000 tests",
        f"{slow / quick:.1f} times the time ({slow:.1f} s and {quick:.1f} s)",
        "12 times",
        slow / quick <= 12,
    )
