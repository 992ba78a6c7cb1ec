"""What every benchmark needs: the programs, generated histories, and timed commands."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE, PEERS = ROOT / "target/release", ROOT / "target/peers"
ENV = {
    **{name: value for name, value in os.environ.items() if not name.startswith("POLYSECT_")},
    "GIT_CONFIG_GLOBAL": str(ROOT / "tests/e2e/gitconfig"),
}


@dataclass
class Row:
    work: str
    measured: str
    target: str
    met: bool


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--bins", "--examples"], cwd=ROOT, check=True)
    return RELEASE / "polysect"


def prepare(binary: Path, rows: list[str], git_only: bool) -> None:
    """Puts polysect and its examples on the path, and installs the peers that these rows need."""
    ENV["PATH"] = f"{binary.parent}:{binary.parent}/examples:{PEERS}/bin:{ENV['PATH']}"
    for crate in ("git-branchless", "bisectrunk"):
        if "races" in rows and not git_only and not (PEERS / "bin" / crate).exists():
            subprocess.run(["cargo", "install", "--locked", "--root", PEERS, crate], check=True)
    if "flaky" in rows and not (PEERS / "python").exists():
        install = [sys.executable, "-m", "pip", "install", "--target", str(PEERS / "python"), "git_bayesect"]
        subprocess.run(install, stdout=sys.stderr, check=True)
    sys.path.append(str(PEERS / "python"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def sh(folder: Path, line: str) -> str:
    done = subprocess.run(line, shell=True, cwd=folder, env=ENV, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{line}: {(done.stdout + done.stderr).decode()[-2000:]}")
    return done.stdout.decode()


def timed(folder: Path, line: str, culprit: str) -> float:
    """The seconds that a bisect takes. Its last words must name the culprit."""
    started = time.monotonic()
    said = sh(folder, f"{{ {line}; }} 2>&1")
    if culprit[:7] not in said[-1500:]:
        raise RuntimeError(f"{line} did not find {culprit}: {said[-2000:]}")
    return time.monotonic() - started


def watch_lead(folder: Path, line: str, culprit: str, clock: Callable[[int], float]) -> float:
    """Runs polysect to its answer. Returns what `clock`, given its pid, said when the culprit became the lead."""
    said, leads = "", []
    command = f"exec {line} 2>&1"
    with subprocess.Popen(command, shell=True, cwd=folder, env=ENV, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout
        for printed in run.stdout:
            said += printed
            if printed.startswith(f"Probably {culprit[:10]}"):
                leads.append(clock(run.pid))
    if f"{culprit} is the first bad commit" not in said:
        raise RuntimeError(f"{line} did not find {culprit}: {said[-3000:]}")
    return leads[-1]


def simulate(*args: object) -> dict[str, float]:
    return dict(json.loads(sh(ROOT, " ".join(map(str, ["simulate", *args])))))


def peak_megabytes(pid: int) -> float:
    """Zero once the process has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1000 for line in lines if line.startswith("VmHWM")), 0.0)


@dataclass
class Lab:
    root: Path
    git_git: Path | None
    cases: Path | None
    repos: Path | None
    model: str | None
    binary: Path
    seed: int
    bisects: int
    seconds: int
    trials: int
    git_only: bool

    def history(self, name: str, commits: int, guilty_merge: int | None = None) -> Path:
        """The tag `good` and `commits` more, each with its number in the file `n`.

        With `guilty_merge`, every twentieth commit merges a branch of ten, and that merge's branch ends in the
        commit tagged `culprit`, which adds the file `bug`.
        """
        path = self.root / name
        sh(self.root, f"git init -q -b main {name}")
        with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=path, env=ENV, stdin=subprocess.PIPE) as git:
            assert git.stdin
            for n in range(commits + 1):
                parents = [n - 1] if n else []
                if guilty_merge is not None and n:
                    parents = {11: [n - 11], 0: [n - 1, n - 10]}.get(n % 20, parents)
                guilty = guilty_merge is not None and n - 20 * guilty_merge in (10, 20)
                lines = [f"commit refs/heads/main\nmark :{n + 1}\ncommitter D <d@example.org> {10**9 + n} +0000"]
                lines += [f"data {len(str(n))}\n{n}"]
                lines += [f"{'merge' if place else 'from'} :{parent + 1}" for place, parent in enumerate(parents)]
                lines += [f"M 644 inline n\ndata {len(str(n))}\n{n}"] + ["M 644 inline bug\ndata 0"] * guilty
                if n == 0 or guilty and n % 20:
                    lines += [f"reset refs/tags/{'culprit' if n else 'good'}\nfrom :{n + 1}"]
                git.stdin.write(("\n".join(lines) + "\n").encode())
        sh(path, "git reset -q --hard")
        return path

    def run(self, repo: Path, flags: str) -> str:
        """The command line of a polysect run with a state folder of its own."""
        return f"polysect run --good good --state-dir {repo}.state {flags}"

    @contextmanager
    def fleet(self, name: str, *agents: str) -> Iterator[tuple[str, list[int]]]:
        """Yields a client's flags, and the ids of the coordinator and of the agents with these flags."""
        address, home, processes = f"127.0.0.1:{free_port()}", self.root / name, []

        def start(words: str) -> None:
            processes.append(subprocess.Popen(["polysect", *words.split()], env=ENV, stderr=subprocess.DEVNULL))

        try:
            start(f"coordinator --listen {address} --state-dir {home}")
            while not (home / "agent.token").exists():
                time.sleep(0.05)
            for number, flags in enumerate(agents):
                place = f"--token-file {home}/agent.token --state-dir {home}-{number} --name a{number}"
                start(f"agent --coordinator {address} {place} {flags}")
            yield f"--coordinator {address} --token-file {home}/admin.token", [process.pid for process in processes]
        finally:
            for process in processes:
                process.terminate()
                process.wait()
