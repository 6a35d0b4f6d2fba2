"""Quality against cost, as SVG."""

import math
from html import escape

from depone.evals.compare.report import Comparison

_WIDTH, _HEIGHT = 860, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 690, 16, 326
_LINE = 17
_LABEL_CHARS = 22


def plot(comparison: Comparison) -> str:
    """Names stand in a column on the right, where they cannot overlap, each joined to its point."""
    unit = comparison.cost_unit
    points = [(each, each.quality, getattr(each.marks, unit) or 0.0) for each in comparison.variants if each.quality]
    if not points:
        return ""
    step = _round_step(max(spent for _, _, spent in points) * 1.05 / 5)
    ticks = max(1, math.ceil(max(spent for _, _, spent in points) * 1.05 / step))

    def x(spent: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * spent / (step * ticks), 1)

    def y(quality: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * quality, 1)

    parts = []
    for quarter in range(5):
        height = y(quarter / 4)
        parts.append(f'<path class="grid" d="M{_LEFT} {height}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{height + 4}" text-anchor="end">{quarter / 4:.2f}</text>')
    for spent in (step * tick for tick in range(ticks + 1)):
        places = max(0, -math.floor(math.log10(step)))
        label = f"{'$' * (unit == 'cost')}{spent:,.{places}f}"
        parts.append(f'<text x="{x(spent)}" y="{_BOTTOM + 20}" text-anchor="middle">{label}</text>')
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 10}" text-anchor="middle">{unit} a run</text>')

    points.sort(key=lambda point: (-point[1].value, -point[2]))
    rows = _spread([y(quality.value) for _, quality, _ in points])
    for (standing, quality, spent), row in zip(points, rows, strict=True):
        name = standing.name if len(standing.name) <= _LABEL_CHARS else standing.name[: _LABEL_CHARS - 1] + "…"
        cx, cy = x(spent), y(quality.value)
        parts.append(
            f'<g class="{standing.kind}"><title>{escape(standing.name)}: {quality.value:.2f}</title>'
            f'<path class="leader" d="M{cx} {cy}L{_RIGHT + 14} {row}"/>'
            f'<path class="interval" d="M{cx} {y(quality.low)}V{y(quality.high)}"/>'
            f'<circle cx="{cx}" cy="{cy}" r="6"/>'
            f'<text class="name" x="{_RIGHT + 20}" y="{row + 4}">{escape(name)}</text></g>'
        )
    title = escape(f"{comparison.measure} against {unit}, for each variant")
    height = max(_HEIGHT, rows[-1] + _LINE)
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{title}">{"".join(parts)}</svg>'


def _round_step(least: float) -> float:
    if least <= 0:
        return 1.0
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _spread(heights: list[float]) -> list[float]:
    """Ascending heights, moved apart by at least a line, and back up if that takes them below the plot."""
    rows: list[float] = []
    for height in heights:
        rows.append(max(height, rows[-1] + _LINE) if rows else height)
    lowest = max(_BOTTOM, _TOP + _LINE * (len(rows) - 1))
    return [min(row, lowest - _LINE * (len(rows) - 1 - at)) for at, row in enumerate(rows)]
