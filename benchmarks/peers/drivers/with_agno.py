from agno.agent import Agent
from agno.models.openai import OpenAIChat
from workload import KEY, MODEL, SYSTEM, URL, job_of, measure, note


async def build():
    model = OpenAIChat(id=MODEL, base_url=URL, api_key=KEY, timeout=600)
    agent = Agent(model=model, instructions=SYSTEM, tools=[note], telemetry=False)

    async def run(task):
        return (await agent.arun(task, session_id=job_of(task))).content

    return run


measure(build)
