"""A folder of numbered contracts, and a scripted model that lists those that renew."""

import re

from depone.testing import call, claim, prompt_text

QUESTION = "Which contracts renew automatically?"
READ_ALL = call("read_all", looking_for="Contracts that renew automatically", columns=["Notice"])


def write_contracts(folder, count):
    """Every third contract renews. Return the names of those."""
    folder.mkdir(exist_ok=True)
    for number in range(count):
        term = f"It renews unless notice of {30 + number} days is given." if number % 3 == 0 else "It ends in March."
        (folder / f"c{number:04}.md").write_text(f"# Contract\n\n{term}\n")
    return [f"c{number:04}.md" for number in range(0, count, 3)]


def source_of(request):
    return re.search(r'\[source: "([^"]+)"', request.messages[0].content)[1]


def read(request):
    found = re.search(r"notice of (\d+ days)", request.messages[0].content)
    return [{"cells": [claim(found[1], source_of(request), found[0])]}] if found else []


def research(request):
    if found := re.search(r"Files with a row: ([\d,]+)", prompt_text(request)):
        return f'{found[1]} contracts renew automatically [counts: "{found[0]}"].'
    return READ_ALL


def script(reader=read):
    return {
        "You are the researcher": research,
        "You are the reader": reader,
        "You are the critic": lambda request: {"approved": True},
    }


def listed(output):
    return re.findall(r"^\| (c\d+\.md) ", output, re.MULTILINE)
