from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatCompletionClient
from workload import KEY, MODEL, SYSTEM, URL, measure, note


async def build():
    client = OpenAIChatCompletionClient(model=MODEL, base_url=URL, api_key=KEY)
    client.client.timeout = 600  # or connections time out under 1,000 workers
    client.function_invocation_configuration["max_iterations"] = 10_000
    agent = Agent(client=client, instructions=SYSTEM, tools=[tool(note, approval_mode="never_require")])

    async def run(task):
        return (await agent.run(task)).text

    return run


measure(build)
