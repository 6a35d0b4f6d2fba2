"""Each example, run as a program against a scripted server."""

import runpy
from pathlib import Path

import pytest

from depone.testing import ScriptedServer, call, claim

EXAMPLES = Path(__file__).parents[2] / "examples"

QUOTE = "Refunds take 5 to 7 business days"
REFUNDS = claim("Refunds take 5 to 7 business days.", "policies/refunds.md", QUOTE)
IN_POLICIES = claim("Refunds take 5 to 7 business days.", "refunds.md", QUOTE)
SEARCH = call("search", query="refunds take")
BRIEF = {"objective": "Refund times", "output_format": "Facts", "sources": "The handbook", "boundaries": "None"}


def letter(to, text):
    return {"messages": [{"to": to, "text": text}]}


SCRIPTS = {
    "review": ([SEARCH, [REFUNDS], [REFUNDS], {"approved": True}], "['policies/refunds.md:12']"),
    "fan_out": (
        {
            "the policies pages": [SEARCH, {"facts": [IN_POLICIES]}],
            "the people pages": [{"facts": []}],
            "the it pages": [{"facts": []}],
            "Weigh": [[IN_POLICIES]],
        },
        "['refunds.md:12']",
    ),
    "delegate": ([call("start_worker", **BRIEF), SEARCH, {"facts": [REFUNDS]}, [REFUNDS]], "policies/refunds.md:12"),
    "handoff": (
        {"Pass each": [call("transfer_to_refunds")], "about returns": ["Yes.", "In a week."]},
        "refunds: In a week.",
    ),
    "peers": (
        [letter("finance", "When?"), letter("warehouse", "Friday?"), letter("organiser", "Friday."), {"answer": "Fri"}],
        "Fri",
    ),
    "quarantine": (
        [
            {"order": "A-1042", "wants": "refund", "complaint": "Dented"},
            call("refund", order="A-1042", note="$VAR1"),
            "Ok",
        ],
        "Refunding A-1042: Dented",
    ),
    "blackboard": ([SEARCH, {"facts": [REFUNDS]}, "Allow a week.", {"approved": True}], "Allow a week."),
    "communication": (
        [SEARCH, [REFUNDS], "About a week."],
        "coordinator -> search\nsearch -> findings_ready\nsynthesis -> coordinator",
    ),
}


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_the_example_runs(example, monkeypatch, capsys):
    script, printed = SCRIPTS[example]
    with ScriptedServer(script) as server:
        for name, value in {**server.env, "DEPONE_MODEL": "chat:scripted"}.items():
            monkeypatch.setenv(name, value)
        runpy.run_path(str(EXAMPLES / f"{example}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
