"""The burst benchmark as bars."""

from pathlib import Path

PATH = Path(__file__).parents[2] / "docs/images/benchmark.svg"
PANELS = {
    "jobs/s of 500": "Burst of 500: jobs a second (more is better)",
    "jobs/s of 5000": "Burst of 5,000: jobs a second (more is better)",
    "single ms": "One job to its JobSet: ms (less is better)",
    "MB": "Memory after the bursts: MB (less is better)",
}
BARS = {"slicewright": ("Slicewright", "#0969da"), "trainer": ("Trainer", "#bc4c00"), "floor": ("Floor", "#8c959f")}


def draw(rows):
    parts = []
    for index, (key, title) in enumerate(PANELS.items()):
        left, top = 16 + index % 2 * 390, 28 + index // 2 * 120
        values = {name: rows[name][key] for name in BARS if key in rows[name]}
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>')
        for row, (name, value) in enumerate(values.items()):
            (label, colour), y, width = BARS[name], top + 12 + row * 26, 230 * value / max(values.values())
            parts += [
                f'<text x="{left}" y="{y + 15}">{label}</text>',
                f'<rect x="{left + 80}" y="{y}" width="{width:.0f}" height="20" fill="{colour}"/>',
                f'<text x="{left + 86 + width:.0f}" y="{y + 15}">{value:.3g}</text>',
            ]
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="790" height="250" font-family="sans-serif" font-size="13">'
    PATH.write_text("\n".join([head, '<rect width="790" height="250" fill="white"/>', *parts, "</svg>\n"]))
