"""The search below the culprit."""

import json
import random
from collections.abc import Iterator
from statistics import mean

from lab import Lab, Row, sh

TRIALS = 10
COMMIT = "git -c user.name=D -c user.email=d@example.org commit -qm"


def bumps(lab: Lab) -> Iterator[Row]:
    inner, outer, log = lab.history("inner", 1000), lab.history("outer", 0), lab.root / "builds"
    sh(outer, f"git -c protocol.file.allow=always submodule -q add {inner} dep")
    for place in ("good", "main"):
        sh(outer, f"git -C dep checkout -q {place} && git add -A && {COMMIT} {place}")
    sh(outer, "git tag -f good HEAD^")

    def builds(line: str, culprit: str) -> int:
        log.write_text("")
        result = json.loads(sh(lab.root, line))
        assert [result, *result["below"]][-1]["culprit"] == culprit
        return len(log.read_text())

    rng = random.Random(lab.seed)
    for mode in ("--deterministic", ""):
        alone, inside = [], []
        for number in rng.sample(range(1, 1001), TRIALS):
            culprit = sh(inner, f"git rev-parse main~{1000 - number}").strip()
            flags = f"--json {mode} --build 'echo >>{log}; cat n dep/n >built; true'"
            test = f"--test 'test $(cat n) -lt {number}'"
            alone.append(builds(lab.run(inner, f"--repo {inner} {flags} {test}"), culprit))
            test = test.replace("cat n", "cat dep/n")
            sh(outer, lab.run(outer, f"{flags} --no-descend {test}"))
            inside.append(
                builds(f"polysect resume --json --repo {outer} --state-dir {outer}.state --no-descend=no", culprit)
            )
        yield Row(
            f"A bump over 1,000 commits, 1 slot, {TRIALS} trials, {mode or 'proved'}",
            f"{mean(inside):.1f} builds inside it, and {mean(alone):.1f} for those commits alone",
            "3 more",
            mean(inside) <= mean(alone) + 3,
        )


def hunks(lab: Lab) -> Iterator[Row]:
    rng, log = random.Random(lab.seed), lab.root / "runs"
    for guilty, total, most in ((2, 64, 16), (1, 500, 13)):
        repo, runs = lab.history(f"repo{total}", 0), []
        sh(repo, f"for file in $(seq {total}); do echo >$file; done; git add -A; {COMMIT} large")
        for _ in range(TRIALS):
            files = sorted(map(str, rng.sample(range(1, total + 1), guilty)))
            sh(repo, lab.run(repo, f"--deterministic --test 'echo >>{log}; ! cat {' '.join(files)} 2>/dev/null'"))
            log.write_text("")
            result = json.loads(sh(repo, f"polysect resume --json --state-dir {repo}.state --hunks"))
            assert result["hunks"]["files"] == files
            runs.append(len(log.read_text()))
        yield Row(
            f"{guilty} guilty of {total} hunks, {TRIALS} trials, --deterministic",
            f"{mean(runs):.1f} runs, and at most {max(runs)}",
            str(most),
            max(runs) <= most,
        )
