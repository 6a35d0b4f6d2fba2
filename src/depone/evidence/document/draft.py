"""A document in the making: the writer's first reply, and the corrections to its sentences."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from depone.core.claims import Claim, Evidence
from depone.core.document import Block, CitedDocument, LeftOut, Sentence
from depone.evidence.document.checking import Checker, Result, name_of
from depone.evidence.document.markdown import Writer
from depone.evidence.document.marks import Marks, Quote
from depone.evidence.document.parse import Node, Written, parse, parse_sentences
from depone.evidence.document.scope import Scope, scopes, tidy

CORRECT = """\
Code could not accept these parts of your answer. The rest is kept.

{faults}

Use your tools first if you need to. Then reply with only their replacements, one to a line and with \
citation marks, as in `{label}: The new text.` To remove one, write `{label}: DROP`."""

NO_CITATIONS = """\
Your answer cites nothing. Write it again with citation marks or, if you have nothing to answer from, reply NONE."""

_NONE = re.compile(r"\W*none\W*", re.IGNORECASE)
_DROP = re.compile(r"\W*(?:drop)?\W*", re.IGNORECASE)
_REPLACEMENT = re.compile(r"^[-* `]*S(\d{1,6})(?: \([^\n]*?\))?\**[:.)](?:\*\*(?=\s))?[ \t]*(.*)$", re.MULTILINE)
_MAX_LISTED = 100


class DocumentDraft:
    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._scopes: dict[Written, Scope] = {}
        self._results: dict[Written, Result] = {}
        self._asked: dict[int, Written] = {}
        self._replies = 0

    def read(self, reply: str | list[Claim], findings: Mapping[str, Claim]) -> None:
        """Take a whole document, or replacements for what was asked for. A list of claims is one paragraph."""
        self._replies += 1
        marks = Marks(findings)
        if isinstance(reply, list):
            sentences = [
                Written(Sentence.of(claim.text.strip()), [Quote(c.source, c.quote) for c in claim.citations])
                for claim in reply
                if claim.text.strip()
            ]
            self._nodes = [Node("paragraph", sentences)] if sentences else []
            self._scopes = dict.fromkeys(sentences, Scope())
        elif replacements := self._replacements(reply):
            self._replace({old: parse_sentences(text, marks) for old, text in replacements.items()})
        else:
            self._nodes = [] if _NONE.fullmatch(reply) else tidy(parse(reply, marks))
            self._scopes = dict(scopes(self._nodes, Scope()))

    def check(self, findings: Mapping[str, Claim], evidence: Sequence[Evidence], question: str) -> None:
        uses = {mark: "Quoted." for scope in self._scopes.values() for mark in scope.shared}
        uses |= {mark: written.sentence.text for written in self._scopes for mark in written.marks}
        checker = Checker(uses, findings, evidence, question)
        self._results = {written: checker.check(written, scope) for written, scope in self._scopes.items()}
        # Uncited text may stand, so its writer is advised only once.
        wanting = (
            (number, written)
            for number, (written, result) in enumerate(self._results.items(), 1)
            if result.fault or (result.advice and self._replies == 1)
        )
        self._asked = {} if self._cites_nothing else dict(wanting)

    @property
    def correction(self) -> str:
        """What to ask the writer for, or nothing if the document can stand."""
        if self._cites_nothing and self._replies == 1:
            return NO_CITATIONS
        faults = []
        for number, written in list(self._asked.items())[:_MAX_LISTED]:
            result, names = self._results[written], self._scopes[written].names
            cell = f" (the cell for {', '.join(names)})" if names else ""
            reason = f"{result.fault} {result.advice}".strip()
            faults.append(f'S{number}{cell}: "{written.sentence.text}"\n{reason}')
        return CORRECT.format(faults="\n\n".join(faults), label=f"S{min(self._asked)}") if faults else ""

    @property
    def left_out(self) -> list[LeftOut]:
        failed = ((written, result.fault) for written, result in self._results.items() if result.fault)
        return [LeftOut(name_of(written.sentence.text, self._scopes[written]), fault) for written, fault in failed]

    def document(self) -> CitedDocument:
        """Return the document without the sentences that fail."""
        claims: list[Claim] = []
        blocks = list(self._blocks(self._nodes, claims))
        return CitedDocument(text=Writer().write(blocks), claims=claims, blocks=blocks)

    @property
    def _cites_nothing(self) -> bool:
        return bool(self._results) and not any(result.claim or result.fault for result in self._results.values())

    def _replacements(self, reply: str) -> dict[Written, str]:
        lines = {
            int(line[1]): line[2].removesuffix("`") if line[0][0] == "`" else line[2]
            for line in _REPLACEMENT.finditer(reply)
        }
        found = {self._asked[number]: text for number, text in lines.items() if number in self._asked}
        if not found and len(self._asked) == 1 and "\n" not in reply.strip():
            # A lone line without its label is still a replacement, unless it repeats what was accepted.
            kept = [written.sentence.text.rstrip(".") for written, result in self._results.items() if result.claim]
            if kept and not all(text in reply for text in kept):
                found = dict.fromkeys(self._asked.values(), reply)
        return {old: "" if _DROP.fullmatch(text) else text.strip() for old, text in found.items()}

    def _replace(self, replacements: dict[Written, list[Written]]) -> None:
        for node in _all_nodes(self._nodes):
            node.sentences = [new for old in node.sentences for new in replacements.get(old, [old])]
        before, self._scopes = self._scopes, {}
        for old, scope in before.items():
            sentences = replacements.get(old, [old])
            if old in replacements and sentences:
                sentences[0].sentence = sentences[0].sentence.model_copy(update={"separator": old.sentence.separator})
                if not scope.is_cell and (old.marks or sentences[-1].marks):
                    scope = dataclasses.replace(scope, shared=sentences[-1].marks)
            self._scopes |= dict.fromkeys(sentences, scope)

    def _blocks(self, nodes: Iterable[Node], claims: list[Claim]) -> Iterator[Block]:
        for node in nodes:
            sentences = []
            for written in node.sentences:
                result = self._results[written]
                if not result.fault:
                    index = len(claims) if result.claim else None
                    sentences.append(written.sentence.model_copy(update={"claim": index, "flag": result.flag}))
                    claims += [result.claim] if result.claim else []
            if node.kind == "cell" and node.sentences and not sentences:
                sentences = [Sentence.of("(left out)")]
            children = list(self._blocks(node.children, claims))
            if sentences or children or node.kind == "cell":
                yield Block.model_validate(
                    {"kind": node.kind, "sentences": sentences, "children": children, **node.fields}
                )


def _all_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _all_nodes(node.children)
