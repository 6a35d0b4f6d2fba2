import asyncio

from depone import Agent, Claim, Context, Team, tool
from depone.patterns import Expert, Findings, Verdict, blackboard
from depone.testing import ScriptedModel, call, prompt_text
from tests.patterns.kit import assert_resumes, fact, read, reads, requests_of, seen_by, shape

writer, critic = Agent("writer", "You write."), Agent("critic", "You judge.", output=Verdict)
LOOP = {
    "experts": [
        Expert(writer, "draft", ["verdict"], when=lambda board: True),
        Expert(critic, "verdict", ["draft"]),
    ],
    "goal": lambda board: board.get("verdict", {}).get("approved"),
    "result": "draft",
}


def rejection(fix):
    return {"approved": False, "defects": [{"sentence": "It", "fix": fix}]}


async def test_experts_wake_when_what_they_read_exists_and_see_only_that():
    experts = [
        Expert(Agent("lead", "You lead.", output=Claim), "cause", ["logs", "metrics"]),
        *(Expert(Agent(n, f"You read {n}.", tools=[read], output=Findings), n) for n in ("logs", "metrics", "other")),
    ]
    script = {f"read {name}": reads(name) for name in ("logs", "metrics", "other")}
    model = ScriptedModel({**script, "You lead": [fact("metrics")]})
    outcome = await shape(blackboard, experts=experts, goal="cause").run("Why?", model=model)
    assert outcome.output.citations[0].place == "metrics.md:1"
    assert "other.md" not in seen_by(model, "You lead")
    assert (len(model.requests), set(outcome.board)) == (7, {"logs", "metrics", "other", "cause"})


TWO_DRAFTS = {
    "You write": lambda request: "second" if "Shorter" in prompt_text(request) else "first",
    "You judge": lambda request: {"approved": True} if "second" in prompt_text(request) else rejection("Shorter"),
}


async def test_an_expert_wakes_again_when_its_entries_change_even_after_a_resume():
    (outcome, *_) = await assert_resumes(shape(blackboard, **LOOP), TWO_DRAFTS)
    assert (outcome.output, outcome.usage.calls) == ("second", 4)


async def test_when_none_can_act_it_stops_and_keeps_the_result_so_far():
    model = ScriptedModel({"You write": lambda _: "the same", "You judge": lambda _: rejection("No")})
    outcome = await shape(blackboard, **LOOP).run("Write", model=model)
    assert (outcome.reason, outcome.output, len(model.requests)) == ("no_progress", "the same", 3)


async def test_rounds_are_capped():
    def counts():
        return str(len(model.requests))

    model = ScriptedModel({"You write": lambda _: counts(), "You judge": lambda _: rejection(counts())})
    outcome = await shape(blackboard, **LOOP, max_rounds=5).run("Write", model=model)
    assert (outcome.reason, len(model.requests)) == ("step_budget", 5)


async def test_two_experts_that_write_one_key_take_turns_and_neither_is_lost():
    def adds(word):
        return lambda request: f"{'red ' if 'red' in request.messages[0].content else ''}{word}"

    experts = [Expert(Agent(n, f"Add {n}."), "list", ["list"], when=lambda board: True) for n in ("red", "blue")]
    team = shape(blackboard, experts=experts, goal=lambda board: "blue" in board.get("list", ""))
    model = ScriptedModel({"Add red": adds("red"), "Add blue": adds("blue")})
    assert (await team.run("Go", model=model)).output == {"list": "red blue"}


async def test_a_write_that_went_stale_is_refused_and_made_again_from_the_new_entry():
    @tool(effect="idempotent")
    async def meddle(context: Context) -> None:
        await context.run.board.write("draft", "from outside")

    expert = Expert(writer.replace(tools=[meddle]), "draft", ["draft"], when=lambda board: True)
    team = shape(blackboard, experts=[expert], goal=lambda board: board.get("draft") == "merged", result="draft")
    model = ScriptedModel([call("meddle"), "stale", "merged"])
    assert (await team.run("Go", model=model)).output == "merged"
    assert "from outside" in model.requests[-1].messages[0].content


async def test_a_prefix_keeps_controllers_apart():
    async def both(run):
        experts = [Expert(writer, "draft")]
        outcomes = await asyncio.gather(
            *(blackboard(run, n, experts=experts, goal="draft", prefix=f"{n}/") for n in "ab")
        )
        return [outcome.unwrap() for outcome in outcomes]

    model = ScriptedModel(lambda request: request.messages[0].content.upper())
    outcome = await Team(both).run(model=model)
    assert (outcome.output, outcome.board) == (["A", "B"], {"a/draft": "A", "b/draft": "B"})
    assert len(requests_of(model, "You write")) == 2


async def test_agents_whose_tools_update_one_key_at_once_lose_no_update():
    @tool(effect="idempotent", timeout=None)
    async def count(context: Context) -> None:
        for _ in range(5):
            await context.run.board.update("count", lambda count: count + 1, default=0)

    async def crowd(run):
        await asyncio.gather(*(run.ask(writer.replace(tools=[count]), "Count") for _ in range(8)))

    model = ScriptedModel(lambda request: "done" if request.messages[-1].role == "tool" else call("count"))
    assert (await Team(crowd).run(model=model)).board == {"count": 40}


async def test_an_entry_names_the_expert_that_wrote_it():
    async def desk(run, task):
        await blackboard(run, task, experts=[Expert(writer, "draft")], goal="draft")
        return (await run.board.read("draft")).author

    assert (await Team(desk).run("Write.", model=ScriptedModel(["It"]))).output == "writer"
