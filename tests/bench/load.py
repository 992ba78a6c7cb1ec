"""A coordinator under many light agents and many bisects. The work is done by cli/examples/load.rs."""

import json
import shlex
from collections.abc import Iterator

from lab import Lab, Row, sh

AGENTS, BISECTS = 1000, 100
COSTS = {"cpu_seconds": "processor time", "seconds": "time", "megabytes": "memory"}


def trial(lab: Lab, agents: int, bisects: int, most_steps: int = 64) -> dict[str, float]:
    words = (lab.binary.parent / "examples/load", lab.binary, agents, bisects, most_steps)
    return dict(json.loads(sh(lab.root, shlex.join(map(str, words)))))


def one_bisect(lab: Lab) -> Iterator[Row]:
    trials = [trial(lab, 100, 1, most_steps=100) for _ in range(5)]
    planned, leased = (max(each[name] for each in trials) for name in ("receipt_p99_ms", "p99_ms"))
    yield Row(
        "100 slots on one bisect, the worst of five trials",
        f"at the 99th percentile, a result is planned for in {planned:.0f} ms; its agent's next lease comes after "
        f"{leased:.0f} ms, which includes waiting until there is a useful probe",
        "50 ms",
        planned <= 50 and all(each["right"] == each["bisects"] for each in trials),
    )


def measure(lab: Lab) -> Iterator[Row]:
    fleets, crowds = (AGENTS, AGENTS // 10), (BISECTS, BISECTS // 10)
    trials = {(agents, bisects): trial(lab, agents, bisects) for bisects in crowds for agents in fleets}
    full = trials[AGENTS, BISECTS]
    yield Row(
        f"{AGENTS:,} connected agents and {BISECTS} bisects at once",
        f"{full['right']} of {full['bisects']} right, from {full['results']:,} results in {full['seconds']:.1f} s; "
        f"from a result to the next lease {full['p50_ms']:.1f} ms at the median and {full['p99_ms']:.1f} ms at the "
        f"99th percentile; coordinator {full['megabytes']:.0f} MB",
        "all right; 50 ms at the 99th percentile; 500 MB",
        full["right"] == full["bisects"] and full["p99_ms"] < 50 and full["megabytes"] < 500,
    )
    growths = [(f"bisects, with {agents:,} agents", (agents, crowds[1]), (agents, BISECTS)) for agents in fleets]
    growths += [(f"agents, with {bisects} bisects", (fleets[1], bisects), (AGENTS, bisects)) for bisects in crowds]
    for what, few, many in growths:
        small, large = trials[few], trials[many]
        # The kernel counts processor time in hundredths of a second, so a short trial may show none.
        ratios = {cost: large[cost] / max(small[cost], 0.01) for cost in COSTS}
        wrong = small["bisects"] + large["bisects"] - small["right"] - large["right"]
        parts = [
            f"{ratios[cost]:.1f} times the {COSTS[cost]} ({small[cost]:.4g} to {large[cost]:.4g})" for cost in COSTS
        ]
        yield Row(
            f"Ten times the {what}",
            "; ".join(parts + [f"{wrong} not right"] * bool(wrong)),
            "12 times each (seconds, MB)",
            not wrong and max(ratios.values()) <= 12,
        )
