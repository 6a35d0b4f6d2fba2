from depone import Agent, runs
from depone.testing import ScriptedModel, call
from depone.tools import ask_user


async def test_a_question_parks_the_run_and_the_answer_reaches_the_agent():
    agent = Agent("planner", "Plan.", tools=[ask_user])
    with ScriptedModel([call("ask_user", question="Which year?"), lambda sent: sent.messages[-1].content]) as model:
        parked = await agent.run("Plan the audit.", model=model)
        assert (parked.reason, parked.pending[0].question) == ("clarification", "Which year?")
        outcome = await runs.answer(parked.run_id, "The last one", team=agent, model=model)
    assert (outcome.output, outcome.evidence) == ("The last one", [])
