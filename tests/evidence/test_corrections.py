import pytest
from pydantic import BaseModel, SecretStr

from depone import Agent, Claim, Evidence, tool
from depone.testing import ScriptedModel, call, claim

DAYS = claim("Refunds take 5 days.", "terms.md", "paid within 5 days")
COST = claim("Shipping costs $4.", "terms.md", "Shipping costs $4")
WRONG_DAYS = {**DAYS, "text": "Refunds take 3 days."}
WRONG_COST = claim("Shipping costs $9.", "terms.md", "Shipping costs $9")


class Row(BaseModel):
    topic: str
    answer: Claim


class Report(BaseModel):
    summary: Claim
    rows: list[Row]


class SecretReport(Report):
    key: SecretStr


@tool(effect="read")
def read() -> Evidence:
    """Read the terms."""
    return Evidence("terms.md", "Refunds are paid within 5 days.\nShipping costs $4.", line=1)


async def answer(output, *replies):
    with ScriptedModel([call("read"), *replies]) as model:
        agent = Agent("reader", "Report.", tools=[read], output=output)
        return await agent.run("What are the terms?", model=model), model.requests


@pytest.mark.parametrize("again", [[DAYS], [DAYS, COST]])
async def test_a_list_needs_only_its_failed_claims_again_and_keeps_its_order(again):
    outcome, requests = await answer(list[Claim], [WRONG_DAYS, COST], again)
    note = requests[2].messages[-1].content
    assert 'Claim 1: "Refunds take 3 days."' in note and "Shipping" not in note
    assert requests[2].schema == requests[1].schema
    assert list(map(str, outcome.output)) == [DAYS["text"], COST["text"]]


async def test_a_claim_that_is_not_sent_again_is_withdrawn():
    outcome, _ = await answer(list[Claim], [DAYS, WRONG_COST], [])
    assert list(map(str, outcome.output)) == [DAYS["text"]]


@pytest.mark.parametrize("output", [Report, SecretReport])
async def test_claims_inside_a_record_are_replaced_or_withdrawn_by_number(output):
    rows = [{"topic": "cost", "answer": COST}, {"topic": "more", "answer": WRONG_COST}]
    corrections = {"corrections": [{"number": 1, "claim": DAYS}, {"number": 3, "claim": None}]}
    outcome, requests = await answer(output, {"summary": WRONG_DAYS, "rows": rows, "key": "k"}, corrections)
    assert 'The nearest text is: "Shipping costs $4' in requests[2].messages[-1].content
    assert list(requests[2].schema["properties"]) == ["corrections"]
    assert (outcome.output.summary.text, [row.topic for row in outcome.output.rows]) == (DAYS["text"], ["cost"])
    assert all(claim.checks for claim in outcome.claims)


async def test_a_typed_claim_that_still_fails_refuses_the_output_and_is_listed():
    outcome, _ = await answer(list[Claim], [DAYS, WRONG_COST], [WRONG_COST], [WRONG_COST])
    assert (outcome.reason, outcome.output) == ("invalid_output", None)
    assert [claim.text for claim in outcome.claims] == [DAYS["text"]]
    assert [item.text for item in outcome.left_out] == [WRONG_COST["text"]]
