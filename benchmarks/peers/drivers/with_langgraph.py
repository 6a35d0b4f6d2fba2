import aiosqlite
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from workload import KEY, MODEL, STORED, SYSTEM, URL, job_of, measure, note


async def build():
    model = ChatOpenAI(model=MODEL, base_url=URL, api_key=KEY, use_responses_api=False, timeout=600)
    saver = AsyncSqliteSaver(await aiosqlite.connect("store.db")) if STORED else None
    agent = create_agent(model, [note], system_prompt=SYSTEM, checkpointer=saver)

    async def run(task):
        state = await agent.ainvoke({"messages": [("user", task)]}, {"configurable": {"thread_id": job_of(task)}})
        return state["messages"][-1].content

    return run


measure(build)
