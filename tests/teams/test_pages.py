import re
from pathlib import Path

import pytest

from depone.testing import ScriptedServer, call, claim

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("text", blocks("team-files.md", "yaml"), ids=lambda text: re.findall(r"\n  (\w+)", text)[0])
def test_each_team_in_the_reference_is_valid(depone, write, text):
    write("A note.", "notes/a.md")
    write(blocks("team-files.md", "python")[0], "tools.py")
    result = depone("check", write(text))
    assert (result.code, "warning" in result.out) == (0, False), result.err


def test_the_tutorial_leads_to_a_cited_answer_and_shows_the_real_error(depone, write):
    (desk,), (_, error, _) = blocks("tutorial.md", "yaml"), blocks("tutorial.md", "text")
    depone("init", "research")
    write(desk.replace("critic: checker", "critic: chekcer"), "research/desk.yaml")
    assert depone("check", "research/desk.yaml").err == error
    write(desk, "research/desk.yaml")
    found = [claim("You have 5 years.", "warranty.md", "a warranty of 5 years")]
    with ScriptedServer([call("search", query="tent warranty"), found, found, {"approved": True}]) as server:
        result = depone("run", "research/desk.yaml", "How long is the warranty on a tent?", server=server)
    assert result.out.startswith("You have 5 years. [1]\n\n[1] warranty.md:3")
