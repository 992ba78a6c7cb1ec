"""Large histories and large artifacts."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from lab import ENV, Lab, Row, peak_megabytes, sh, simulate, timed

TEST = "test ! -e bug"


def large(lab: Lab) -> Iterator[Row]:
    repo = lab.history("repo", 200_000, guilty_merge=6_180)
    culprit = sh(repo, "git rev-parse culprit")
    ours = timed(repo, lab.run(repo, f"-- {TEST}"), culprit)
    listing = timed(repo, "git rev-list --parents good..main >../listing; git rev-parse culprit", culprit)
    git = timed(repo, f"git bisect start main good && git bisect run {TEST}", culprit)
    yield Row(
        "200,000 commits with 10,000 merges, instant test",
        f"{ours / git:.3f} of git's time ({ours:.1f} s and {git:.0f} s; listing the commits takes {listing:.1f} s)",
        "0.05",
        ours / git <= 0.05,
    )


def watched(repo: Path, line: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command that must succeed."""
    started, peak, quiet = time.monotonic(), 0.0, subprocess.DEVNULL
    with subprocess.Popen(f"exec {line}", shell=True, cwd=repo, env=ENV, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.01)
    assert process.returncode == 0
    return time.monotonic() - started, peak


def huge(lab: Lab) -> Iterator[Row]:
    figures = []
    for commits in (100_000, 1_000_000):
        repo = lab.history(f"repo-{commits}", commits, guilty_merge=commits // 33)
        figures.append(watched(repo, lab.run(repo, f"-- {TEST}")))
    (small, _), (seconds, megabytes) = figures
    choice = simulate(5, "merges:1000000", 1, 1, 0)["slowest_choice_ms"]
    yield Row(
        "1,000,000 commits with merges",
        f"a probe chosen in at most {choice:.0f} ms; {megabytes:.0f} MB; "
        f"{seconds:.1f} s in all, {seconds / small:.1f} times as long as 100,000",
        "100 ms; 500 MB; 12 times",
        choice < 100 and megabytes < 500 and seconds / small <= 12,
    )


def artifact(lab: Lab) -> Iterator[Row]:
    repo = lab.history("repo", 1)
    with lab.fleet("hub", "--label cpu", "--label gpu") as (client, daemons):
        build = "--build-on cpu --artifact out --build 'head -c 1073741824 /dev/urandom >out'"
        test = "--test-on gpu --test '[ $(wc -c <out) = 1073741824 ] || exit 255; [ $(cat n) = 0 ]'"
        _, peak = watched(repo, lab.run(repo, f"{client} --deterministic {build} {test}"))
        peaks = [peak, *map(peak_megabytes, daemons)]
    names = ("client", "coordinator", "builder", "tester")
    measured = ", ".join(f"{name} {peak:.0f} MB" for name, peak in zip(names, peaks, strict=True))
    yield Row("A 1 GiB artifact through a fleet", measured, "200 MB each", max(peaks) < 200)
