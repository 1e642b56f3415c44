"""Cascades: flows that are built only when they are stale, and then only in part."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _flumen
from ._engine import Engine, running
from ._errors import mistake
from ._pipe import Pipe
from ._reports import FlowReport, FlowStatus, FlowVerdict, Report, Status, Verification, log_notes, read_flows
from ._values import to_override

Flow = Pipe | Iterable[Pipe]
"""A pipe that ends in `write`, or several that are published together. One that only asserts is a check."""


class Cascade:
    """Named flows, which are ordered by the paths that they write and read.

    Records and saved work are kept in `state`, which is `.flumen` by default. A cascade with a `name` has a part of that
    to itself, and drops the work of flows that it no longer has. Those without share one part, so they must not give
    different flows the same name.
    """

    def __init__(
        self,
        flows: Mapping[str, Flow] | None = None,
        /,
        *,
        name: str | None = None,
        state: str | os.PathLike[str] | None = None,
        engine: Engine | None = None,
        **named: Flow,
    ) -> None:
        if not isinstance(flows, Mapping | None):
            raise mistake("each flow needs a name", "pass it as a keyword, as in `run(totals=pipe)`")
        for keyword, value in {"name": name, "state": state, "engine": engine}.items():
            if isinstance(value, Pipe):
                raise mistake(f"`{keyword}` is an option", f'name this flow in a dict, as in `{{"{keyword}": pipe}}`')
        tails = [(key, _tails(key, flow)) for key, flow in {**(flows or {}), **named}.items()]
        self._native = _flumen.Cascade(tails, name, None if state is None else os.fspath(state))
        self._engine = engine

    @property
    def flows(self) -> list[str]:
        """The names of the flows."""
        with running(self._engine) as (native, bar):
            return self._native.flows(native, bar)

    def run(self, *only: str, force: bool = False, raises: bool = True) -> Report:
        """Builds the stale flows: all, or those whose names match `only` and those that they need.

        `force` builds every one and reuses nothing. If a flow fails, those that do not need it are still built. Then
        the first error is raised, unless `raises` is false.
        """
        with running(self._engine) as (native, bar):
            text, errors = self._native.run(only, force, native, bar)
        report = Report(read_flows(FlowReport, text, errors), json.loads(text)["bytes_read"])
        log_notes(note for flow in report.flows.values() for note in flow.notes)
        error = next(filter(None, errors), None)
        if error is not None and raises:
            error.report = report
            raise error
        return report

    def status(self, *only: str) -> Status:
        """Says which flows a run would build, and why. It changes nothing."""
        with running(self._engine) as (native, bar):
            return Status(read_flows(FlowStatus, self._native.status(only, native, bar)))

    def verify(self, *only: str) -> Verification:
        """Builds each flow aside and from scratch, and compares the result with its outputs."""
        with running(self._engine) as (native, bar):
            return Verification(read_flows(FlowVerdict, *self._native.verify(only, native, bar)))

    def clean(self, *, records: bool = False) -> None:
        """Drops the saved work, and with `records` also what says that flows are fresh. Outputs stay."""
        with running(self._engine) as (native, bar):
            self._native.clean(records, native, bar)

    def report_html(self) -> str:
        """The last run as the page that `flumen report` writes, with its stages, times and trapped rows."""
        with running(self._engine) as (native, bar):
            return self._native.page(native, bar)


def _tails(name: str, flow: Any) -> list[_flumen.Pipe]:
    pipes = list(flow) if isinstance(flow, Iterable) else [flow]
    if not pipes or not all(isinstance(pipe, Pipe) for pipe in pipes):
        raise mistake(f"the flow `{name}` is neither a pipe nor a list of pipes")
    return [pipe._native for pipe in pipes]


def run(
    flows: Mapping[str, Flow] | None = None,
    /,
    *,
    force: bool = False,
    state: str | os.PathLike[str] | None = None,
    engine: Engine | None = None,
    **named: Flow,
) -> Report:
    """Builds those of these flows that are stale. See `Cascade`."""
    if isinstance(force, Pipe):
        raise mistake("`force` is an option", 'name this flow in a dict, as in `{"force": pipe}`')
    if isinstance(flows, Mapping | None):
        flows = {**(flows or {}), **named}
    return Cascade(flows, state=state, engine=engine).run(force=force)


def load(
    path: str | os.PathLike[str] = "flumen.yaml",
    /,
    params: Mapping[str, Any] | None = None,
    *,
    engine: Engine | None = None,
    **named: Any,
) -> Cascade:
    """The cascade of a pipeline file, with these values for its parameters. It shares its state with the program."""
    overrides = [(name, to_override(name, value)) for name, value in {**(params or {}), **named}.items()]
    cascade = Cascade(engine=engine)
    cascade._native = _flumen.Cascade.of_file(os.path.abspath(path), overrides)
    # This raises the file's first mistake.
    _ = cascade.flows
    return cascade
