"""How a run, a team or an agent ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar, cast

from depone.core.claims import Claim, Evidence
from depone.core.document import CitedDocument, Coverage, LeftOut, Objection
from depone.core.encoding import Json, compact, plain
from depone.core.errors import DeponeError
from depone.core.messages import Message
from depone.core.status import Reason, Status
from depone.core.usage import Usage

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, slots=True)
class Pending:
    """Something that a run needs from a person. `kind` is approval, clarification or unknown_effect."""

    id: str
    kind: Reason
    agent: str
    question: str
    tool: str | None = None
    arguments: Json | None = None
    expires_at: datetime | None = None
    """When an approval that nobody has decided becomes a rejection."""

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)

    def __plain__(self) -> Json:
        asked = {"id": self.id, "kind": self.kind.value, "agent": self.agent, "question": self.question}
        expiry = compact(expires_at=self.expires_at and self.expires_at.isoformat())
        return {**asked, "tool": self.tool, "arguments": plain(self.arguments), **expiry}

    @classmethod
    def from_plain(cls, data: Json) -> "Pending":
        expires_at = datetime.fromisoformat(data["expires_at"]).astimezone(UTC) if data.get("expires_at") else None
        return cls(**{**data, "kind": Reason(data["kind"]), "expires_at": expires_at})


@dataclass(frozen=True)  # with slots, `Outcome[str](...)` would raise on Python 3.11
class Outcome(Generic[T_co]):
    """The result of a run, a team or an agent: its status, its output, and what it spent."""

    status: Status = Status.COMPLETED
    reason: Reason | None = None
    output: T_co | None = None
    detail: str = ""
    """One sentence on why it did not complete."""
    claims: list[Claim] = field(default_factory=list)
    """The claims in the output. For an agent that did not complete: those that had passed their checks."""
    approved: bool | None = None
    """None where nothing reviewed the output."""
    pending: list[Pending] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list, repr=False)
    board: Mapping[str, Any] = field(default_factory=dict, repr=False)
    usage: Usage = field(default_factory=Usage)
    run_id: str = ""
    name: str = ""
    """The agent or team."""
    path: str = field(default="", repr=False)
    """Its position in the run's tree."""
    document: CitedDocument | None = field(default=None, repr=False)
    """Where a team gives a document's text as its output: the document itself."""
    left_out: list[LeftOut] = field(default_factory=list)
    """The statements that still failed their checks after the last correction."""
    objections: list[Objection] = field(default_factory=list)
    """What the critic objected to in any round, and what became of it."""
    coverage: Coverage | None = None
    """From a `research` step: what was searched, what was read in full, and what could not be read."""

    @classmethod
    def ended(cls, reason: Reason | str, detail: str, **fields: Any) -> "Outcome[Any]":
        """Make an outcome that did not complete. A team that returns it ends with that reason."""
        return cls(Reason(reason).status, Reason(reason), detail=detail, **fields)

    @property
    def evidence(self) -> list[Evidence]:
        """What the agent read or was given."""
        return [passage for message in self.messages for passage in message.evidence]

    @property
    def calculations(self) -> list[str]:
        """The arithmetic behind the claims. Code checks the operands, but not that it is the right calculation."""
        return list(dict.fromkeys(step for claim in self.claims for step in claim.calculations))

    def unwrap(self) -> T_co:
        """Return the output. If the outcome did not complete, end the enclosing team with the same status."""
        if self.status is not Status.COMPLETED:
            raise UnwrapError(self)
        return cast("T_co", self.output)

    def to_json(self) -> Json:
        """Return the object that `--json` prints."""
        return {
            "run_id": self.run_id,
            "status": self.status.value,
            "reason": self.reason and self.reason.value,
            "output": plain(self.output),
            "approved": self.approved,
            "claims": plain(self.claims),
            "usage": {**plain(self.usage), "by_agent": plain(self.usage.by_agent)},
            **compact(detail=self.detail, pending=plain(self.pending)),
            **self.answer_notes(),
        }

    def answer_notes(self) -> Json:
        """Return `document`, `left_out`, `objections` and `coverage` as JSON, where they add to the output."""
        document = self.document if self.document and not self.document.is_plain else None
        coverage = self.coverage and {"text": str(self.coverage), **plain(self.coverage)}
        notes = compact(left_out=plain(self.left_out), objections=plain(self.objections), coverage=coverage)
        return compact(document=plain(document)) | notes

    @classmethod
    def from_json(cls, data: Json) -> "Outcome[Any]":
        """The reverse of `to_json`. The output stays JSON."""
        return Outcome(
            Status(data["status"]),
            data["reason"] and Reason(data["reason"]),
            data["output"],
            detail=data.get("detail", ""),
            claims=[Claim.model_validate(claim) for claim in data["claims"]],
            approved=data["approved"],
            pending=[Pending.from_plain(item) for item in data.get("pending", ())],
            usage=Usage.from_plain(data["usage"]),
            run_id=data["run_id"],
            **read_answer_notes(data),
        )

    def __plain__(self) -> Json:
        """Return what another agent sees: the output or partial findings, without tool results, usage or ids."""
        if self.status is Status.COMPLETED:
            return {"from": self.name, "output": plain(self.output)}
        said = [message.content for message in self.messages if message.calls and message.content]
        return compact(
            **{"from": self.name},
            status=f"{self.status}: {self.reason}",
            partial_output=plain(self.output),
            partial_findings=plain(self.claims),
            unchecked_notes=said,
            sources_read=list(dict.fromkeys(passage.source for passage in self.evidence)),
        )


def read_answer_notes(data: Json) -> Json:
    """The reverse of `Outcome.answer_notes`, as arguments for an Outcome."""
    return {
        "document": CitedDocument.model_validate(data["document"]) if "document" in data else None,
        "left_out": [LeftOut(**item) for item in data.get("left_out", ())],
        "objections": [Objection(**item) for item in data.get("objections", ())],
        "coverage": Coverage.model_validate(data["coverage"]) if "coverage" in data else None,
    }


class UnwrapError(DeponeError):
    """`unwrap()` was called on an outcome that did not complete."""

    def __init__(self, outcome: Outcome[Any]) -> None:
        super().__init__(f"{outcome.name or 'The run'} ended as {outcome.status}: {outcome.reason}. {outcome.detail}")
        self.outcome = outcome
