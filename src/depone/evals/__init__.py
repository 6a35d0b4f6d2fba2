"""Evaluation: compare a team with baselines, calibrate its critic, and diagnose a run."""

from depone.evals.calibrate.report import Calibration
from depone.evals.calibrate.run import calibrate
from depone.evals.cases import Case
from depone.evals.compare.report import Comparison
from depone.evals.compare.run import Plan, compare
from depone.evals.diagnosis import Finding

__all__ = ["Calibration", "Case", "Comparison", "Finding", "Plan", "calibrate", "compare"]
