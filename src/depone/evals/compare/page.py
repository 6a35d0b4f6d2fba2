"""A comparison as one HTML file. It has no script, loads nothing, and shows all run text as text."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path

from depone.core.encoding import as_text
from depone.evals.compare import tables
from depone.evals.compare.plot import plot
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


def page(comparison: Comparison) -> str:
    runs: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in comparison.runs:
        runs[trial.case].append(trial)
    counts = [_count(len(comparison.cases), "case"), _count(comparison.repeats, "repeat")]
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
        names="".join(f"<span>{escape(standing.name)}</span>" for standing in comparison.variants),
        cases="\n".join(_case(comparison, id, runs[id]) for id in comparison.cases),
    )


def _case(comparison: Comparison, id: str, trials: Sequence[Trial]) -> str:
    task, expected = as_text(comparison.cases[id]["task"]), comparison.cases[id]["expected"]
    scores = "".join(_score(standing.scores.get(id)) for standing in comparison.variants)
    order = [standing.name for standing in comparison.variants]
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


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
