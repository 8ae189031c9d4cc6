#!/usr/bin/env python3
"""Draws the speed-up over the peers: lockstep bench --json | scripts/chart.py > docs/speed.svg

The peers' times are those in the tables of docs/performance.md. The last line of `lockstep infer --json` adds a model.
"""

import json
import sys
from pathlib import Path

LEFT, UNIT, ROW, TOP = 200, 90, 18, 50


def peer_times() -> dict[str, float]:
    """The column "Peer" of the page's tables for the GPU, by case and in the page's order."""
    page = Path(__file__).parent.parent / "docs" / "performance.md"
    times: dict[str, float] = {}
    for table in page.read_text().partition("## On a CPU")[0].split("\n\n"):
        if table.startswith("| Case |"):
            header, _, *rows = (
                [cell.strip(" `") for cell in line.split("|")]
                for line in table.splitlines()
            )
            cells = {row[1]: row[header.index("Peer")] for row in rows}
            times |= {c: float(ms.replace(",", "")) for c, ms in cells.items() if ms}
    return times


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(ratios: dict[str, float], device: str) -> list[str]:
    most, bottom = int(max(ratios.values())) + 1, TOP + ROW * len(ratios)
    size = f'width="{LEFT + UNIT * most + 30}" height="{bottom + 25}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
        text(10, 25, f"Times as fast as the CUDA peer, on {device}"),
    ]
    for times in range(1, most + 1):
        x, colour = LEFT + UNIT * times, "#000" if times == 1 else "#ddd"
        parts.append(f'<path d="M{x} {TOP - 5}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, bottom + 15, f"{times}×", "middle"))
    for row, (case, ratio) in enumerate(ratios.items()):
        y, colour = TOP + ROW * row, "#2a6fb0" if ratio >= 1 else "#c2502e"
        bar = f'x="{LEFT}" y="{y}" width="{UNIT * ratio:.0f}" height="{ROW - 5}"'
        parts.append(f'<rect {bar} fill="{colour}"/>')
        parts.append(text(LEFT - 8, y + 11, case, "end"))
        parts.append(text(LEFT + UNIT * max(ratio, 1) + 5, y + 11, f"{ratio:.1f}"))
    return [*parts, "</svg>"]


def main() -> None:
    peers = peer_times()
    try:
        runs = [json.loads(line) for line in sys.stdin if line.strip()]
        own = {run["case"]: run["ms"] for run in runs}
        ratios = {case: ms / own[case] for case, ms in peers.items() if case in own}
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        sys.exit(f"error: the input is not from `lockstep bench --json`: {error!r}")
    if not ratios:
        sys.exit("error: no case in the input has a peer")
    print("\n".join(draw(ratios, runs[0]["device"].partition("(")[2].rstrip(")"))))


if __name__ == "__main__":
    main()
