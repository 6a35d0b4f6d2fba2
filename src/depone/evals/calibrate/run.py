"""Run a team's critic on good and bad drafts."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

from depone import Agent, Budget, ConfigError, Outcome, Run, Runnable, RunOptions, Team
from depone.core.encoding import digest, plain
from depone.core.errors import suggest
from depone.evals.calibrate.drafts import BUILT_IN, Draft, add_requirement, planted, read_drafts
from depone.evals.calibrate.report import Calibration, Review, assess
from depone.evals.roles import critics, members
from depone.evals.words import names_a_fix, prose
from depone.evidence.check import check_claims
from depone.patterns.critique import Verdict, judge
from depone.runtime.agent.resources import chosen_model
from depone.runtime.definitions.runnable import options_from
from depone.store.connect import open_store
from depone.teams.batch.batch import check_ready
from depone.teams.batch.schedule import Job, Schedule, Tally
from depone.teams.versions import definition_hash


async def calibrate(
    team: Runnable[Any],
    drafts: str | Path | None = None,
    *,
    role: str | None = None,
    plant: bool | None = None,
    total: Budget | None = None,
    on_progress: Callable[[Tally], None] | None = None,
    **options: Unpack[RunOptions],
) -> Calibration:
    """Measure the team's critic, or the agent named `role`, on a file of drafts or on the built-in ones.

    Defects are planted in the good drafts if `plant` says so or, by default, if none is labelled as bad.
    """
    critic, common = _critic(team, role), dataclasses.replace(options_from(options), dry_run=True).over({})
    every = _with_defects(read_drafts(Path(drafts) if drafts else BUILT_IN), plant)
    # The built-in drafts were not written to any team's rules, and a critic would be right to reject them for that.
    rules = getattr(team, "rules", None) if drafts else None
    check_ready(critic, common, total)
    version = digest([definition_hash(critic, common), rules, *sorted(common.model_settings.items())], 8)
    tally = Tally(common.run_id or f"calibrate-{version}", len(every))
    jobs = [
        Job(
            f"{tally.batch}-{digest([version, plain(draft)], 12)}", _reviewing(draft, critic, rules), draft.task, common
        )
        for draft in every
    ]
    async with open_store(common.store) as store:
        schedule = Schedule(store, tally, total=total, concurrency=common.concurrency, on_progress=on_progress)
        await schedule.run(jobs)
        outcomes = [await schedule.outcome(job.run_id) for job in jobs]

    notes = [tally.stopped] if tally.stopped else []
    if failed := [outcome for outcome in outcomes if not outcome or outcome.reason]:
        cause = next((f" The first error: {outcome.detail}" for outcome in failed if outcome), "")
        notes.append(f"The critic gave no verdict on {len(failed)} of {len(every)} drafts, which are left out.{cause}")
    if not drafts:
        notes.append("These are the built-in drafts, which a model wrote and labelled. Your own will say more.")
    model = chosen_model(critic, common)
    reviews = [_review(*each) for each in zip(every, (job.run_id for job in jobs), outcomes, strict=True)]
    return assess(critic.name, str(getattr(model, "name", model)), reviews, notes)


def _critic(team: Runnable[Any], role: str | None) -> Agent[Any]:
    agents = members(team)
    names = [agent.name for agent in agents]
    found = [agent for agent in agents if agent.name == role] if role else critics(agents)
    if len(found) == 1:
        return found[0]
    if role:
        raise ConfigError(f'{team.name} has no agent "{role}".{suggest(role, names)}')
    problem = "several critics" if found else "no critic"
    unseen = "" if team.agents or found else " An agent that is built inside the team function must be moved outside."
    raise ConfigError(f"{team.name} has {problem}. Name the agent to measure with --role: {', '.join(names)}.{unseen}")


def _with_defects(drafts: Sequence[Draft], plant: bool | None) -> list[Draft]:
    if not any(draft.good for draft in drafts):
        raise ConfigError("No draft is a good one. Without some, a critic that rejects everything would look perfect.")
    every = list(drafts)
    if plant or (plant is None and all(draft.good for draft in drafts)):
        every = [add_requirement(draft) if draft.good else draft for draft in drafts]
        every = [each for draft in every for each in (draft, *(planted(draft) if draft.good else ()))]
    if all(draft.good for draft in every):
        raise ConfigError('No draft is a bad one, and no defect was planted. Add some with "good": false.')
    return every


def _reviewing(draft: Draft, critic: Agent[Any], rules: str | None) -> Team[Verdict]:
    """Show the critic what it would see in a real review, and nothing that reveals the label."""

    async def review(run: Run, task: str) -> Outcome[Verdict]:
        return await judge(run, task, draft.draft, critic=critic, notes=list(draft.evidence), rules=rules)

    return Team(review, agents=[critic])


def _review(draft: Draft, run_id: str, outcome: Outcome[Any] | None) -> Review:
    refused = bool(check_claims(draft.draft, draft.evidence).problems)
    review = Review(draft.id, draft.good, draft.kind, run_id, refused, None)
    if outcome is None or outcome.reason:
        return review
    verdict, text = Verdict.model_validate(outcome.output), prose(plain(draft.draft))
    defects = [] if verdict.approved else verdict.defects
    with_a_fix = sum(names_a_fix(defect.sentence, defect.fix, text) for defect in defects)
    return dataclasses.replace(review, approved=verdict.approved, objections=len(defects), with_a_fix=with_a_fix)
