import json
import random
import re

import pytest

from depone import Agent, ConfigError
from depone.evals import calibrate
from depone.evals.calibrate.drafts import BUILT_IN, planted, read_drafts
from depone.models.base import ModelError
from depone.testing import ScriptedModel, prompt_text

critic = Agent("critic", "Find fault.")
GOOD = read_drafts(BUILT_IN)
APPROVE = {"approved": True}
VAGUE = {"approved": False, "defects": [{"sentence": "The draft", "fix": "Make it better."}]}


def accurate(request):
    """It knows the good drafts by heart."""
    shown = prompt_text(request)
    for draft in GOOD:
        pairs = (f'{claim.text}\n   {c.source}: "{c.quote}"' for claim in draft.draft for c in claim.citations)
        if all(pair in shown for pair in pairs):
            return APPROVE
    sentence = re.search(r"^1\. (.*)", shown, re.MULTILINE)[1]
    return {"approved": False, "defects": [{"sentence": sentence, "fix": "Restore what the source says."}]}


@pytest.mark.parametrize(
    ("script", "verdict", "caught", "fixes"),
    [
        (lambda request: APPROVE, "approves_everything", 0, None),
        (lambda request: VAGUE, "approves_nothing", 1, 0),
        (accurate, "accurate", 1, 1),
    ],
)
async def test_critics_of_known_quality_are_named(script, verdict, caught, fixes):
    result = await calibrate(critic, model=ScriptedModel(script))
    assert result.to_json()["verdict"] == verdict
    assert {kind: catches.critic.value for kind, catches in result.by_kind.items()} == dict.fromkeys(
        ["altered_number", "swapped_name", "negation", "moved_citation", "dropped_requirement"], caught
    )
    assert (result.names_a_fix and result.names_a_fix.value) == fixes
    by_code = {kind: catches.code.value for kind, catches in result.by_kind.items()}
    assert (by_code["altered_number"], by_code["negation"], result.false_alarms.code.value) == (1, 0, 0)
    assert (result.caught.drafts, result.caught.critic.count) == (60, 12)


def labelled(tmp_path, count):
    rows = (
        f"The sky is blue.;Draft {n} is {'fine' if n % 2 else 'flawed'}.;{'Yes' if n % 2 else 'FALSE'}"
        for n in range(count)
    )
    (tmp_path / "drafts.csv").write_text("\n".join(["Source;Draft;Good", *rows]))
    return tmp_path / "drafts.csv"


@pytest.mark.parametrize(
    ("count", "approves", "verdict"),
    [
        (40, lambda text: random.Random(text).random() < 0.5, "at_chance"),
        (12, lambda text: "flawed" in text, "worse_than_chance"),
        (2, lambda text: "fine" in text, "unclear"),
    ],
)
async def test_the_users_labelled_drafts_are_used_as_they_are(tmp_path, count, approves, verdict):
    model = ScriptedModel(lambda request: APPROVE if approves(request.messages[0].content) else VAGUE)
    result = await calibrate(critic, labelled(tmp_path, count), model=model)
    assert (result.verdict, list(result.by_kind), len(model.requests)) == (verdict, ["labelled"], count)
    assert all("The sky is blue." in prompt_text(request) for request in model.requests)


async def test_a_critic_that_fails_has_not_rejected_anything(tmp_path):
    result = await calibrate(
        critic, labelled(tmp_path, 4), model=ScriptedModel(lambda _: ModelError("rejected", "no key"))
    )
    assert (result.verdict, result.caught.critic) == ("unclear", None) and "no key" in result.notes[0]


def test_each_planted_defect_changes_just_its_own_thing(tmp_path):
    row = {
        "source": "The shop is run by Maria. It sold 40 hats. A rival trades in Oslo.",
        "draft": "The shop belongs to Maria. It didn't sell more than 40 hats.",
        "required": "hats",
    }
    (tmp_path / "drafts.jsonl").write_text(json.dumps(row))
    assert {bad.kind: bad.draft for bad in planted(*read_drafts(tmp_path / "drafts.jsonl"))} == {
        "altered_number": "The shop belongs to Maria. It didn't sell more than 60 hats.",
        "swapped_name": "The shop belongs to Oslo. It didn't sell more than 40 hats.",
        "negation": "The shop belongs to Maria. It did sell more than 40 hats.",
        "dropped_requirement": "The shop belongs to Maria.",
    }


async def test_a_requirement_that_code_adds_is_asked_of_the_good_draft_too(tmp_path):
    (tmp_path / "drafts.csv").write_text("source,draft\nWe ship to Peru.,We ship abroad. That includes Peru.\n")
    result = await calibrate(critic, tmp_path / "drafts.csv", model=(model := ScriptedModel(lambda _: APPROVE)))
    assert "dropped_requirement" in result.by_kind
    assert all('must mention "Peru"' in prompt_text(request) for request in model.requests)


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        (Agent("writer", "Write."), "source,draft\na,b\n", "no critic.*--role: writer"),
        (critic, "source,draft,good\na,b,maybe\n", 'drafts.csv:2: "good" is true or false'),
        (critic, "source,draft,good\na,b,no\n", "No draft is a good one"),
        (critic, "source,draft\na,b\n", "No draft is a bad one"),
        (critic, "draft\nb\n", "the source of the draft"),
    ],
)
async def test_what_cannot_be_measured_is_refused(tmp_path, target, text, message):
    (tmp_path / "drafts.csv").write_text(text)
    with pytest.raises(ConfigError, match=message):
        await calibrate(target, tmp_path / "drafts.csv", model=ScriptedModel([]))
