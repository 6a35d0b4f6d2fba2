import itertools

from depone import Agent, Team
from depone.testing import ScriptedModel, call, prompt_text

link = Agent("link", "Add to the work so far.")
PAGE = "A long page of notes. " * 200


async def prompt_sizes(edge, length=8):
    """The size of each prompt along a chain in which every agent is given all that came before."""

    async def chain(run):
        earlier = []
        for n in range(length):
            page = (await run.ask(link, "Go on", given=list(map(edge, earlier)))).unwrap()
            earlier.append((page, await run.artifacts.put(f"{n} {page}", summary=f"Page {n}")))

    await Team(chain).run(model=(model := ScriptedModel(lambda request: PAGE)))
    return [len(prompt_text(request)) for request in model.requests[1:]]


def growth(sizes):
    return {after - before for before, after in itertools.pairwise(sizes)}


async def test_with_references_a_prompt_grows_by_a_small_constant_for_each_link_in_a_chain():
    (by_text,) = growth(await prompt_sizes(lambda pair: pair[0]))
    (by_reference,) = growth(await prompt_sizes(lambda pair: pair[1]))
    (by_summary,) = growth(await prompt_sizes(lambda pair: pair[1].summary))
    assert by_summary < by_reference < 200 < len(PAGE) < by_text


async def test_an_agent_reads_a_reference_in_ranges_and_no_other():
    ids = []

    async def share(run):
        given, other = await run.artifacts.put("0123456789", summary="Digits"), await run.artifacts.put("secret")
        ids.extend([given.id, other.id])
        return await run.ask(link, "Read", given=given)

    model = ScriptedModel([lambda _: [call("read_artifact", id=id, start=2, length=3) for id in ids], "done"])
    await Team(share).run(model=model)
    allowed, refused = model.requests[-1].messages[-2:]
    assert allowed.content.startswith("234\n")
    assert refused.is_error
    assert "0123456789" not in prompt_text(model.requests[0])
