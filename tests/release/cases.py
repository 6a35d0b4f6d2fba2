"""The runs that release 0.1.0 left unfinished, and the scripted models that begin and finish them.

A script tells agents apart by the user's own instructions or, in a built-in team, by their tools and output fields.
It never reads Depone's prompts, so those can be reworded freely. This module is imported by the release too.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from depone.testing import call, claim, prompt_text

ROOT = "@PROJECT@"
"""Stands in the stored fixtures for the folder that holds the user's project."""

APPROVED = {"approved": True}


def tools_of(request):
    return {tool.name for tool in request.tools}


def fields_of(request):
    return set((request.schema or {}).get("properties", ()))


def turn(request):
    return sum(message.role == "assistant" for message in request.messages)


def in_turn(request, *steps):
    return steps[min(turn(request), len(steps) - 1)]


def read(*sources):
    return [call("read_file", source=source) for source in sources]


def is_open(city):
    return claim(f"The {city} depot is open.", f"{city}.md", f"The {city} depot is open.")


def shop(request):
    """The agents of project/shop.py and project/team.yaml. Like every script here, it returns a role and a reply."""
    role = re.search(r"Role: (\w+)", request.system)[1]
    return role, _SHOP[role](request)


def _scout(request):
    city = re.search("oslo|lima|kyiv", request.messages[0].content)[0]
    return in_turn(request, call("read", city=city), {"facts": [is_open(city)]})


def _writer(request):
    cities = ("oslo", "lima") if "Add lima" in prompt_text(request) else ("oslo",)
    return list(map(is_open, cities))


def _critic(request):
    if "lima depot" in prompt_text(request):
        return APPROVED
    return {"approved": False, "defects": [{"sentence": "The oslo depot is open.", "fix": "Add lima."}]}


def _lead(request):
    brief = call("start_worker", objective="Check oslo.", output_format="Facts", sources="All", boundaries="None")
    follow_up = call("follow_up", id="".join(re.findall(r"scout-\w{6}", prompt_text(request))[:1]), question="Sure?")
    return in_turn(request, brief, call("ask_clerk", task="Refund A1."), follow_up, "All done.")


def _clerk(request):
    called = {made.name for message in request.messages for made in message.calls}
    if "notify" not in called:
        return call("notify", who="customer")
    return "Refunded." if "refund" in called else call("refund", order="A1")


def _host(request):
    said = [message.content for message in request.messages if message.role == "user"]
    if said[-1] == "two" and request.messages[-1].role == "user":
        return call("notify", who="customer")
    return "Heard " + ", ".join(said)


def _mailer(request):
    name = request.messages[0].content
    return in_turn(request, call("notify", who=name), f"Told {name}.")


def _letter(to, text):
    return {"messages": [{"to": to, "text": text}]}


_SHOP = {
    "planner": lambda request: {"cities": ["oslo", "lima"]},
    "scout": lambda request: {"facts": [], "gaps": ["Sure."]} if turn(request) > 1 else _scout(request),
    "researcher": lambda request: in_turn(
        request, [call("read", city="oslo"), call("read", city="lima")], [is_open("oslo"), is_open("lima")]
    ),
    "writer": _writer,
    "critic": _critic,
    "summariser": lambda request: is_open("kyiv"),
    "lead": _lead,
    "clerk": _clerk,
    "closer": lambda request: "Closed.",
    "mailer": _mailer,
    "interviewer": lambda request: in_turn(
        request, call("ask_user", question="Which order?"), f"It is {request.messages[-1].content}"
    ),
    "triage": lambda request: call(min(name for name in tools_of(request) if name.startswith("transfer_to"))),
    "host": _host,
    "ann": lambda request: in_turn(request, _letter("bob", "Count them."), {"answer": "Three depots."}),
    "bob": lambda request: in_turn(request, _letter("cy", "How many?"), _letter("ann", "Cy says three.")),
    "cy": lambda request: _letter("bob", "Three."),
    "reader": lambda request: {"order": "A1", "wants": "refund"},
    "actor": lambda request: in_turn(request, call("notify", who="$VAR1"), call("refund", order="$VAR1"), "Refunded."),
}

REFUNDS = claim("Refunds take 5 to 7 business days.", "returns.md", "Refunds take 5 to 7 business days")
TENT = claim("The Ridge tent sleeps 2 and weighs 1.9 kg.", "catalogue.csv", "Sleeps 2. Weighs 1.9 kg.")
POOL = claim("Checkout started with a pool of 5.", "logs/checkout.log", "version 2.41.0 with database pool size 5")
DIFF = claim("The pool size of 50 was removed.", "changes/checkout-2.41.0.diff", "pool_size: 50  # sized for the")
ERRORS = claim("Errors rose to 38.5 percent.", "summary of metrics/checkout.csv", "usually 0.15, went to 38.5 at")
REPORT = {
    "cause": DIFF,
    "confidence": "high",
    "timeline": [{"time": "14:02", "event": POOL}],
    "evidence": [POOL, ERRORS],
    "ruled_out": [],
    "next_steps": ["Roll checkout back."],
    "gaps": [],
}


def _reviewed(request, look, fact):
    if "approved" in fields_of(request):
        return "critic", APPROVED
    if "start_worker" in tools_of(request):
        brief = call("start_worker", objective="Refund time", output_format="Facts", sources="All", boundaries="None")
        return "lead", in_turn(request, brief, [fact])
    if "search" in tools_of(request):
        return "researcher", in_turn(request, look, [fact])
    return "writer", [fact]


def research(request):
    return _reviewed(request, call("search", query="refunds"), REFUNDS)


def write(request):
    return _reviewed(request, read("catalogue.csv"), TENT)


def incident(request):
    if "cause" in fields_of(request):
        asks = [call(name, task="What happened?") for name in sorted(tools_of(request)) if name.startswith("ask_")]
        return "lead", in_turn(request, *asks, REPORT)
    if "movements" in tools_of(request):
        role, look, fact = "metrics", call("movements", file="metrics/checkout.csv"), ERRORS
    elif "log" in request.system.split(".")[0]:  # these two differ only in their files and their instructions
        role, look, fact = "logs", read("logs/checkout.log"), POOL
    else:
        role, look, fact = "changes", read("changes/checkout-2.41.0.diff"), DIFF
    return role, in_turn(request, look, {"facts": [fact], "gaps": []})


def survey(request):
    if "subjects" in fields_of(request):
        questions = [{"column": "Price", "question": "What does 2 kg cost?"}]
        return "planner", {"subjects": ["Heron Post", "Kestrel Express"], "questions": questions}
    if "answers" not in fields_of(request):
        return "lead", [{"subject": "Kestrel Express", "column": "Price", "brief": "Is there a later price?"}]
    task = request.messages[0].content
    if "a later price" in task:
        source, price = "kestrel-express-notice.md", claim("$9.60", "kestrel-express-notice.md", "2 kg cost $9.60")
    elif "Heron Post" in task:
        source, price = "heron-post.md", claim("$5.40", "heron-post.md", "up to 2 kg costs $5.40")
    else:
        source, price = "kestrel-express.md", claim("$8.90", "kestrel-express.md", "up to 2 kg cost $8.90")
    return "surveyor", in_turn(
        request, read(source), {"answers": [{"column": "Price", "answer": price}], "conflicts": []}
    )


def support(request):
    if "refund" not in tools_of(request):
        return "triage", call("transfer_to_refunds")
    order = {"order_id": "A-1003", "email": "hiker@example.org"}
    steps = [call("find_order", **order), call("refund", **order, amount="119.00", reason="Torn")]
    said = request.messages[-1].content
    return "refunds", in_turn(request, None, *steps, "Refund recorded." if "is recorded" in said else said)


def inbox(request):
    order = re.search(r"A-100\d", request.messages[0].content)[0]
    if "suspicious" in fields_of(request):
        wants = "delivery_update" if order == "A-1002" else "refund"
        return "reader", {"order_id": order, "wants": wants, "problem": "damaged", "suspicious": False}
    if order != "A-1003":
        return "clerk", {"action": "left_to_staff", "note": "They ask where their parcel is."}
    steps = [call("find_order", order_id=order), call("refund", order_id=order, amount="119.00", reason="Torn")]
    return "clerk", in_turn(request, *steps, {"action": "refunded", "note": "The strap was torn."})


def guided(request):
    """A model that cannot drive tools takes the first phrase that its grammar offers."""
    return "guided", json.loads(re.search(r'"(?:[^"\\]|\\.)*"', request.grammar)[0])


@dataclass(frozen=True)
class Case:
    team: str
    """A built-in name, or a reference within the project."""
    script: Callable
    stops: str
    """Why the release's run stopped: a reason, or `killed`."""
    after: int | None = None
    """How many model calls succeeded before an outage, the end of the budget or a kill."""
    task: object = "Do it."
    settings: dict = field(default_factory=dict)
    earlier_answers: tuple = ()
    answers: tuple = ()
    """What a person answers today, in order. Approvals are always given."""
    shows: str = "Closed."
    """Text that the final output holds."""
    effects: tuple = ()
    """The side effects that are still to happen."""


PAYS = ("refund A1",)
BOTH_DEPOTS = {"shows": "The lima depot is open."}
ASKS = {"task": "How long do refunds take?", "shows": "5 to 7 business days"}
CAUSE = {"shows": DIFF["text"]}
CASES = {
    "agent": Case("shop.py:clerk", shop, "approval", shows="Refunded.", effects=PAYS),
    "question": Case("shop.py:interview", shop, "clarification", answers=("A1",)),
    "unknown-effect": Case("shop.py:handoff", shop, "unknown_effect", answers=("done",), effects=PAYS),
    "review": Case("shop.py:review", shop, "model_error", 3, **BOTH_DEPOTS),
    "review-revising": Case("shop.py:review", shop, "call_budget", 4, **BOTH_DEPOTS),
    "write_and_review": Case("shop.py:write_and_review", shop, "killed", 3, **BOTH_DEPOTS),
    "fan_out": Case("shop.py:fan_out", shop, "model_error", 3, shows="The kyiv depot is open."),
    "fan_out-killed": Case("shop.py:fan_out", shop, "killed", 3, shows="The kyiv depot is open."),
    "delegate": Case("shop.py:delegate", shop, "approval", shows="All done.", effects=PAYS),
    "handoff": Case("shop.py:handoff", shop, "approval", effects=PAYS),
    "converse": Case(
        "shop.py:converse",
        shop,
        "clarification",
        task="one",
        earlier_answers=("two",),
        answers=("three", "/end"),
        shows="Heard one, two, three",
    ),
    "peers": Case("shop.py:peers", shop, "call_budget", 3, shows="Three depots."),
    "blackboard": Case("shop.py:blackboard", shop, "approval", effects=PAYS),
    "quarantine": Case("shop.py:quarantine", shop, "approval", effects=PAYS),
    "nested": Case(
        "shop.py:nested",
        shop,
        "approval",
        task={"text": "Do it.", "priority": 2},
        shows='["Closed.", "hello", "Zażółć gęślą jaźń.", "The kyiv depot is open."]',
        effects=PAYS,
    ),
    "team-file": Case("team.yaml", shop, "approval", shows='"Refunded.", "closing": "Closed."', effects=PAYS),
    "guided": Case(
        "shop.py:guided",
        guided,
        "model_error",
        1,
        task=["How long do refunds take?", "How long is the warranty on tents?"],
        shows="warranty.md",
    ),
    "research-guided": Case("research", guided, "model_error", 0, task=ASKS["task"], shows="returns.md"),
    "research-low": Case("research", research, "call_budget", 1, settings={"effort": "low"}, **ASKS),
    "research-searching": Case("research", research, "model_error", 1, **ASKS),
    "research-writing": Case("research", research, "killed", 2, **ASKS),
    "research-reviewing": Case("research", research, "call_budget", 3, **ASKS),
    "research-high": Case("research", research, "model_error", 3, settings={"effort": "high"}, **ASKS),
    "incident": Case("incident", incident, "model_error", 5, **CAUSE),
    "incident-coordinator": Case("incident", incident, "killed", 5, settings={"mode": "coordinator"}, **CAUSE),
    "survey": Case("survey", survey, "call_budget", 5, shows="$9.60"),
    "write": Case("write", write, "model_error", 2, task="Describe the Ridge tent.", shows="The Ridge tent sleeps 2"),
    "support": Case("support", support, "approval", shows="Refund recorded.", effects=("A-1003",)),
    "inbox": Case("inbox", inbox, "approval", task="", shows='"refunded"', effects=("A-1003",)),
}


def logged(script, log):
    """Return the script as a model's function. Each reply is added to `log` as text, after its role."""

    def reply(request):
        role, step = script(request)
        steps = step if isinstance(step, list) else [step]
        log.append(f"{role}: " + json.dumps([[s.name, s.arguments] if hasattr(s, "arguments") else s for s in steps]))
        return step

    return reply
