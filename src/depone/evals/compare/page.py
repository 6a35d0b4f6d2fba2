"""Render a comparison as one HTML file. It has no script, loads nothing, and escapes all text from runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path

from depone.core.encoding import as_text, counted
from depone.evals.compare import tables
from depone.evals.compare.report import Comparison, Trial

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{team}: is the team worth it?</title>
<style>{style}</style>
<main>
<p class="quiet">Depone comparison · {setup}</p>
<h1>{team} <span class="verdict {verdict}">{verdict}</span></h1>
<p class="summary">{summary}</p>
{notes}
<h2>{measure} against {unit}</h2>
<p class="quiet">Up and to the left is better. Each bar is a 95% interval over the cases.</p>
<figure>{plot}</figure>
{standings}
<h2>Rubric</h2>
{rubric}
<h2>The runs behind each figure</h2>
<p class="quiet">Open a case for its runs. <code>depone show RUN</code> gives every step of one.</p>
<div class="wide"><div class="cases">
<div class="case head"><span>case</span>{names}</div>
{cases}
</div></div>
</main>
</html>
"""

_WIDTH, _HEIGHT = 860, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 690, 16, 326
_LINE = 17
_LABEL_CHARS = 22


def page(comparison: Comparison) -> str:
    runs: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in comparison.runs:
        runs[trial.case].append(trial)
    counts = [counted(len(comparison.cases), "case"), counted(comparison.repeats, "repeat")]
    notes = "".join(f"<li>{escape(note)}</li>" for note in comparison.notes)
    return _PAGE.format(
        style=Path(__file__).with_name("page.css").read_text(encoding="utf-8"),
        team=escape(comparison.team),
        setup=escape(" · ".join([*comparison.models, *counts])),
        verdict=comparison.verdict,
        summary=escape(comparison.summary),
        notes=notes and f'<ul class="notes">{notes}</ul>',
        measure=escape(comparison.measure.capitalize()),
        unit=comparison.cost_unit,
        plot=plot(comparison),
        standings=_table(tables.variant_rows(comparison), "standings"),
        rubric=_table(tables.metric_rows(comparison), "rubric"),
        names="".join(f"<span>{escape(result.name)}</span>" for result in comparison.variants),
        cases="\n".join(_case(comparison, id, runs[id]) for id in comparison.cases),
    )


def _case(comparison: Comparison, id: str, trials: Sequence[Trial]) -> str:
    task, expected = as_text(comparison.cases[id]["task"]), comparison.cases[id]["expected"]
    scores = "".join(_score(result.scores.get(id)) for result in comparison.variants)
    order = [result.name for result in comparison.variants]
    rows = "".join(_run(trial, comparison.cost_unit) for trial in sorted(trials, key=lambda t: order.index(t.variant)))
    wanted = "" if expected is None else f"<p><b>Expected</b> {escape(as_text(expected))}</p>"
    return (
        f'<details><summary class="case"><span>{escape(task[:200])}</span>{scores}</summary>'
        f'<div class="runs"><p><b>Task</b> {escape(task)}</p>{wanted}<table><tr><th>variant</th><th>answer</th>'
        f"<th>score</th><th>{comparison.cost_unit}</th></tr>{rows}</table></div></details>"
    )


def _score(score: float | None) -> str:
    if score is None:
        return f"<span>{tables.NOTHING}</span>"
    return f'<span class="score" style="--score:{score:.2f}">{score:.2f}</span>'


def _run(trial: Trial, unit: str) -> str:
    ending = ": ".join(filter(None, [trial.status, trial.reason]))
    ending = "" if trial.status == "completed" else f"<b>{escape(ending)}</b> "
    quality = tables.NOTHING if trial.quality is None else f"{trial.quality:.2f}"
    answer = "\n".join([trial.answer, *(f"Calculated: {step}" for step in trial.calculations)])
    return (
        f"<tr><td>{escape(trial.variant)}</td>"
        f'<td class="answer">{ending}{escape(answer)}<code>{escape(trial.run_id)}</code></td>'
        f"<td>{quality}</td><td>{tables.spending(getattr(trial.marks, unit, None), unit)}</td></tr>"
    )


def _table(rows: Sequence[Sequence[str]], style: str) -> str:
    header = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows[1:])
    return f'<div class="wide"><table class="{style}"><tr>{header}</tr>{body}</table></div>'


def plot(comparison: Comparison) -> str:
    """Plot quality against cost as SVG. The labels are in a column on the right, so that they cannot overlap."""
    unit = comparison.cost_unit
    points = [(each, each.quality, getattr(each.marks, unit) or 0.0) for each in comparison.variants if each.quality]
    if not points:
        return ""
    step = _tick_step(max(spent for _, _, spent in points) * 1.05 / 5)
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
    rows = _label_rows([y(quality.value) for _, quality, _ in points])
    for (result, quality, spent), row in zip(points, rows, strict=True):
        name = result.name if len(result.name) <= _LABEL_CHARS else result.name[: _LABEL_CHARS - 1] + "…"
        cx, cy = x(spent), y(quality.value)
        parts.append(
            f'<g class="{result.kind}"><title>{escape(result.name)}: {quality.value:.2f}</title>'
            f'<path class="leader" d="M{cx} {cy}L{_RIGHT + 14} {row}"/>'
            f'<path class="interval" d="M{cx} {y(quality.low)}V{y(quality.high)}"/>'
            f'<circle cx="{cx}" cy="{cy}" r="6"/>'
            f'<text class="name" x="{_RIGHT + 20}" y="{row + 4}">{escape(name)}</text></g>'
        )
    title = escape(f"{comparison.measure} against {unit}, for each variant")
    height = max(_HEIGHT, rows[-1] + _LINE)
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{title}">{"".join(parts)}</svg>'


def _tick_step(least: float) -> float:
    if least <= 0:
        return 1.0
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _label_rows(heights: list[float]) -> list[float]:
    """Move ascending label positions at least a line apart, keeping them inside the plot."""
    rows: list[float] = []
    for height in heights:
        rows.append(max(height, rows[-1] + _LINE) if rows else height)
    lowest = max(_BOTTOM, _TOP + _LINE * (len(rows) - 1))
    return [min(row, lowest - _LINE * (len(rows) - 1 - at)) for at, row in enumerate(rows)]
