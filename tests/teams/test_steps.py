import json

import pytest

from depone import Budget, Reason, runs, teams
from depone.models.base import ModelError
from depone.teams.audit import audit
from depone.testing import ScriptedModel, ScriptedServer, call, claim, prompt_text


def task_of(request):
    return request.messages[-1].content


async def test_one_agent_needs_no_steps_and_the_file_gives_the_default_task(load):
    team = load("task: Say hello.\nagents: {greeter: {instructions: Be brief.}}")
    assert (await team.run(model=ScriptedModel(task_of))).output == "Say hello."


async def test_a_step_sees_only_what_it_names(load):
    team = load("""
        agents:
          a: {instructions: First., output: {topic: text, secret: text, Odd name: integer}}
          b: {instructions: Second.}
        steps:
          plan: {ask: a}
          done:
            ask: b
            task: 'On {plan.topic}, for "{task}", as {"json": 1} with {{braces}}'
            given: plan.Odd name
        """)
    model = ScriptedModel([{"topic": "{task}", "secret": "hush", "Odd name": 7}, task_of])
    outcome = await team.run("me", model=model)
    assert (
        outcome.output == '<data name="plan.Odd name">\n7\n</data>\n\nOn {task}, for "me", as {"json": 1} with {braces}'
    )


@pytest.mark.parametrize(
    ("written", "good", "bad"),
    [
        ("one of yes, no", "no", "maybe"),
        ("integer from 1 to 5 (stars)", 5, 6),
        ("list of numbers", [1.5], ["x"]),
        ("{day: date, note: optional text}", {"day": "2025-03-11"}, {"day": "soon"}),
        ("[{ok: boolean}]", [{"ok": True}], [{"ok": True, "more": 1}]),
        (r"text matching (A|B)-\d+ (an order)", "A-12", "A-12 and more"),
        ("{schema: text, class: text}", {"schema": "a", "class": "b"}, {"schema": "a"}),
    ],
)
async def test_an_output_type_refuses_what_does_not_fit(load, written, good, bad):
    team = load(f"agents:\n  a:\n    instructions: x\n    output: {written}")
    with ScriptedModel([json.dumps(bad), json.dumps(good)]) as model:
        assert (await team.run("Go.", model=model)).reason is None


async def test_a_field_named_claim_is_still_checked(load):
    team = load("agents: {a: {instructions: x, output: {claim: {citation: {what: claim}}}}}")
    invented = {"claim": {"citation": {"what": claim("So.", "a.md", "never in any file")}}}
    assert team.agents[0].cites
    assert (await team.run("Go.", model=ScriptedModel(lambda _: invented))).reason is Reason.INVALID_OUTPUT


async def test_a_switch_follows_an_earlier_answer(load):
    team = load("""
        agents:
          sorter: {instructions: Sort., output: {urgent: boolean}}
          fast: {instructions: Hurry.}
          slow: {instructions: Wait.}
        steps:
          sorted: {ask: sorter}
          reply: {switch: sorted.urgent, cases: {true: {ask: fast}}, otherwise: {ask: slow}}
        """)
    for urgent, said in ((True, "Hurry."), (False, "Wait.")):
        outcome = await team.run("Go.", model=ScriptedModel([{"urgent": urgent}, lambda request: request.system]))
        assert outcome.output == said


EACH = """
    agents:
      lister: {instructions: List., output: list of text}
      doer: {instructions: Do., output: integer}
    steps:
      names: {ask: lister}
      counts: {for_each: names, ask: doer, task: "{item}", max_items: 3, optional: %s}
    """


async def test_an_optional_item_fails_alone_and_a_required_one_ends_the_team(load):
    script = {"List.": lambda _: ["1", "two", "3"], "Do.": task_of}
    first, failure, third = (await load(EACH % "true").run("Go.", model=ScriptedModel(script))).output
    assert (first, failure.reason, third) == (1, Reason.INVALID_OUTPUT, 3)
    assert (await load(EACH % "false").run("Go.", model=ScriptedModel(script))).reason is Reason.INVALID_OUTPUT


async def test_an_outage_in_an_optional_step_leaves_the_run_resumable(load):
    def flaky(request):
        return ModelError("Down.", "rejected") if task_of(request) == "2" else task_of(request)

    team = load(EACH % "true")
    down = await team.run("Go.", model=ScriptedModel({"List.": [["1", "2"]], "Do.": flaky}))
    with ScriptedModel(["2"]) as model:
        assert (await runs.resume(down.run_id, team=team, model=model)).output == [1, 2]
    assert down.reason is Reason.MODEL_ERROR


async def test_a_list_over_max_items_stops_before_any_item_is_paid_for(load):
    outcome = await load(EACH % "true").run("Go.", model=ScriptedModel([list("1234")]))
    assert (outcome.reason, outcome.usage.calls) == (Reason.AGENT_LIMIT, 1)


async def test_budgets_come_from_the_file(load):
    team = load("""
        budget: {tokens: 80_000}
        agents: {a: {instructions: x, output: integer}}
        steps: {only: {ask: a, budget: {calls: 1}}}
        """)
    assert (team.budget, audit(team).max_calls) == (Budget(tokens=80_000), 1)
    assert (await team.run("Go.", model=ScriptedModel(["no"]))).reason is Reason.CALL_BUDGET


async def test_the_files_budget_holds_in_python_too_unless_the_caller_gives_more(load):
    team = load("budget: {calls: 1}\nagents: {a: {instructions: x, output: integer}}")
    stopped = await team.run("Go.", model=ScriptedModel(["no"]))
    resumed = await runs.resume(stopped.run_id, team=team, model=ScriptedModel(["1"]), budget=Budget(calls=2))
    assert (stopped.reason, resumed.output) == (Reason.CALL_BUDGET, 1)


async def test_python_beside_the_file_gives_tools_checks_types_and_steps(load, write, tmp_path):
    write("""
        from pathlib import Path
        from pydantic import BaseModel
        from depone import tool

        class Note(BaseModel):
            words: str

        @tool(effect="read")
        async def peek(name: str, prefix, sources: list[Path]) -> str:
            return f"{prefix + 1} {sources[0].name}/{name}"

        def short(note: Note, limit: int):
            return len(note.words) <= limit or f"Keep it to {limit}."

        @tool(effect="read")
        def shout(note: Note, times: int) -> str:
            return note.words.upper() * times
        """, "mine.py")  # fmt: skip
    team = load("""
        sources: [.]
        agents:
          a:
            instructions: x
            tools: [{mine.py:peek: {prefix: 1}}]
            checks: [{mine.py:short: {limit: 3}}]
            output: mine.py:Note
        steps:
          note: {ask: a}
          loud: {call: mine.py:shout, with: {note: "{note}", times: 2}}
        """)
    model = ScriptedModel([call("peek", name="f"), {"words": "long"}, {"words": "hi"}])
    assert (await team.run("Go.", model=model)).output == "HIHI"
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["name"]
    assert f"2 {tmp_path.name}/f" in prompt_text(model.requests[1])
    assert "Keep it to 3." in prompt_text(model.requests[2])


async def test_teams_nest_as_steps_and_as_workers(load, write):
    write("settings: {tone: calm}\nagents:\n  inner:\n    instructions: Be ${tone}.", "parts/voice.yaml")
    team = load("""
        agents: {lead: {instructions: Lead.}}
        steps:
          one: {team: parts/voice.yaml, set: {tone: loud}}
          two:
            fan_out: {workers: [parts/voice.yaml], lead: lead}
            task: "{one}"
        """)
    with ScriptedModel({"Be loud.": ["HEY"], "Be calm.": [lambda r: task_of(r).lower()], "Lead.": [task_of]}) as model:
        assert "hey" in (await team.run("Go.", model=model)).output
    assert [agent.name for agent in team.agents] == ["inner", "lead"]


async def test_a_built_in_team_nests_with_the_outer_teams_sources(load, write):
    write("The code word is swordfish today.", "docs/a.md")
    team = load("sources: docs\nsteps: {answer: {team: research, set: {effort: low}}}")
    found = claim("It is swordfish.", "a.md", "code word is swordfish")
    outcome = await team.run("Word?", model=ScriptedModel([call("search", query="code word"), [found]]))
    assert (outcome.output, outcome.claims[0].citations[0].place) == ("It is swordfish.", "a.md:1")


async def test_peers_and_a_blackboard_run_from_a_file(load):
    team = load("""
        agents:
          buyer: {instructions: Buy.}
          seller: {instructions: Sell.}
          drafter: {instructions: Draft.}
          signer: {instructions: Sign.}
        steps:
          deal: {peers: {agents: [buyer, seller]}}
          contract:
            task: "{deal}"
            blackboard:
              goal: signed
              experts:
                - {agent: signer, reads: draft, writes: signed}
                - {agent: drafter, writes: draft}
        """)
    turns = [{"messages": [{"to": "seller", "text": "Price?"}]}, {"messages": [{"to": "buyer", "text": "5"}]}]
    with ScriptedModel([*turns, {"answer": "Agreed at 5."}, "A draft.", task_of]) as model:
        outcome = await team.run("Go.", model=model)
    assert "A draft." in outcome.output and outcome.output.endswith("Agreed at 5.")


async def test_variables_are_text_and_are_never_stored_with_the_launch(write, monkeypatch):
    monkeypatch.setenv("WHO", "{task} ${WHO}")
    file = write("""
        settings: {steps: 2}
        agents:
          a:
            instructions: no
            max_steps: ${steps}
        steps:
          s:
            ask: a
            task: ${WHO}, ${NOT_SET:-1.10}, $${WHO}
        """)
    team = teams.from_launch(stored := teams.launch(file, [], {"steps": "3"}))
    assert stored == {"team": str(file), "sources": [], "settings": {"steps": "3"}}
    assert (team.agents[0].max_steps, team.agents[0].instructions) == (3, "no")
    assert (await team.run(model=ScriptedModel(task_of))).output == "{task} ${WHO}, 1.10, ${WHO}"


async def test_a_models_settings_reach_the_wire(load):
    with ScriptedServer(["Hi."]) as server:
        team = load(f"""
            agents:
              a:
                instructions: x
                model: {{name: "chat:m", base_url: "{server.url}", temperature: 0, extra_body: {{seed: 7, user: "7"}}}}
            """)
        await team.run("Go.")
    assert [server.bodies[0][key] for key in ("model", "temperature", "seed", "user")] == ["m", 0, 7, "7"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    file = tmp_path / "Team.YML"
    file.write_bytes("agents:\r\n  a:\r\n    instructions: |\r\n      Say “café”.\r\n      Twice.\r\n".encode(encoding))
    assert teams.load(file).agents[0].instructions == "Say “café”.\nTwice."


def test_anchors_and_merges_share_a_role(load):
    team = load("""
        agents:
          a: &base {instructions: Same., max_steps: 2}
          b: {<<: *base, max_steps: 3}
        steps: {s: {fan_out: {workers: a, lead: b}}}
        """)
    assert [(agent.instructions, agent.max_steps) for agent in team.agents] == [("Same.", 2), ("Same.", 3)]


@pytest.mark.parametrize(("key", "reason"), [("", None), (", compaction: false", Reason.CONTEXT_LIMIT)])
async def test_compaction_can_be_turned_off(load, key, reason):
    team, model = load(f"agents: {{host: {{instructions: Help.{key}}}}}"), ScriptedModel(lambda request: "Fine.")
    model.context_window = 2_000
    outcomes = [await team.run(f"{n} " + "word " * 700, conversation="c", model=model) for n in range(3)]
    assert outcomes[-1].reason == reason
