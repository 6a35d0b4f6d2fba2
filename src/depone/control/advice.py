"""The commands that a person is told to run next."""

import shlex

from depone.core.outcome import Pending
from depone.core.status import SET_IN_TEAM, Reason

_LIMIT_FLAGS: dict[str | None, str] = {
    Reason.TOKEN_BUDGET: "--max-tokens N",
    Reason.COST_BUDGET: "--max-cost USD",
    Reason.CALL_BUDGET: "--max-calls N",
    Reason.AGENT_LIMIT: "--max-agents N",
    Reason.DEADLINE: "--max-seconds N",
    Reason.STEP_BUDGET: "--max-steps N",
}


def run_arguments(run_id: str, store: str | None = None) -> str:
    """Return the arguments that name a run. A URL is left out, since its password must not be echoed into logs."""
    return shlex.quote(run_id) + (f" --store {'URL' if '://' in store else shlex.quote(store)}" if store else "")


def needs_edit(reason: str | None, detail: str) -> bool:
    """Return whether the team's code or file must change before a resume can get further."""
    is_patterns_limit = reason == Reason.STEP_BUDGET and " used all of its " not in detail
    return reason == Reason.DIVERGED or is_patterns_limit or detail.endswith(SET_IN_TEAM)


def resume_command(run: str, reason: str | None, detail: str) -> str:
    """`run` is from `run_arguments`. No flag raises a limit that the team sets for a part of itself."""
    return f"depone resume {run} {'' if needs_edit(reason, detail) else _LIMIT_FLAGS.get(reason, '')}".rstrip()


def decide_command(run: str, item: Pending) -> str:
    run = f"{run} --pending {item.id}"
    return {
        Reason.APPROVAL: f"depone approve {run}  (or reject)",
        Reason.CLARIFICATION: f'depone answer {run} "YOUR ANSWER"',
        Reason.UNKNOWN_EFFECT: f"depone answer {run} done  (or retry, or failed)",
    }[item.kind]
