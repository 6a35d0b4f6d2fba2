import json
import re

import pytest

from depone import Agent, Budget, Claim, ConfigError, Context, Run, Team, team, tool
from depone.evals import Case, compare
from depone.evals.compare.page import page
from depone.models.base import ModelError
from depone.patterns import delegate, review
from depone.testing import ScriptedModel, call, claim, prompt_text
from depone.tools import files
from tests.evals.sums import adder, adding

thinker = Agent("thinker", "Think hard.")
speaker = Agent("speaker", "Speak plainly.")


@team
async def pair(run: Run, task: str) -> str:
    thought = await run.ask(thinker, task)
    return (await run.ask(speaker, task, given=[thought])).unwrap()


def who(request):
    if "whole task yourself" not in request.system:
        return "team"
    return "one_call" if "You have no tools" in request.system else "one_agent"


def knowing(price=None, **right):
    """Each variant is right on the cases up to its number."""

    def answer(request):
        number = int(re.search(r"case (\d+)", prompt_text(request))[1])
        return "right" if number < right.get(who(request), 0) else "wrong"

    return ScriptedModel(answer, price=price)


def cases(count):
    return [Case(f"case {n}", "right") for n in range(count)]


@pytest.mark.parametrize(
    ("right", "verdict", "best"),
    [
        ({"team": 10, "one_call": 1, "one_agent": 2}, "wins", "one_agent"),
        ({"team": 1, "one_call": 10, "one_agent": 2}, "loses", "one_call"),
        ({"team": 10, "one_call": 0, "one_agent": 9}, "unclear", "one_agent"),
    ],
)
async def test_the_verdict_is_against_the_best_baseline(right, verdict, best):
    result = await compare(pair, cases(10), repeats=1, model=knowing((1, 1), **right))
    assert (result.to_json()["verdict"], result.best_baseline, result.cost_unit) == (verdict, best, "cost")
    own, *baselines = result.variants
    assert (own.quality.value, own.marks.calls, baselines[0].marks.calls) == (right["team"] / 10, 2, 1)
    assert result.cost_ratio == own.marks.cost / next(each.marks.cost for each in baselines if each.name == best)


async def test_repeats_and_copies_of_a_case_are_one_case():
    result = await compare(pair, cases(2) * 4, repeats=4, model=knowing(team=2))
    assert len(result.runs) == 2 * 4 * 3
    assert (result.verdict, result.variants[1].difference.count) == ("unclear", 2)
    assert "at least 6 cases" in result.summary


async def test_a_stopped_comparison_goes_on_and_its_missing_runs_are_never_scored_as_wrong():
    plans = []
    model = knowing(team=6, one_call=6, one_agent=6)
    partial = await compare(pair, cases(6), repeats=1, model=model, total=Budget(tokens=1_500), on_plan=plans.append)
    assert (plans[0].runs, plans[0].tokens, plans[0].cost) == (18, 1_500, None)
    assert not partial.finished and {each.quality.value for each in partial.variants} == {1.0}
    whole = await compare(pair, cases(6), repeats=1, model=model)
    assert whole.finished and len(model.requests) == 6 * 4


async def test_an_outage_of_a_baseline_does_not_make_the_team_a_winner():
    model = ScriptedModel(lambda request: "right" if who(request) == "team" else ModelError("rejected", "no quota"))
    result = await compare(pair, cases(6), repeats=1, model=model)
    assert result.verdict == "unclear" and "no quota" in " ".join(result.notes)
    assert "no verdict" in page(result)


@pytest.mark.parametrize("allowed", [False, True])
async def test_tools_that_write_run_only_if_the_user_says_so(allowed):
    sent = []

    @tool
    def send() -> None:
        sent.append(1)

    model = ScriptedModel(lambda request: call("send") if request.tools and len(request.messages) == 1 else "right")
    await compare(Agent("clerk", "Send it.", tools=[send]), cases(1), repeats=1, model=model, allow_writes=allowed)
    assert len(sent) == 2 * allowed


async def test_no_kind_of_side_effect_runs_and_the_report_names_each_that_was_skipped():
    acted = []

    @tool(effect="idempotent", approval=True)
    def refund(context: Context) -> None:
        acted.append(context.key)

    @tool
    def announce() -> None:
        acted.append("announced")

    clerk = Agent("clerk", "Refund it.", tools=[refund])

    @team
    async def desk(run: Run, task: str):
        await run.call(announce)
        return await delegate(run, task, lead=Agent("lead", "Lead."), specialists=[clerk])

    def reply(request):
        tools = {spec.name for spec in request.tools}
        if not tools or len(request.messages) > 1:
            return "right"
        return call("ask_clerk", task="Refund.") if "ask_clerk" in tools else call("refund")

    comparison = await compare(desk, cases(1), repeats=1, model=ScriptedModel(reply))
    assert acted == []
    assert any(note.endswith(": announce (1 call), refund (2 calls).") for note in comparison.notes)


@pytest.fixture
def reviewed(tmp_path):
    for folder, days in (("own", 30), ("other", 14)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a-hours.md").write_text("The shop opens at nine.\n")
        (tmp_path / folder / "refunds.md").write_text(f"Refunds take {days} days.\n")
    researcher = Agent("researcher", "Find facts.", tools=[files(tmp_path / "own")], output=list[Claim])
    writer, critic = Agent("writer", "Write well.", output=list[Claim]), Agent("critic", "Find fault.")

    @team
    async def research(run: Run, task: str):
        return await review(run, task, researcher=researcher, writer=writer, critic=critic)

    return research


def reader(request):
    if "approved" in (request.schema or {}).get("properties", {}):
        return {"approved": True}
    if "unsupported" in (request.schema or {}).get("properties", {}):
        return {"unsupported": [], "contradicted": [1, 9]}
    if found := re.search(r"Refunds take \d+ days", prompt_text(request)):
        return [claim(found[0], "refunds.md", found[0])]
    return call("search", query="refunds") if request.tools else []


async def test_the_baselines_get_the_teams_sources_instructions_schema_and_checks(reviewed, tmp_path):
    rows = [
        {"task": "Refunds?", "expected": "30 days"},
        {"Task": "Refunds?", "expected": "14 days", "sources": "other"},
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = ScriptedModel(reader)
    result = await compare(reviewed, tmp_path / "cases.jsonl", repeats=1, scorer="contains", model=model)
    for standing in result.variants:
        marks = standing.marks
        assert (marks.correctness, marks.groundedness, marks.citation_coverage, marks.within_budget) == (1, 1, 1, 1)
    assert [standing.marks.calls for standing in result.variants] == [4, 1, 2]
    for request in (request for request in model.requests if who(request) != "team"):
        assert all(words in request.system for words in ("Find facts.", "Write well.", "Find fault.", "citation"))
        if who(request) == "one_call":
            assert prompt_text(request).index("Refunds take") < prompt_text(request).index("opens at nine")


async def test_the_one_call_is_given_only_what_fits_best_first(reviewed, tmp_path):
    for number in range(60):
        (tmp_path / "own" / f"{number}.md").write_text(f"Filler {number}. " + "Nothing of note here. " * 30)

    def small_window(request):
        return ModelError("context", "too long") if len(prompt_text(request)) > 8_000 else reader(request)

    result = await compare(
        reviewed, [Case("Refunds?", "Refunds take 30 days")], repeats=1, model=ScriptedModel(small_window)
    )
    assert result.variants[1].marks.correctness == 1


async def test_one_agent_gets_every_roles_tools_but_no_file_that_all_are_denied(tmp_path):
    for name in ("app.log", "cpu.csv", "answers.md"):
        (tmp_path / name).write_text(f"the contents of {name}\n")
    readers = [Agent(kind, "Read.", tools=[files(tmp_path, include=f"*.{kind}")]) for kind in ("log", "csv")]

    @team
    async def both(run: Run, task: str) -> str:
        return str([(await run.ask(agent, task)).output for agent in readers])

    await compare(both, cases(1), repeats=1, model=(model := knowing()))
    seen = {who(request): request for request in model.requests}
    assert {"search", "csv_search"} <= {spec.name for spec in seen["one_agent"].tools}
    assert re.findall(r"contents of (\S+)", prompt_text(seen["one_call"])) == ["app.log", "cpu.csv"]


async def test_ablation_shows_which_roles_earn_their_cost(reviewed):
    every = [Case(f"Refunds? ({n})", "Refunds take 30 days") for n in range(7)]
    result = await compare(reviewed, every, repeats=1, ablate=True, model=ScriptedModel(reader))
    dropped = {each.name: each for each in result.variants if each.kind == "ablation"}
    assert {name: each.verdict for name, each in dropped.items()} == {
        "without researcher": "wins", "without writer": "wins", "without critic": "unclear",
    }  # fmt: skip
    assert (dropped["without critic"].quality.value, dropped["without critic"].marks.calls) == (1, 3)


async def test_a_judges_marks_are_labelled_and_not_charged_to_a_variant(reviewed):
    judge = ScriptedModel(reader, name="judge")
    result = await compare(reviewed, [Case("Refunds?")], repeats=1, model=ScriptedModel(reader), judge=judge)
    marks = result.variants[0].marks
    assert (result.measure, marks.model_judged_support, marks.model_judged_contradictions) == (
        "model-judged support",
        0,
        1,
    )
    assert marks.calls == 4 and len(judge.requests) == 3
    assert not any("one_call" in prompt_text(request) for request in judge.requests)


async def test_another_team_is_a_variant_and_invalid_calls_are_counted():
    def answer(request):
        return call("nope") if "Guess" in request.system and len(request.messages) == 1 else "right"

    result = await compare(pair, cases(1), repeats=1, variants=[Agent("pair", "Guess.")], model=ScriptedModel(answer))
    assert [(each.name, each.marks.invalid_tool_calls) for each in result.variants[::3]] == [
        ("pair", 0),
        ("pair (4)", 1),
    ]


async def test_the_page_shows_run_text_as_text_and_loads_nothing():
    markup = '<img src="x">{team}'
    result = await compare(
        Agent(markup, "Say."), [Case(markup, markup)], repeats=1, model=ScriptedModel(lambda _: markup)
    )
    html = page(result)
    assert "<img" not in html and "<script" not in html and "http" not in html.replace("http-equiv", "")
    assert "&lt;img src=&quot;x&quot;&gt;{team}" in html and "<svg" in html
    assert all(trial.run_id in html for trial in result.runs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,answer\na,b\n", 'no column "task"'),
        ("task,expect\na,b\n", 'Did you mean "expected"'),
        ("task,expected\n,b\n", "cases.csv:2: the task is empty"),
        ("task,sources\na,nowhere\n", "cases.csv:2: there is no file"),
        ("task,expected\na,b\na,c\n", "there twice"),
        ("task,id\na,1\nb,1\n", 'the id "1"'),
    ],
)
async def test_a_faulty_file_of_cases_is_refused(tmp_path, text, message):
    (tmp_path / "cases.csv").write_text(text)
    with pytest.raises(ConfigError, match=message):
        await compare(pair, tmp_path / "cases.csv", model=knowing())


async def test_a_team_whose_agents_cannot_be_found_is_told_how_to_declare_them():
    @team
    async def hidden(run: Run, task: str):
        return await run.ask(Agent("inner", "Say."), task)

    with pytest.raises(ConfigError, match=r"@team\(agents="):
        await compare(hidden, cases(1), model=knowing())


async def test_help_that_only_the_team_has_is_pointed_out(tmp_path):
    @tool(effect="read")
    def crib() -> str:
        return "right"

    @team
    async def helped(run: Run, task: str):
        return await run.ask(speaker, task, given=[await run.call(crib)])

    result = await compare(helped, cases(1), repeats=1, model=knowing())
    assert any("called crib" in note for note in result.notes)
    with pytest.raises(ConfigError, match="cannot read the sources"):
        await compare(helped, [Case("case 0", sources=[tmp_path])], model=knowing())


async def test_the_report_shows_the_calculation_behind_a_number():
    result = await compare(adder, [Case("What do both cost?", "42")], repeats=1, model=ScriptedModel(adding))
    assert result.to_json()["runs"][0]["calculations"] == ["30 + 12 = 42"]
    assert "Calculated: 30 + 12 = 42" in page(result)


async def test_two_variants_of_one_name_are_both_run():
    others = [Team(pair.function, name="other", agents=agents) for agents in ([thinker], [speaker])]
    result = await compare(pair, cases(1), variants=others, repeats=1, model=knowing())
    assert [standing.name for standing in result.variants[3:]] == ["other", "other (5)"]
