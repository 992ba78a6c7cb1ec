"""Many bisects on a real fleet, while its daemons are killed, frozen, cut off and left with no room on disk.

The seed fixes the histories, and each daemon's faults and pauses. What a fault meets is up to the machine's timing.
The logs and the journal of the latest run are kept in target/chaos.
"""

import errno
import json
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lab import ENV, ROOT, Lab, Row, free_port, sh

LABELS, SLOTS, AT_ONCE = ("cpu", "cpu", "gpu", "gpu"), 3, 8
# Seconds: longer than a silent agent keeps its leases, and longer than any bisect should take.
PAST_THE_LEASE, PATIENCE = 35, 300
EVIDENCE = ROOT / "target/chaos"

Result = dict[str, Any]


class Wire:
    """A TCP proxy between one agent and the coordinator."""

    def __init__(self, port: int) -> None:
        self.listener, self.target = socket.create_server(("127.0.0.1", 0)), ("127.0.0.1", port)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.state = "up"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with self.listener, suppress(OSError):
            while True:
                threading.Thread(target=self.carry, args=[self.listener.accept()[0]], daemon=True).start()

    def carry(self, near: socket.socket) -> None:
        with near, suppress(OSError), socket.create_connection(self.target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.state != "cut":
                ready = select.select([near, far], [], [], 0.1)[0]
                # What is sent into a black hole arrives once it is gone, as TCP would see to.
                while self.state == "silent":
                    time.sleep(0.1)
                for end in ready if self.state == "up" else []:
                    if not (data := end.recv(1 << 16)):
                        return
                    (far if end is near else near).sendall(data)

    def close(self) -> None:
        self.state = "cut"
        self.listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def small_disk(path: Path) -> Iterator[Path]:
    path.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "chaos", path], capture_output=True, text=True)
    if mount.returncode:
        raise SystemExit(f"chaos fills disks of its own, so it must be allowed to mount a tmpfs: {mount.stderr}")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


class Daemon:
    """A coordinator or an agent, and what can be done to it. Each fault lasts until `wait` returns."""

    def __init__(self, name: str, disk: Path, words: list[str], env: dict[str, str], wire: Wire | None) -> None:
        self.name, self.disk, self.state, self.env, self.wire = name, disk, disk / "state", env, wire
        self.words, self.log = [*words, "--state-dir", str(self.state)], disk.parent / "logs" / f"{name}.log"
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.words, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()

    def kill(self, wait: Callable[[], object]) -> None:
        self.end()
        wait()
        self.start()

    def freeze(self, wait: Callable[[], object]) -> None:
        self.process.send_signal(signal.SIGSTOP)
        wait()
        self.process.send_signal(signal.SIGCONT)

    def part(self, state: str, wait: Callable[[], object]) -> None:
        assert self.wire
        self.wire.state = state
        wait()
        self.wire.state = "up"

    def fill(self, wait: Callable[[], object]) -> None:
        with (self.disk / "filler").open("wb", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        wait()
        (self.disk / "filler").unlink()


Fault = tuple[str, Callable[[Daemon, Callable[[], object]], None], float, float]
# Each with its least and most seconds.
KILL: Fault = ("kills", Daemon.kill, 0, 7)
FAULTS: list[Fault] = [
    KILL,
    KILL,
    ("freezes", Daemon.freeze, 1, 6),
    ("freezes past the lease", Daemon.freeze, PAST_THE_LEASE, PAST_THE_LEASE),
    ("full disks", Daemon.fill, 2, 8),
    ("full disks", Daemon.fill, 0.1, 2),
]
PARTITIONS: list[Fault] = [
    ("cuts", lambda daemon, wait: daemon.part("cut", wait), 0.2, 8),
    ("black holes", lambda daemon, wait: daemon.part("silent", wait), 1, 10),
    ("black holes past the lease", lambda daemon, wait: daemon.part("silent", wait), PAST_THE_LEASE, PAST_THE_LEASE),
]


@dataclass
class Case:
    """One bisect, and the truth about it."""

    repo: Path
    commits: list[str]
    guilty: int
    flags: list[str]
    test: str
    starts: int = 0
    id: str = ""
    shown: Counter[tuple[Any, ...]] = field(default_factory=Counter)

    @staticmethod
    def make(lab: Lab, number: int) -> "Case":
        """The histories begin with the same commits, as clones do, so bisects share mirrors and builds."""
        dice = random.Random(f"{lab.seed} case {number}")
        size = dice.randint(16, 32)
        repo, guilty = lab.history(f"repo-{number}", size), dice.randint(1, size)
        build = ["--build", "sleep 0.05; mkdir -p out && head -c 32768 /dev/urandom >out/pad && cp n out/n"]
        flags = dice.choice([[], build, [*build, "--artifact", "out", "--build-on", "cpu", "--test-on", "gpu"]])
        # The test leaves a process for the agent to end, and on a full disk fails just as the bug does.
        test = f"""{dice.choice(["", "setsid "])}sleep 3600 >&- 2>&- &
            sleep 0.2; echo testing; head -c 8192 /dev/urandom >"$BISECT_OUT/trace" || exit 1
            n=$(cat {"out/n" if flags else "n"}) || exit 1
            echo "$BISECT_COMMIT" >>"$RUNS/$tally"; [ "$n" -lt {guilty} ]"""
        return Case(repo, sh(repo, "git rev-list --reverse main").split(), guilty, flags, test)

    def tally(self) -> str:
        """The file that lists the finished tests. A `run` that failed may yet have started a bisect, with its own."""
        return f"{self.repo.name}-{self.starts}"

    def command(self) -> list[str]:
        if self.id:
            return ["resume", "--id", self.id]
        self.starts += 1
        return ["run", "--good", "good", "--detach", *self.flags, "--test", f"tally={self.tally()}; {self.test}"]

    def note(self, result: Result) -> Result:
        self.shown |= verdicts(result)
        return result


def verdicts(result: Result) -> Counter[tuple[Any, ...]]:
    keys = ("commit", "verdict", "worker", "seconds", "reason")
    return Counter(tuple(probe[key] for key in keys) for probe in result["probes"])


class Chaos:
    def __init__(self, lab: Lab, stack: ExitStack) -> None:
        self.lab, self.calm, self.closing = lab, threading.Event(), threading.Event()
        self.events: list[str] = []
        for name in ("logs", "runs", "tmp"):
            (lab.root / name).mkdir()
        # Every process below this one inherits the folder, which so marks it as ours.
        self.env = {**ENV, "TMPDIR": str(lab.root / "tmp")}
        disks = [stack.enter_context(small_disk(lab.root / f"disk-{number}")) for number in range(len(LABELS) + 1)]
        stack.callback(self.sweep)
        port, binary = free_port(), str(lab.binary)
        self.hub = Daemon("hub", disks[0], [binary, "coordinator", "--listen", f"127.0.0.1:{port}"], self.env, None)
        stack.callback(self.hub.end)
        if not within(30, (self.hub.state / "agent.token").exists):
            raise RuntimeError(f"the coordinator did not start: {self.hub.log.read_text()}")
        self.agents = []
        for number, label in enumerate(LABELS, 1):
            name, wire = f"agent-{number}", Wire(port)
            stack.callback(wire.close)
            words = [binary, "agent", "--coordinator", wire.address, "--token-file", f"{self.hub.state}/agent.token"]
            words += ["--name", name, "--slots", str(SLOTS), "--label", label]
            self.agents.append(Daemon(name, disks[number], words, {**self.env, "RUNS": f"{lab.root}/runs"}, wire))
            stack.callback(self.agents[-1].end)
        self.daemons = [self.hub, *self.agents]
        self.place = ["--coordinator", f"127.0.0.1:{port}", "--token-file", f"{self.hub.state}/admin.token"]
        self.place += ["--state-dir", f"{lab.root}/client", "--json"]

    def log(self, event: str, detail: str) -> None:
        self.events.append(event)
        with (self.lab.root / "logs/chaos.log").open("a") as log:
            print(time.strftime("%T", time.gmtime()), f"{event}: {detail}", file=log)

    def problem(self, kind: str, detail: str) -> None:
        self.log(kind, detail)
        if self.events.count(kind) <= 5:
            print(f"{kind}: {detail}", file=sys.stderr)

    def torment(self, daemon: Daemon) -> None:
        """Deals the faults like cards, so that every kind has its turn."""
        dice, is_hub = random.Random(f"{self.lab.seed} {daemon.name}"), daemon is self.hub
        deck = FAULTS + ([KILL] if is_hub else PARTITIONS)
        while True:
            for kind, fault, least, most in dice.sample(deck, len(deck)):
                # A fault of the coordinator stops all the work, so those are further apart.
                if self.calm.wait(dice.uniform(8, 24) if is_hub else dice.uniform(3, 12)):
                    return
                self.revive(daemon)
                seconds = dice.uniform(least, most)
                self.log(kind, f"{daemon.name} for {seconds:.1f} s")
                fault(daemon, partial(self.closing.wait, seconds))

    def revive(self, daemon: Daemon) -> None:
        if (code := daemon.process.poll()) is not None:
            self.problem("daemons that died", f"{daemon.name}, with {code}: {daemon.log.read_text()[-300:]}")
            daemon.start()

    def client(self, folder: Path, *words: str, meanwhile: Callable[[], object] = lambda: None) -> Any:  # noqa: ANN401
        """What the command prints, or None if it fails."""
        line, pipe = [str(self.lab.binary), words[0], *self.place, *words[1:]], subprocess.PIPE
        deadline = time.monotonic() + PATIENCE
        with subprocess.Popen(
            line, cwd=folder, env=self.env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        ) as run:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    out, said = run.communicate(timeout=1)
                    break
                meanwhile()
                if self.closing.is_set() or time.monotonic() > deadline:
                    run.kill()
        if out and run.returncode >= 0:
            return json.loads(out)
        self.log("failed commands", f"{words[0]} in {folder.name}, with {run.returncode}: {said.decode()[-300:]!r}")
        return None

    def status(self, case: Case) -> Result | None:
        result = self.client(case.repo, "status", "--id", case.id)
        return case.note(result) if result else None

    def bisect(self, case: Case) -> None:
        """Does what a patient person would: gives a failed command again, and resumes after a halt for the fleet."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and not self.closing.is_set():
            result = self.client(case.repo, *case.command(), meanwhile=lambda: case.id and self.status(case))
            if not result:
                self.closing.wait(1)
            elif case.note(result)["state"] == "running":
                case.id = result["id"]
            elif result["halt"] and result["halt"]["reason"] == "workers-unfit":
                self.log("halts", f"{case.repo.name}: {result['halt']['message']}")
            else:
                return

    def run(self, cases: list[Case]) -> None:
        with ThreadPoolExecutor(len(self.daemons)) as tormentors, ThreadPoolExecutor(AT_ONCE) as people:
            try:
                torments = [tormentors.submit(self.torment, daemon) for daemon in self.daemons]
                list(people.map(self.bisect, cases))
            except BaseException:
                self.closing.set()
                raise
            finally:
                self.calm.set()
        for torment, daemon in zip(torments, self.daemons, strict=True):
            torment.result()
            self.revive(daemon)

    def judge(self, case: Case) -> int:
        """Returns how many test runs had finished, and yet were made again."""
        name, result = f"{case.repo.name} ({case.id})", case.id and self.status(case)
        if not result:
            self.problem("unfinished", f"{name} has no status")
            return 0
        if result["culprit"] not in (None, case.commits[case.guilty]):
            self.problem("wrong culprits", f"{name} names {result['culprit']}, not {case.commits[case.guilty]}")
        if result["state"] != "found" or not result["verified"]:
            self.problem(
                "unfinished", f"{name} is {result['state']}, unverified: {result['halt'] or result['waiting']}"
            )
        for verdict in case.shown - verdicts(result):
            self.problem("lost results", f"{name} once showed {verdict}")
        for commit, word, *rest in case.shown:
            if word != ("bad" if case.commits.index(commit) >= case.guilty else "good"):
                self.problem("false verdicts", f"{name} calls {commit} {word}: {rest}")
        runs = self.lab.root / "runs" / case.tally()
        finished = Counter(runs.read_text().split() if runs.exists() else [])
        recorded = Counter(probe["commit"] for probe in result["probes"])
        for commit in recorded - finished:
            self.problem("false verdicts", f"{name} has more verdicts on {commit} than tests ran to their end")
        return sum(count for commit, count in (finished - recorded).items() if commit in recorded)

    def marked(self) -> dict[int, str]:
        """The processes that descend from this trial, with their command lines."""
        marker, found = f"TMPDIR={self.env['TMPDIR']}".encode(), {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if marker in (variables := (folder / "environ").read_bytes().split(b"\0")):
                    words = (folder / "cmdline").read_bytes().split(b"\0")
                    words += [variable for variable in variables if variable.startswith(b"BISECT_OUT=")]
                    found[int(folder.name)] = b" ".join(words).decode(errors="replace")
        return found

    def sweep(self) -> None:
        for pid in self.marked():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def spooled(self) -> list[Path]:
        return [path for agent in self.agents for path in agent.state.glob("agents/*/spool/*")]

    def look_for_leftovers(self) -> None:
        # Agents may still be handing in what a fault held up.
        within(PAST_THE_LEASE, lambda: not self.spooled())
        for daemon in reversed(self.daemons):
            self.revive(daemon)
            daemon.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                daemon.process.wait(30)
        within(3, lambda: not self.marked())
        for pid, line in self.marked().items():
            self.problem("leftover processes", f"{pid}: {line}")
        states = [self.lab.root / "client", *(daemon.state for daemon in self.daemons)]
        left = [*self.spooled(), *(self.lab.root / "tmp").iterdir()]
        # The names that the tempfile crate and git give.
        left += [path for state in states for pattern in (".tmp*", "tmp_*") for path in state.rglob(pattern)]
        for state in states:
            sh(self.lab.root, f"polysect gc --state-dir {state}")
            left += state.glob("checkouts/*")
        for path in left:
            self.problem("leftover files", str(path.relative_to(self.lab.root)))

    def keep_evidence(self) -> None:
        shutil.rmtree(EVIDENCE, ignore_errors=True)
        shutil.copytree(self.lab.root / "logs", EVIDENCE)
        for journal in self.hub.state.glob("journal*"):
            shutil.copy(journal, EVIDENCE)


def within(seconds: float, holds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.1)
    return holds()


def measure(lab: Lab) -> Iterator[Row]:
    with ExitStack() as stack:
        chaos, started = Chaos(lab, stack), time.monotonic()
        stack.callback(chaos.keep_evidence)
        cases = [Case.make(lab, number) for number in range(lab.bisects)]
        chaos.run(cases)
        # Only what is on disk counts as kept.
        chaos.hub.kill(lambda: None)
        repeated = sum(map(chaos.judge, cases))
        chaos.look_for_leftovers()
    events = Counter(chaos.events)
    faults = ", ".join(f"{events[kind]} {kind}" for kind in dict.fromkeys(fault[0] for fault in FAULTS + PARTITIONS))
    checks = ["wrong culprits", "unfinished", "lost results", "false verdicts"]
    checks += ["leftover processes", "leftover files", "daemons that died"]
    yield Row(
        f"{lab.bisects} bisects with real processes (seed {lab.seed}), under {faults}",
        ", ".join(f"{events[check]} {check}" for check in checks)
        + f"; {sum(case.shown.total() for case in cases):,} verdicts in {time.monotonic() - started:.0f} s; "
        f"{repeated} finished tests repeated, {events['halts']} halts resumed, "
        f"{events['failed commands']} commands given again",
        "no wrong culprit, no lost result, no leftover process or folder",
        not any(events[check] for check in checks),
    )
