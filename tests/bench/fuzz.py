"""Coverage-guided fuzzing of our own parsers. The targets are in tests/fuzz, and what fails is kept in target/fuzz."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from lab import ENV, ROOT, Lab, Row, sh

CRATE, FINDINGS = ROOT / "tests/fuzz", ROOT / "target/fuzz"
HANG_SECONDS = 10

EDIT = dict(id="a", kind="add", semantic=True, behaviour="b", likelihood=80, dependency="d", precedent="p")
VERDICT = dict(
    target_behaviour="t",
    has_compile_error=False,
    behaviour_change="intro",
    behaviour_confidence=90,
    sem_edits=[EDIT],
    counterfactual_fix="é",
    reasoning_chain=["a", "b"],
    reflection="r",
    bisect_mark="bad",
)

# Each target, with what it reads and the inputs that it starts from.
TARGETS = {
    "logs": (
        "bisect logs",
        [
            "# bad: [aaa] x\n# good: [bbb] y\ngit bisect start 'HEAD' 'v1' '--' 'a b'\ngit bisect skip ccc\n",
            "git bisect start --first-parent --term-new=fixed --term-old broken\r\ngit-bisect fixed a\r\n",
            'git bisect terms\ngit bisect good a "b"\ngit bisect bad c\ngit bisect reset\n',
        ],
    ),
    "ranges": (
        "ranges, revisions and PATH:LINES",
        ["range good..main~1", "range main^! --not good", "commit :/1", "commit HEAD@{0}^", "lines src/lib.rs:1-40"],
    ),
    "values": (
        "times, sizes, rigs and other values",
        ["1h 30m", "1.5e3", "500MiB", "me@[::1]:~/é", "a..b=~/f.patch", "255=skip", "./a/../b", "https://u@h/v1/"],
    ),
    "tokens": (
        "tokens",
        [f"polysect.admin.own.{'0a' * 32}.{'F9' * 32}\n", f"\ufeffpolysect.agent.site.{'1' * 64}.{'2' * 64}"],
    ),
    "replies": (
        "model replies",
        [
            json.dumps(VERDICT),
            '<think>{}</think>```json\n{"bisect_mark": "Good"}\n```',
            '{"commits": [" abcdef0", "0123"]}',
            '{"reason": "r", "confidence": 100, "same_failure": true}',
        ],
    ),
    "traces": (
        "stack traces",
        [
            'Traceback (most recent call last):\n  File "/v/site-packages/app/core.py", line 20, in f\nKeyError: 1\n',
            "panicked at src/lib.rs:5:9:\n at /rustc/0a/library/std/src/lib.rs:6\n\x1b[1m/w/core/src/lib.rs\x1b[0m:3\n",
            "\tat a.b.C$D.<init>(C.java:12)\nCaused by: E\n\tat a.ui.MainKt.main(Main.kt:3)\n",
            "\t2: from b.rb:5:in `h'\nb.rb:1:in `f'\n#3 0x55 in main () at ..\\main.c:10\nfile main.c, line 60.\n",
        ],
    ),
    "reports": (
        "reports of suites",
        [
            '<testsuite><testcase classname="a.b" name="c&lt;"><failure message="m"/></testcase></testsuite>',
            "1..2\n    # Subtest: s\n    1..1\n    not ok 1 a\n      ---\n      message: m\n      ...\nok 1 s # SKIP\n",
            "[ 1.0] # selftests: x\n# ok 1 a\nBail out!\n",
            'a,Pass,0.1\n"b,c",UnexpectedImprovement(Fail)\n',
        ],
    ),
    "diffs": (
        "diffs",
        [
            "diff --git a/x y b/x y\n--- a/x y\n+++ b/x y\n@@ -1 +1,2 @@\n+a\n b\n@@ -8,2 +9,0 @@ f()\n-c\n--- d\n",
            'diff --git "a/\\303" "b/\\303"\nnew file mode 100644\n@@ -0,0 +1 @@\n+é\n\\ No newline at end of file\n',
            "commit 1\ndiff --git a/f b/g\nrename from f\ndiff --git a/i b/i\nGIT binary patch\nliteral 0\n",
        ],
    ),
}
# The files that those inputs name.
FILES = "app/core.py src/lib.rs core/src/lib.rs src/a/b/C.java kotlin/ui/Main.kt b.rb main.c".split()


def build() -> Path:
    """Only the workspace's own crates are instrumented. Cargo keeps them apart from those of a normal build."""
    env = {**os.environ, "RUSTC_WORKSPACE_WRAPPER": str(CRATE / "instrument.sh")}
    # With --workspace, dependencies get their usual features and need not be built again.
    cargo = ["cargo", "build", "--locked", "--workspace", "--bin", "fuzz", "--features", "polysect-fuzz/libfuzzer"]
    # Reading a stack trace is mostly matching.
    cargo += ["--config", "profile.dev.package.regex-automata.opt-level=1"]
    subprocess.run([*cargo, "--target-dir", str(ROOT / "target")], cwd=ROOT, env=env, check=True)
    return ROOT / "target/debug/fuzz"


def measure(lab: Lab) -> Iterator[Row]:
    program, repo = build(), lab.history("repo", 3)
    for name in FILES:
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).touch()
    sh(repo, "git add . && git commit -qm files")
    FINDINGS.mkdir(exist_ok=True)
    for target, (what, seeds) in TARGETS.items():
        corpus = lab.root / target
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_text(seed, encoding="utf-8")
        flags = [f"-max_total_time={lab.seconds}", f"-timeout={HANG_SECONDS}", f"-seed={lab.seed}", "-max_len=16384"]
        flags += ["-print_final_stats=1", f"-artifact_prefix={FINDINGS}/{target}-"]
        env = {**ENV, "FUZZ_TARGET": target}
        done = subprocess.run([program, *flags, corpus], cwd=repo, env=env, capture_output=True)
        said = done.stderr.decode(errors="replace")
        edges = [int(count) for count in re.findall(r"^#\d+.* cov: (\d+)", said, re.MULTILINE)] or [0]
        inputs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", said)))
        outcome = "no panic and no hang"
        if done.returncode:
            print(said[-6000:], file=sys.stderr)
            outcome = f"{'a hang' if 'libFuzzer: timeout' in said else 'a crash'}, kept in target/fuzz"
        yield Row(
            f"Fuzzing {what} for {lab.seconds} s",
            f"{outcome}; {inputs:,} inputs; coverage grew from {edges[0]:,} to {edges[-1]:,} edges",
            "no panic and no hang",
            # Coverage that stands still means that the parser was not reached.
            not done.returncode and edges[-1] > edges[0],
        )
