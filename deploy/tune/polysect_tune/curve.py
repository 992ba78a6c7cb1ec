"""The loss curve, as a table and as a picture."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    number: int
    loss: float
    learning_rate: float
    tokens: int
    seconds: float


def table(steps: list[Step]) -> str:
    return "step,loss,learning_rate,tokens,seconds\n" + "".join(
        f"{step.number},{step.loss:.6f},{step.learning_rate:.3g},{step.tokens},{step.seconds:.1f}\n" for step in steps
    )


def picture(steps: list[Step]) -> str:
    # Logarithmic, or the early drop from learning the answer's form would flatten the rest.
    logs = [math.log10(max(step.loss, 1e-6)) for step in steps]
    low, high = math.floor(min(logs)), math.floor(max(logs)) + 1

    def x(number: int) -> str:
        return f"{70 + 540 * (number - 1) / max(1, len(steps) - 1):.1f}"

    def y(log: float) -> str:
        return f"{310 - 270 * (log - low) / (high - low):.1f}"

    points = " ".join(f"{x(step.number)},{y(log)}" for step, log in zip(steps, logs, strict=True))
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 360" font-family="sans-serif" font-size="12">',
        '<rect width="640" height="360" fill="white"/>',
        '<text x="70" y="22" font-size="14">Training loss per label token</text>',
        *(
            f'<path d="M70 {y(power)}H610" stroke="#ccc"/>'
            f'<text x="62" y="{y(power)}" dy="4" text-anchor="end">{10.0**power:g}</text>'
            for power in range(low, high + 1)
        ),
        *(
            f'<text x="{x(number)}" y="328" text-anchor="middle">{number}</text>'
            for number in sorted({1 + (len(steps) - 1) * quarter // 4 for quarter in range(5)})
        ),
        '<text x="340" y="348" text-anchor="middle">step</text>',
        f'<polyline points="{points}" fill="none" stroke="#0969da" stroke-width="1.5"/>',
        f'<circle cx="{x(len(steps))}" cy="{y(logs[-1])}" r="3" fill="#0969da"/>',
        "</svg>\n",
    ]
    return "\n".join(parts)
