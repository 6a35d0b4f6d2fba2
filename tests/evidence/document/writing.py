"""A researcher's findings, and a writer who is given them."""

from depone import Agent, CitedDocument, Claim, Evidence, team
from depone.testing import ScriptedModel, claim

HEADER = "(in millions)\n|  | 2022 | 2021 |"
EVIDENCE = [
    Evidence("refunds.md", "Refunds are paid within 5 business days. Sale items are not refundable.", line=3),
    Evidence("shipping.md", "Shipping costs $4.90 for each order.", line=1),
    Evidence("acme.pdf", "| Net sales | $9,754 | $8,120 |\n| Net income | $1,310 | $990 |", page=7, header=HEADER),
]
FINDINGS = [
    claim("Refunds take 5 business days.", "refunds.md", "paid within 5 business days"),
    claim("Shipping costs $4.90.", "shipping.md", "Shipping costs $4.90"),
    claim("Net sales were $9,754 million in 2022.", "acme.pdf", "Net sales | $9,754 | $8,120"),
    claim("Net income was $1,310 million in 2022.", "acme.pdf", "Net income | $1,310 | $990"),
]


async def write(*replies, **options):
    """Return the writer's outcome, and the requests that it was sent."""
    researcher = Agent("researcher", "Research.", output=list[Claim], model=ScriptedModel([FINDINGS]))
    with ScriptedModel(replies) as model:
        writer = Agent("writer", "Write.", output=CitedDocument, model=model, **options)

        @team
        async def both(run, task: str):
            findings = (await run.ask(researcher, task, given=[EVIDENCE])).unwrap()
            return await run.ask(writer, task, given={"findings": findings})

        return await both.run("Tell me about Acme.", model=model), model.requests
