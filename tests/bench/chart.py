"""The README's chart: what a command costs, as a multiple of bare bash."""

import math

LEFT, WIDTH, STEP = 170, 400, 28


def draw(ratios):
    decades = math.ceil(math.log10(max(ratios.values())) * 2) / 2
    bottom = 44 + STEP * len(ratios)

    def at(ratio):
        return LEFT + WIDTH * math.log10(ratio) / decades

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#24292f">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="16" y="24" font-weight="bold">Time for one empty command, as a multiple of '
        "bare bash (log scale)</text>",
    ]
    for tick in (10**power for power in range(int(decades) + 1)):
        parts.append(f'<path d="M{at(tick):.0f} 38V{bottom}" stroke="#d0d7de"/>')
        parts.append(
            f'<text x="{at(tick):.0f}" y="{bottom + 18}" text-anchor="middle">{tick}</text>'
        )
    for number, name in enumerate(sorted(ratios, key=ratios.get)):
        y, x = 56 + STEP * number, at(ratios[name])
        colour, weight = ("#0969da", "bold") if name == "shadowsh" else ("#8c959f", "normal")
        parts += [
            f'<g font-weight="{weight}">',
            f'<text x="{LEFT - 14}" y="{y + 4}" text-anchor="end">{name}</text>',
            f'<path d="M{LEFT} {y}H{x:.0f}" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{x:.0f}" cy="{y}" r="5" fill="{colour}"/>',
            f'<text x="{x + 10:.0f}" y="{y + 4}">{ratios[name]:.1f}</text></g>',
        ]
    return "\n".join([*parts, "</svg>\n"])
