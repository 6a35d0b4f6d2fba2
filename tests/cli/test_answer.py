import pytest

from depone.testing import ScriptedServer, call, claim

QUESTION = "What are the terms?"
DAYS = claim("Refunds take 5 business days.", "terms.md", "paid within 5 business days")
COST = claim("Shipping costs $4.90.", "terms.md", "Shipping costs $4.90")
FALSE = claim("Returns are free.", "terms.md", "Returns are always free")
READ = call("read_file", source="terms.md")
APPROVED = {"approved": True}
TABLE = "The terms are short [F1].\n\n| Term | Value |\n|---|---|\n| Refunds | 5 business days [F1] |"


@pytest.fixture
def ask(depone, tmp_path):
    (tmp_path / "terms.md").write_text("Refunds are paid within 5 business days.\n\nShipping costs $4.90.\n")

    def run(*arguments, researcher=(READ, [DAYS]), writer=(TABLE,), critic=(APPROVED,), lead=()):
        roles = {"researcher": researcher, "writer": writer, "critic": critic, "lead": lead}
        with ScriptedServer({f"You are the {role}": steps for role, steps in roles.items()}) as server:
            done = depone("ask", QUESTION, "--from", "terms.md", "--run-id", "r", *arguments, server=server)
        return done, server.requests

    return run


def test_a_table_is_printed_as_a_table_and_saved_with_footnotes(ask, depone, tmp_path):
    done, _ = ask("--output", "answer.md")
    assert ["Refunds", "5", "business", "days", "[1]"] in [line.split() for line in done.out.splitlines()]
    assert done.out.count("Refunds are paid within 5 business days.") == 1
    saved = (tmp_path / "answer.md").read_text()
    assert saved.startswith(f"# {QUESTION}\n") and "| Refunds | 5 business days[^1] |" in saved
    assert depone("show", "r", "--output", "again.md").code == 0
    assert (tmp_path / "again.md").read_text() == saved


def test_json_has_the_text_as_its_output_and_a_claim_for_each_cell(ask):
    result = ask("--json")[0].json
    assert result["output"].endswith("| Refunds | 5 business days |")
    assert [claim["text"] for claim in result["claims"]] == ["The terms are short.", "Refunds, Value: 5 business days"]
    assert [block["kind"] for block in result["document"]["blocks"]] == ["paragraph", "table"]


@pytest.mark.parametrize("name", ["answer.pdf", "missing/answer.md", "terms.md"])
def test_an_output_that_cannot_be_written_is_refused_before_any_call(ask, name):
    done, requests = ask("--output", name, researcher=[], writer=[], critic=[])
    assert (done.code, requests) == (2, [])
    assert name in done.err


def test_claims_that_still_fail_are_listed_and_do_not_cost_the_answer(ask):
    writer = ["Refunds take 9 days [F1]."] * 3
    result = ask("--json", researcher=[READ, *[[DAYS, FALSE]] * 3], writer=writer)[0].json
    assert (result["status"], result["output"]) == ("completed", DAYS["text"])
    assert [item["text"] for item in result["left_out"]] == [FALSE["text"], "Refunds take 9 days."]


def test_the_critic_sees_the_readers_page_and_its_question_goes_to_the_researcher(ask):
    defects = [
        {"sentence": "Refunds are instant. [1]", "fix": "They take 5 business days."},
        {"sentence": "That is all.", "fix": "Say what shipping costs.", "question": "What does shipping cost?"},
        {"sentence": "We love it.†", "fix": "Nothing supports this."},
    ]
    done, requests = ask(
        researcher=[READ, [DAYS], READ, [COST]],
        writer=[
            "Refunds are instant [F1]. That is all. We love it.",
            "Refunds are paid in 5 business days [F1]. Shipping costs $4.90 [F2]. That is all.",
        ],
        critic=[{"approved": False, "defects": defects}, APPROVED],
    )
    review, follow_up, revision = (requests[index].messages[0].content for index in (3, 4, 6))
    assert "Refunds are instant. [1] That is all.†" in review
    assert '[1] "Refunds are paid within 5 business days."' in review
    assert "What does shipping cost?" in follow_up
    assert "Refunds are instant. [F1] That is all." in revision and "[F2] Shipping costs $4.90." in revision
    assert '"Refunds are instant." – They take 5 business days. It now reads: "Refunds are paid in 5' in done.out
    assert 'asked: "What does shipping cost?" This was added: "Shipping costs $4.90."' in done.out
    assert '"We love it." – Nothing supports this. The sentence was removed.' in done.out


def test_a_question_in_the_last_round_starts_no_research_and_stays_open(ask):
    defect = {"sentence": "The terms are short.", "fix": "Add shipping."}
    verdicts = [{"approved": False, "defects": [each]} for each in (defect, {**defect, "question": "Shipping?"})]
    result = ask("--json", writer=[TABLE, TABLE], critic=verdicts)[0].json
    assert (result["reason"], result["approved"]) == ("not_approved", False)
    assert result["objections"] == [{"sentence": defect["sentence"], "objection": defect["fix"], "result": "open"}]


def test_a_critic_that_was_not_reached_has_not_rejected_the_draft(ask, depone):
    done, _ = ask("--max-calls", "4", researcher=[READ, [DAYS]], writer=["Nine [F9].", TABLE], critic=[])
    assert "The run ended before a critic could review this." in done.out and "Not approved" not in done.out
    assert depone("show", "r", "--json").json["approved"] is None


def test_a_lead_cites_its_workers_findings_by_id(ask):
    brief = call("start_worker", objective="Terms", output_format="Facts", sources="All", boundaries="None")
    lead = [brief, "- Shipping is $4.90 [F2]."]
    done, requests = ask(
        "--effort", "high", "--json", lead=lead, researcher=[READ, [DAYS, COST]], writer=["It costs $4.90 [F1]."]
    )
    assert "[F2] Shipping costs $4.90." in requests[3].messages[-1].content
    assert done.json["claims"][0]["citations"][0]["line"] == 3
