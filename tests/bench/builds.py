"""Processor time on real builds, beside git from the same starting tree; docs/performance.md describes the cases."""

import json
import os
import random
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from statistics import geometric_mean, mean

from cases import listed
from lab import Lab, Row, sh, watch_lead

COMMITS, ONE_IN, TRIALS = 1024, 32, 20


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_so_far(pid: int) -> float:
    """The processor time of a process, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Cost:
    seconds: float
    builds: int
    lead_seconds: float = 0


@dataclass
class Tree:
    """A fresh clone at the bad end, with a compiler cache of its own."""

    case: dict[str, str]
    path: Path
    compiler: str

    @staticmethod
    def make(lab: Lab, case: dict[str, str], source: Path, start: str, name: str) -> "Tree":
        tree = Tree(case, lab.root / f"{case['name']}-{start}-{name}", "ccache cc" if start == "ccache" else "cc")
        sh(lab.root, f"git clone -q --shared {source} {tree.path} && git -C {tree.path} checkout -q {case['bad']}")
        if start != "nothing":
            sh(tree.path, f"{tree.build()}; rm {tree.path}.builds")
        return tree

    def build(self) -> str:
        variables = f"export CC='{self.compiler}' CCACHE_DIR={self.path}.ccache"
        return f"echo >>{self.path}.builds; {variables}; {self.case['build']}"

    def builds(self) -> int:
        return len(Path(f"{self.path}.builds").read_text())

    def git(self) -> Cost:
        step, started = f"( {self.build()} ) || exit 125; {self.case['test']}", children_seconds()
        start = f"git bisect start {self.case['bad']} {self.case['good']}"
        said = sh(self.path, f"{start} && git bisect run sh -c {quote(step)}; true")
        assert self.case["culprit"] in said[-20000:], f"{self.path.name}: git said {said[-2000:]}"
        return Cost(children_seconds() - started, self.builds())

    def polysect(self, flags: str = "") -> Cost:
        case, started = self.case, children_seconds()
        steps = f"--build {quote(self.build())} --test {quote(case['test'])}"
        line = f"polysect run --good {case['good']} --state-dir {self.path}.state {flags} {steps}"
        lead = watch_lead(self.path, line, case["culprit"], seconds_so_far)
        return Cost(children_seconds() - started, self.builds(), lead)


def ratios(lab: Lab, case: dict[str, str], source: Path) -> tuple[dict[str, float], str]:
    """polysect's processor time over git's, for each way of starting; and the figures behind them."""

    def tree(start: str, name: str) -> Tree:
        return Tree.make(lab, case, source, start, name)

    git = {start: tree(start, "git").git() for start in ("warm", "ccache", "nothing")}
    symptom = f"--symptom {quote(case['symptom'])}"
    fresh = tree("nothing", "polysect").polysect()
    found = {
        "`--in-place`": tree("warm", "polysect").polysect("--in-place").seconds / git["warm"].seconds,
        "with `--symptom`": tree("warm", "symptom").polysect(f"--in-place {symptom}").seconds / git["warm"].seconds,
        "warm ccache": tree("ccache", "polysect").polysect().seconds / git["ccache"].seconds,
        "from nothing, lead": fresh.lead_seconds / git["nothing"].seconds,
        "proved": fresh.seconds / git["nothing"].seconds,
    }
    return found, f"{fresh.builds} builds; git makes {git['nothing'].builds} in {git['nothing'].seconds:.0f} s"


def in_words(found: dict[str, float]) -> str:
    return "; ".join(f"{way} {ratio:.2f}" for way, ratio in found.items())


def real(lab: Lab) -> Iterator[Row]:
    limits, each_case = (1.2, 0.9, 1.2, 1.15, 1.5), []
    target = "; ".join(map(str, limits))

    def row(work: str, found: dict[str, float], more: str = "") -> Row:
        return Row(work, in_words(found) + more, target, all(map(float.__le__, found.values(), limits)))

    for case, source in listed(lab, "builds.json"):
        if case.get("in_broken_stretch"):
            cost = Tree.make(lab, case, source, "nothing", "polysect").polysect()
            yield Row(case["name"], f"{cost.builds} builds in {cost.seconds:.0f} s", "45 builds", cost.builds <= 45)
            continue
        found, figures = ratios(lab, case, source)
        each_case.append(found)
        yield row(f"{case['name']}, processor time over git's", found, f" ({figures})")
    if each_case:
        yield row("Geometric mean", {way: geometric_mean(found[way] for found in each_case) for way in each_case[0]})


def prebuilt(lab: Lab) -> Iterator[Row]:
    repo, dice = lab.history("nightlies", COMMITS), random.Random(lab.seed)
    hashes = sh(repo, "git rev-list --reverse HEAD").split()
    (lab.root / "list").write_text("\n".join(hashes[::ONE_IN]))
    counts: dict[str, list[int]] = {"build": [], "fetch": []}
    for trial in range(TRIALS):
        culprit = dice.randint(1, COMMITS)
        steps = " ".join(f"--{step} 'echo >>{lab.root}/{step}{trial}; cp n out'" for step in counts)
        flags = f"--json --prebuilt {lab.root}/list {steps} --test '[ $(cat out) -lt {culprit} ]'"
        assert json.loads(sh(repo, lab.run(repo, flags)))["culprit"] == hashes[culprit]
        for step, made in counts.items():
            made.append(len((lab.root / f"{step}{trial}").read_text()))
    yield Row(
        f"1,024 commits, one in {ONE_IN} prebuilt, {TRIALS} trials",
        "; ".join(f"{step}: mean {mean(made):.1f}, most {max(made)}" for step, made in counts.items()),
        "9; 10",
        max(counts["build"]) <= 9 and max(counts["fetch"]) <= 10,
    )
