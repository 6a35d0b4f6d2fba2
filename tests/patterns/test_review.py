import pytest

from depone import Agent, Budget, Claim, Evidence, team, tool
from depone.patterns.review import review
from depone.testing import ScriptedModel, call, claim, prompt_text

APPROVE = {"approved": True}
REJECT = {"approved": False, "defects": [{"sentence": "First draft.", "fix": "Name the price."}]}
FACT = claim("Refunds take 5 days.", "refunds.md", "Refunds take 5 business days.")


@tool(effect="read", source=True)
def search(query: str) -> list[Evidence]:
    return (
        [Evidence("refunds.md", "Refunds take 5 business days.\nRAW NOISE here.", line=3)] if "refund" in query else []
    )


def reviewing(cited=False, **options):
    output = list[Claim] if cited else str
    researcher = Agent("researcher", "RESEARCH", tools=[search] if cited else [], output=output)
    roles = {
        "researcher": researcher,
        "writer": Agent("writer", "WRITE", output=output),
        "critic": Agent("critic", "JUDGE"),
    }

    @team
    async def reviewed(run, task):
        return (await review(run, task, **roles, **options)).unwrap()

    return reviewed


async def test_one_rejection_and_then_an_approval_costs_five_calls():
    script = {"RESEARCH": ["Some notes."], "WRITE": ["First draft.", "Second draft."], "JUDGE": [REJECT, APPROVE]}
    with ScriptedModel(script) as model:
        outcome = await reviewing().run("Describe it.", model=model)
    assert (outcome.output, outcome.approved, outcome.usage.calls) == ("Second draft.", True, 5)
    assert outcome.board == {"findings": "Some notes.", "draft": "Second draft.", "verdict": {**APPROVE, "defects": []}}
    assert "Name the price." in prompt_text(model.requests[3])


async def test_a_draft_that_is_never_approved_comes_back_as_such():
    script = {"RESEARCH": ["Notes."], "WRITE": ["First draft.", "Second draft."], "JUDGE": [REJECT, REJECT]}
    with ScriptedModel(script) as model:
        outcome = await reviewing().run("go", model=model)
    assert (outcome.status, outcome.reason) == ("blocked", "not_approved")
    assert (outcome.output, outcome.approved) == ("Second draft.", False)


async def test_a_rejection_that_names_no_defect_is_sent_back():
    script = {"RESEARCH": ["Notes."], "WRITE": ["Draft."], "JUDGE": [{"approved": False}, APPROVE]}
    with ScriptedModel(script) as model:
        assert (await reviewing().run("go", model=model)).approved


@pytest.mark.parametrize(
    ("cited", "research"),
    [(False, ["None."]), (True, [[]]), (True, lambda r: call("search", query=f"moon {len(r.messages)}"))],
)
async def test_empty_research_blocks_the_draft(cited, research):
    outcome = await reviewing(cited).run("go", model=ScriptedModel({"RESEARCH": research}))
    assert (outcome.status, outcome.reason, outcome.output) == ("blocked", "missing_evidence", None)
    assert list(outcome.usage.by_agent) == ["researcher"]


async def test_the_critic_sees_claims_and_quotes_and_never_raw_results():
    script = {"RESEARCH": [call("search", query="refund"), [FACT]], "WRITE": [[FACT]], "JUDGE": [APPROVE]}
    with ScriptedModel(script) as model:
        outcome = await reviewing(cited=True).run("go", model=model)
    assert 'refunds.md:3: "Refunds take 5 business days."' in prompt_text(model.requests[-1])
    assert not any("RAW NOISE" in prompt_text(request) for request in model.requests[2:])
    assert outcome.claims[0].checks == ["quotes", "numbers", "critic"]


async def test_the_critic_is_not_paid_for_a_draft_that_fails_its_checks():
    altered = [{**FACT, "text": "Refunds take 3 days."}]
    script = {"RESEARCH": [call("search", query="refund"), [FACT]], "WRITE": [altered] * 3}
    with ScriptedModel(script) as model:
        outcome = await reviewing(cited=True).run("go", model=model)
    assert (outcome.reason, outcome.output) == ("invalid_output", None)


async def test_a_review_cut_short_keeps_its_draft_and_goes_on_with_more_budget():
    with ScriptedModel({"RESEARCH": ["Notes."], "WRITE": ["Draft."], "JUDGE": [APPROVE]}) as model:
        stopped = await reviewing().run("go", model=model, run_id="r", budget=Budget(calls=2))
        assert (stopped.reason, stopped.output, stopped.approved) == ("call_budget", "Draft.", None)
        assert (await reviewing().run("go", model=model, run_id="r", budget=Budget(calls=3))).approved


async def test_the_critic_sees_the_fields_that_a_subclass_of_claim_adds():
    class Rated(Claim):
        severity: str

    @team
    async def desk(run, task):
        researcher = Agent("researcher", "You research.", tools=[search], output=list[Claim])
        writer, critic = Agent("writer", "You write.", output=Rated), Agent("critic", "You judge.")
        return await review(run, task, researcher=researcher, writer=writer, critic=critic)

    model = ScriptedModel([call("search", query="refund"), [FACT], {**FACT, "severity": "catastrophic"}, APPROVE])
    assert (await desk.run("How long?", model=model)).approved
    assert "catastrophic" in prompt_text(model.requests[-1])
