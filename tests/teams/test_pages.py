import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("text", blocks("team-files.md", "yaml"), ids=lambda text: re.findall(r"\n  (\w+)", text)[0])
def test_each_team_in_the_reference_is_valid(depone, write, text):
    write("A note.", "notes/a.md")
    write(blocks("team-files.md", "python")[0], "tools.py")
    result = depone("check", write(text))
    assert (result.code, "warning" in result.out) == (0, False), result.err
