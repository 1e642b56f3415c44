"""The benchmark's ratios as a bar chart."""

ROW, LEFT, BARS, TOP = 22, 90, 460, 40


def chart(ratios: dict[str, float]) -> str:
    """An SVG that reads on a light and on a dark page."""
    unit, height = BARS / max(1.0, *ratios.values()), TOP + ROW * len(ratios) + 10
    parts = [
        f'<text x="{LEFT}" y="16" font-weight="bold">Times as fast as the fastest of Polars, DataFusion and DuckDB</text>'
    ]
    for place, (job, ratio) in enumerate(ratios.items()):
        top, colour = TOP + place * ROW, "#2f81c7" if ratio >= 1 else "#d9822b"
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{job}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{ratio * unit:.0f}" height="{ROW - 6}" fill="{colour}"/>',
            f'<text x="{LEFT + max(ratio, 1) * unit + 6:.0f}" y="{top + 13}">{ratio:.1f}×</text>',
        ]
    par = f"{LEFT + unit:.0f}"
    parts += [
        f'<path d="M{par} {TOP - 4}V{height - 8}" stroke="#808891" stroke-dasharray="3"/>',
        f'<text x="{par}" y="{TOP - 8}" text-anchor="middle">1×</text>',
    ]
    size = f'width="{LEFT + BARS + 50}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#767e87">'
    return "\n".join([opening, *parts, "</svg>\n"])
