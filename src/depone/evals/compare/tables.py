"""Format a comparison as tables of text, for both the terminal and the HTML page."""

from collections.abc import Callable

from depone.evals.compare.report import Comparison, VariantResult
from depone.evals.statistics import Estimate

NOTHING = "–"

_VERDICTS = {
    "ablation": {"wins": "the role earns its place", "loses": "better without it", "unclear": "unclear"},
    "other": {"wins": "the team wins", "loses": "the team loses", "unclear": "unclear"},
}


def percent(estimate: Estimate | None) -> str:
    return f"{estimate.value:.0%} ({estimate.low * 100:.0f} to {estimate.high * 100:.0f})" if estimate else NOTHING


_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "correctness": ("correctness", "{:.2f}".format),
    "groundedness": ("groundedness", "{:.0%}".format),
    "citation_coverage": ("citation coverage", "{:.0%}".format),
    "model_judged_support": ("support (model-judged)", "{:.0%}".format),
    "model_judged_contradictions": ("contradictions (model-judged)", "{:.2f}".format),
    "completed": ("completed", "{:.0%}".format),
    "within_budget": ("within budget", "{:.0%}".format),
    "invalid_tool_calls": ("invalid tool calls", "{:.2f}".format),
    "calls": ("calls", "{:,.1f}".format),
    "tokens": ("tokens", "{:,.0f}".format),
    "cost": ("cost", "${:,.5f}".format),
    "seconds": ("seconds", "{:,.1f}".format),
}


def variant_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header, then a row for each variant."""
    unit = comparison.cost_unit
    header = ["variant", f"{comparison.measure} (95%)", f"{unit} a run", "the team's lead (95%)", "verdict"]
    return [header, *(_row(result, unit) for result in comparison.variants)]


def metric_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header, then a row for each metric that applies."""
    rows = [["mean of a run", *(result.name for result in comparison.variants)]]
    for name, (label, show) in _METRICS.items():
        values = [getattr(result.marks, name) for result in comparison.variants]
        if any(value is not None for value in values):
            rows.append([label, *(NOTHING if value is None else show(value) for value in values)])
    return rows


def spending(amount: float | None, unit: str) -> str:
    return NOTHING if amount is None else _METRICS[unit][1](amount)


def _row(result: VariantResult, unit: str) -> list[str]:
    quality, lead = result.quality, result.difference
    return [
        result.name,
        f"{quality.value:.2f} ({quality.low:.2f} to {quality.high:.2f})" if quality else NOTHING,
        spending(getattr(result.marks, unit), unit),
        f"{lead.value:+.2f} ({lead.low:+.2f} to {lead.high:+.2f})" if lead else "",
        _VERDICTS.get(result.kind, _VERDICTS["other"]).get(result.verdict or "", ""),
    ]
