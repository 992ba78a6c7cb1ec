"""Wall time with tests that sleep. The trials overlap, since they mostly wait."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from lab import Lab, Row, sh, timed, watch_lead

COMMITS, SECONDS, SIGMA, TRIALS, RIG_TRIALS = 1000, 20, 0.6, 20, 10
PEERS = ("git-branchless", "bisectrunk")


class Races:
    def __init__(self, lab: Lab, pool: ThreadPoolExecutor) -> None:
        self.lab, self.pool, self.started = lab, pool, 0
        self.origin = lab.history("origin", COMMITS)
        self.hashes = sh(self.origin, "git rev-list --reverse main").split()

    def start(self, culprit: int, race: Callable[[Path, str], float]) -> Future[float]:
        """Each gets a clone of its own, and a moment to start up alone."""
        self.started += 1
        sh(self.lab.root, f"git clone -q origin r{self.started}")
        future = self.pool.submit(race, self.lab.root / f"r{self.started}", self.hashes[culprit])
        time.sleep(2)
        return future

    def tool(self, name: str, slots: int, culprit: int, seconds: list[float]) -> Future[float]:
        """The test takes `seconds[n]` at commit number n."""

        def race(repo: Path, answer: str) -> float:
            test = repo.with_suffix(".sh")
            repo.with_suffix(".times").write_text("".join(f"{each:.3f}\n" for each in seconds))
            test.write_text(
                f'#!/bin/sh\nn=$(cat n)\nsleep $(sed -n "$((n + 1))p" {repo}.times)\n[ $n -lt {culprit} ]\n'
            )
            test.chmod(0o755)
            if name == "git-branchless":
                # Its hooks run several times at each checkout, and the search does not need them.
                sh(repo, "git branchless init --main-branch main && rm .git/hooks/*")
            lines = {
                "polysect": self.lab.run(repo, f"-j {slots} -- {test}"),
                "deterministic": self.lab.run(repo, f"--deterministic -j {slots} -- {test}"),
                "git": f"git bisect start main good && git bisect run {test}",
                "git-branchless": f"git branchless test run --bisect -j {slots} -x {test} 'good:main - good'",
                "bisectrunk": f"bisectrunk bisect --repo . --good good --bad main --jobs {slots} --run {test} "
                f"--no-verify-endpoints --run-dir {repo}.run --cache-dir {repo}.cache",
            }
            return timed(repo, lines[name], answer)

        return self.start(culprit, race)

    def one_rig(self, culprit: int, leads: list[float]) -> Future[float]:
        """Adds to `leads` the seconds until the culprit is the lead."""

        def race(repo: Path, answer: str) -> float:
            with self.lab.fleet(f"{repo.name}-hub", "--slots 8 --label cpu", "--label gpu") as (client, _):
                build = f"--build-on cpu --artifact out --build 'sleep {2 * SECONDS}; cp n out'"
                test = f"--test-on gpu --test 'sleep {SECONDS}; [ $(cat out) -lt {culprit} ]'"
                line, started = self.lab.run(repo, f"{client} {build} {test}"), time.monotonic()
                leads.append(watch_lead(repo, line, answer, lambda _: time.monotonic() - started))
                return time.monotonic() - started

        return self.start(culprit, race)


def rig(lab: Lab) -> Iterator[Row]:
    dice, leads = random.Random(lab.seed), list[float]()
    with ThreadPoolExecutor(2 * RIG_TRIALS) as pool:
        races, culprits = Races(lab, pool), [dice.randint(1, COMMITS) for _ in range(RIG_TRIALS)]
        serial = [races.tool("git", 1, culprit, [3.0 * SECONDS] * (COMMITS + 1)) for culprit in culprits]
        ours = [races.one_rig(culprit, leads) for culprit in culprits]
    git = mean(future.result() for future in serial)
    proved, lead = mean(future.result() for future in ours) / git, mean(leads) / git
    yield Row(
        f"1,000 commits, one rig and 8 builders, builds twice as long as tests, {RIG_TRIALS} trials",
        f"the lead by {lead:.2f} of git's time; proved by {proved:.2f}",
        "0.55; 0.78",
        lead <= 0.55 and proved <= 0.78,
    )


def measure(lab: Lab) -> Iterator[Row]:
    parallel = ("polysect", "deterministic", *(() if lab.git_only else PEERS))
    dice, tools = random.Random(1), (*parallel, "git")
    with ThreadPoolExecutor(200) as pool:
        races, culprit = Races(lab, pool), dice.randint(1, COMMITS)
        even = [float(SECONDS)] * (COMMITS + 1)
        rounds = {(name, n): races.tool(name, n, culprit, even) for name in parallel for n in (7, 15)}
        uneven: dict[str, list[Future[float]]] = {name: [] for name in tools}
        for _ in range(TRIALS):
            seconds = [SECONDS * dice.lognormvariate(-(SIGMA**2) / 2, SIGMA) for _ in even]
            culprit = dice.randint(1, COMMITS)
            for name in tools:
                uneven[name].append(races.tool(name, 7, culprit, seconds))

    took = {key: future.result() / SECONDS for key, future in rounds.items()}
    yield Row(
        "1,000 commits, even test times: rounds on 7 and on 15 slots",
        "; ".join(f"{name} {took[name, 7]:.2f} and {took[name, 15]:.2f}" for name in parallel),
        "4 and 3 with `--deterministic`",
        took["deterministic", 7] < 4.5 and took["deterministic", 15] < 3.5,
    )
    means = {name: mean(future.result() for future in futures) for name, futures in uneven.items()}
    proved, trusted = (means[name] / means["git"] for name in ("polysect", "deterministic"))
    yield Row(
        f"1,000 commits, 7 slots, log-normal test times, {TRIALS} trials",
        f"{proved:.2f} of git's time; {trusted:.2f} with `--deterministic` ("
        + ", ".join(f"{name} {means[name]:.0f} s" for name in tools)
        + ")",
        "0.45; 0.35",
        proved <= 0.45 and trusted <= 0.35,
    )
