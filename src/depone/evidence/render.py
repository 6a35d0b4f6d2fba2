"""Evidence as a model reads it."""

from collections.abc import Iterable

from depone.core.claims import Evidence


def render(evidence: Iterable[Evidence]) -> str:
    """Each passage under its source's name, with line or row numbers where it has them."""
    blocks: list[str] = []
    previous = None
    for passage in evidence:
        heading = f'source: "{passage.source}"'
        if passage.page:
            heading += f", page {passage.page}"
        if passage.sheet:
            heading += f', sheet "{passage.sheet}"'
        text = passage.text
        if first := passage.row or passage.line:
            text = "\n".join(f"{n}| {line}" for n, line in enumerate(text.split("\n"), first) if line.strip())
        blocks.append(text if heading == previous else f"\n[{heading}]\n{text}")
        previous = heading
    return "\n".join(blocks).lstrip("\n")
