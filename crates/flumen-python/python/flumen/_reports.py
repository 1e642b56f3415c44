"""What actions and cascades say of their work. The fields are those that the program prints with `--json`."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from ._display import Column, html_table, text_table
from ._errors import Error


@dataclass(frozen=True)
class Summary:
    """What an action did."""

    rows_written: int
    rows_trapped: int
    notes: list[str]


@dataclass(frozen=True)
class FlowReport:
    """What a run did with one flow. `reasons` say why it was built or blocked, or why it failed."""

    name: str
    state: Literal["built", "skipped", "failed", "blocked"]
    reasons: list[str]
    rows_written: int
    rows_trapped: int
    bytes_to_read: int
    bytes_reused: int
    notes: list[str]
    is_check: bool = False
    error: Error | None = field(default=None, repr=False)


@dataclass(frozen=True)
class FlowStatus:
    """What a run would do with one flow. The bytes are unknown until the flows that it needs are fresh."""

    name: str
    state: Literal["fresh", "stale"]
    reasons: list[str]
    bytes_to_read: int | None
    bytes_reused: int | None


@dataclass(frozen=True)
class FlowVerdict:
    """How one flow's outputs compare with a build from scratch."""

    name: str
    state: str
    reasons: list[str]
    error: Error | None = field(default=None, repr=False)


OfFlow = TypeVar("OfFlow", FlowReport, FlowStatus, FlowVerdict)


@dataclass(frozen=True, repr=False)
class _FlowTable(Generic[OfFlow]):
    flows: dict[str, OfFlow]
    """Each flow by its name."""

    def _columns(self) -> list[Column]:
        flows = self.flows.values()
        return [
            Column(["flow"], list(self.flows)),
            Column(["state"], [flow.state for flow in flows]),
            Column(["reasons"], ["; ".join(flow.reasons).partition("\n")[0] for flow in flows]),
        ]

    def __repr__(self) -> str:
        return text_table(self._columns())

    def _repr_html_(self) -> str:
        return html_table(self._columns())


@dataclass(frozen=True, repr=False)
class Report(_FlowTable[FlowReport]):
    """What a run did, with its flows in the order in which they ended."""

    bytes_read: int

    def _columns(self) -> list[Column]:
        name, state, reasons = super()._columns()
        written = Column(["written"], [f"{flow.rows_written:,}" for flow in self.flows.values()], is_number=True)
        trapped = Column(["trapped"], [f"{flow.rows_trapped:,}" for flow in self.flows.values()], is_number=True)
        return [name, state, written, trapped, reasons]


class Status(_FlowTable[FlowStatus]):
    """What a run would do, with each flow after those that it needs."""


class Verification(_FlowTable[FlowVerdict]):
    """How the outputs compare with a build from scratch."""


def read_flows(cls: type[OfFlow], text: str, errors: Iterable[Error | None] = ()) -> dict[str, OfFlow]:
    """The flows of a command's JSON, each with its error."""
    flows: list[dict[str, Any]] = json.loads(text)["flows"]
    for flow, error in zip(flows, errors, strict=False):
        flow["error"] = error
    return {flow["name"]: cls(**_known_keys(cls, flow)) for flow in flows}


def _known_keys(cls: type[OfFlow], values: Mapping[str, Any]) -> dict[str, Any]:
    return {member.name: values[member.name] for member in dataclasses.fields(cls) if member.name in values}


def log_notes(notes: Iterable[str]) -> None:
    """Passes on what the user should know, such as that a title line was skipped."""
    for note in notes:
        import logging

        logging.getLogger("flumen").warning("note: %s", note)
