"""Whether a team earns its cost, whether its critic can judge, and what went wrong in a run."""

from depone.evals.calibrating import calibrate
from depone.evals.calibration import Calibration
from depone.evals.cases import Case
from depone.evals.comparing import Plan, compare
from depone.evals.comparison import Comparison
from depone.evals.diagnosis import Finding

__all__ = ["Calibration", "Case", "Comparison", "Finding", "Plan", "calibrate", "compare"]
