#!/usr/bin/env python3
"""Draws docs/speed.svg, the README's chart, from the first table of docs/performance.md."""

from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LEFT, LONGEST, ROW = 100, 480, 58
COLOURS = {"denseflow": "#1a7f5a", "OpenCV CUDA": "#999"}


def flow_only_rates() -> dict[str, list[float]]:
    """Each algorithm's pairs per second: ours, and then the peer's."""
    text = (DOCS / "performance.md").read_text(encoding="utf-8")
    table = text[text.index("| Pairs/s |") :].split("\n\n")[0].splitlines()
    rows = [line.strip("| ").split(" | ") for line in table[2:]]
    return {row[0]: [float(cell.split()[0].replace(",", "")) for cell in row[2:4]] for row in rows}


def main() -> None:
    """Writes the chart."""
    rates = flow_only_rates()
    scale = LONGEST / max(ours for ours, _ in rates.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{40 + ROW * len(rates)}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="22">Frame pairs a second at 340x256 on one H100, flow only</text>',
    ]
    for index, (algorithm, pair) in enumerate(rates.items()):
        top = 38 + ROW * index
        parts.append(f'<text x="10" y="{top + 26}" font-weight="bold">{algorithm}</text>')
        for y, rate, (name, colour) in zip((top, top + 22), pair, COLOURS.items(), strict=True):
            width = rate * scale
            parts += [
                f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="20" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6:.0f}" y="{y + 15}">{rate:,.0f} {name}</text>',
            ]
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
