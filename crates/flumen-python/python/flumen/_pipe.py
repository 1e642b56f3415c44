"""Pipes. Each step is decoded as in a pipeline file, so it takes the same options."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from . import _flumen
from ._display import Plan, Preview
from ._engine import Engine, running
from ._errors import Error, caller, mistake
from ._reports import Summary, log_notes
from ._values import Verbatim, options, to_option, to_param
from ._worker.columns import BodyReader, BodyWriter, to_columns
from ._worker.failure import Failure
from ._worker.frames import as_arrow, to_pandas

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Path = str | os.PathLike[str]
Fields = str | Iterable[str]
"""One name, or several."""
Type = str | type
"""The name of a type, such as `"decimal(9,2)"`, or a class such as `int` or `datetime.date`."""

# For how long rows whose schema alone was read are kept for the next request.
UNREAD_ROWS_SECONDS = 1.0


class Pipe:
    """A lazy, immutable stream of rows. Start with `read`, `table`, `sql` or `python`, and chain steps.

    Expressions are SQL. In them `$name` is a parameter, whose value is a keyword argument of the same step. A keyword
    of Python is written with an underscore after it, as in `assert_` and `as_`.
    """

    def __init__(self, native: _flumen.Pipe) -> None:
        self._native = native
        self._exported: tuple[float, _flumen.Rows] | None = None

    def filter(self, condition: str, /, **params: Any) -> Pipe:
        """Keeps the rows for which an expression is true."""
        return _step("filter", Verbatim(condition), self, params=params)

    def derive(
        self, fields: Mapping[str, str] | None = None, /, *, params: Mapping[str, Any] | None = None, **named: str
    ) -> Pipe:
        """Appends fields, or replaces them in place, as `name="EXPR"`. Each sees the ones before it."""
        return _step("derive", Verbatim({**(fields or {}), **named}), self, params=params)

    def select(self, *fields: Fields) -> Pipe:
        """Keeps these fields, in this order."""
        return _step("select", _flatten(fields), self)

    def drop(self, *fields: Fields) -> Pipe:
        """Leaves these fields out."""
        return _step("drop", _flatten(fields), self)

    def rename(self, names: Mapping[str, str] | None = None, /, **named: str) -> Pipe:
        """Renames fields, as `old="new"`."""
        return _step("rename", {**(names or {}), **named}, self)

    def cast(self, types: Mapping[str, Type] | None = None, /, **named: Type) -> Pipe:
        """Changes the types of fields. A value that would change, as 2.5 would as an `int`, is a bad row."""
        return _step("cast", {**(types or {}), **named}, self)

    def parse(self, field: str, pattern: str, **others: Any) -> Pipe:
        """Appends a field for each named group of a regular expression. Takes `types`, `nulls` and `date_format`."""
        return _step("parse", options(field=field, pattern=Verbatim(pattern), **others), self)

    def split(self, field: str, on: str | None = None, *, pattern: str | None = None, as_: str) -> Pipe:
        """Makes a row of each token of a text, which is cut at the literal `on` or at a regular expression."""
        regex = None if pattern is None else Verbatim(pattern)
        return _step("split", options(field=field, on=on, pattern=regex, as_=as_), self)

    def explode(self, field: str) -> Pipe:
        """Makes a row of each element of a list."""
        return _step("explode", field, self)

    def unpivot(self, fields: Fields | None = None, **others: Any) -> Pipe:
        """Turns these fields, or all but `except_`, into rows. `name` and `value` name the two new fields."""
        return _step("unpivot", options(fields=fields, **others), self)

    def group(
        self,
        by: Fields = (),
        aggregate: Mapping[str, str] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        **named: str,
    ) -> Pipe:
        """Makes a row of each group: its keys, and then its aggregates, as `total="sum(amount)"`."""
        return _step("group", {"by": by, "aggregate": Verbatim({**(aggregate or {}), **named})}, self, params=params)

    def top(self, count: int, *, by: Fields = (), order: Fields = ()) -> Pipe:
        """Keeps the first rows of each group, in an order such as `["amount desc", "id"]`."""
        return _step("top", {"count": count, "by": by, "order": order}, self)

    def distinct(self, *fields: Fields) -> Pipe:
        """Keeps the first row for each value of these fields, or of all fields."""
        return _step("distinct", _flatten(fields), self)

    def crosstab(self, by: Fields = (), *, column: str, value: str, **params: Any) -> Pipe:
        """Makes a field of each value of `column`, which holds the aggregate `value`."""
        return _step("crosstab", {"by": by, "column": column, "value": Verbatim(value)}, self, params=params)

    def join(
        self, other: Any, /, on: Fields | Mapping[str, str] | None = None, how: str = "inner", **others: Any
    ) -> Pipe:
        """Joins these rows with those of another pipe or a frame, on fields or on `{"left": "right"}`."""
        return _step("join", options(with_="other", on=on, how=how, **others), self, pipes={"other": other})

    def merge(self, *others: Any, missing: str | None = None) -> Pipe:
        """Appends the rows of other pipes or frames, matching fields by name."""
        return merge(self, *others, missing=missing)

    def sort(self, *order: Fields) -> Pipe:
        """Sorts by fields, as in `"amount desc", "id"`. The sort is stable, and nulls come last."""
        return _step("sort", _flatten(order), self)

    def limit(self, count: int) -> Pipe:
        """Keeps so many rows."""
        return _step("limit", count, self)

    def sample(self, fraction: float, seed: int | None = None) -> Pipe:
        """Keeps about this share of the rows. The same seed draws the same rows."""
        return _step("sample", options(fraction=fraction, seed=seed), self)

    def partition(self, by: Fields = (), count: int | None = None) -> Pipe:
        """Repartitions the rows by these fields, or evenly."""
        return _step("partition", options(by=by, count=count), self)

    def sql(self, query: Path, /, **names: Any) -> Pipe:
        """Runs a SELECT in which this pipe is the table `input`. See `flumen.sql`."""
        return _query(query, self, names)

    def command(self, *run: Path | Iterable[Path], **others: Any) -> Pipe:
        """Streams each partition through a program, as CSV with a header both ways. There is no shell."""
        return _step("command", options(run=others.pop("run", None) or _flatten(run), **others), self)

    def python(
        self,
        function: Callable[..., Any] | str,
        /,
        *,
        by: Fields | None = None,
        order: Fields | None = None,
        types: Mapping[str, Type] | None = None,
        version: str | int | None = None,
        timeout: float | None = None,
        with_: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> Pipe:
        """Replaces the rows with what a function returns for them. It runs in worker processes, on every core.

        The annotation of its first parameter says what it gets. For `dict` or none, that is a row, and it returns a
        dict, `None` or an iterable of dicts. For a Polars or pandas `DataFrame` or a pyarrow `Table`, it is a batch; with
        `by`, one whole group in `order`; and with `by=[]`, all rows. An exception makes a bad row.

        `types` declares types for the fields that it returns. `version` stands for what Flumen cannot see, such as a
        model that the function uses. `timeout` is the most seconds that one call may take. Other keywords, and `with_`,
        are passed to the function. The function and the values that it uses are taken as they are now.
        """
        given = options(by=by, order=order, types=types, version=version, timeout=timeout)
        return _call(function, {**(with_ or {}), **arguments}, given, self)

    def assert_(
        self,
        condition: str | None = None,
        /,
        *,
        unique: Fields | None = None,
        in_: Any = None,
        on: Fields | Mapping[str, str] | None = None,
        **params: Any,
    ) -> Pipe:
        """Makes a bad row of each that fails a condition, repeats a `unique` key, or has a key that `in_` lacks."""
        pipes = {} if in_ is None else {"other": in_}
        keys = options(unique=unique, in_=next(iter(pipes), None), on=on)
        if (condition is None) == (not keys):
            raise mistake("`assert_` takes one of a condition, `unique`, and `in_` with `on`")
        return _step("assert", keys or Verbatim(condition), self, pipes=pipes, params=params)

    def trap(self, path: Path, max: int | str | None = None) -> Pipe:
        """Catches the bad rows of the steps above it in a file. The flow fails above `max`, such as `10` or `"1%"`."""
        return _step("trap", options(path=path, max=max), self)

    def write(self, path: Path, **others: Any) -> Pipe:
        """Writes the rows when the pipe is run, and passes them on. A path that ends in `/` is a folder."""
        return _step("write", options(path=path, **others), self)

    def persist(self) -> Pipe:
        """Keeps the rows on disk once an action has computed them, for later actions."""
        return Pipe(self._native.persist(caller()))

    def output(self) -> Pipe:
        """Reads what this pipe's last `write` wrote. A flow that starts here runs after the flow of this pipe."""
        return Pipe(self._native.output(caller()))

    def run(self, *, engine: Engine | None = None) -> Summary:
        """Runs the pipe now for its `write` and `trap` steps. To skip what has not changed, use `flumen.run`."""
        with running(engine) as (native, bar):
            summary = Summary(*native.run(self._native, bar))
        log_notes(summary.notes)
        return summary

    def _collect(self, engine: Engine | None) -> _flumen.Rows:
        with running(engine) as (native, bar):
            rows, summary = native.collect(self._native, bar)
        log_notes(Summary(*summary).notes)
        return rows

    def rows(self, *, engine: Engine | None = None) -> Iterator[dict[str, Any]]:
        """Runs the pipe, and gives each row as a dict. Rows beyond a share of the memory wait on disk."""
        return _decode_rows(self._collect(engine), caller())

    def count(self, *, engine: Engine | None = None) -> int:
        """Runs the pipe, and counts its rows."""
        return sum(row["rows"] for row in self.group(rows="count(*)").rows(engine=engine))

    def to_arrow(self, *, engine: Engine | None = None) -> pyarrow.Table:
        """Runs the pipe, and gives its rows to pyarrow."""
        import pyarrow

        return pyarrow.table(self._collect(engine))

    def to_polars(self, *, engine: Engine | None = None) -> polars.DataFrame:
        """Runs the pipe, and gives its rows to Polars."""
        import polars

        return polars.DataFrame(self._collect(engine))

    def to_pandas(self, *, engine: Engine | None = None) -> pandas.DataFrame:
        """Runs the pipe, and gives its rows to pandas, with Arrow's types. This needs pyarrow."""
        return to_pandas(self.to_arrow(engine=engine))

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """Runs the pipe for any consumer of Arrow."""
        # DuckDB asks once for the schema, and again for the rows.
        since, rows = self._exported or (0.0, None)
        if rows is None or not rows.is_available() or time.monotonic() - since > UNREAD_ROWS_SECONDS:
            rows = self._collect(None)
            self._exported = time.monotonic(), rows
        return rows.__arrow_c_stream__(requested_schema)

    def explain(self, *, engine: Engine | None = None) -> Plan:
        """The pipe's steps, and the stages that would run them."""
        with running(engine) as (native, bar):
            text, svg = native.explain(self._native, bar)
        plan = Plan(text)
        plan.svg = svg
        return plan

    def preview(self, rows: int = 10, *, engine: Engine | None = None) -> Preview:
        """The first rows as a table. This writes nothing, and reads only the start of the input if that is enough."""
        with running(engine) as (native, bar):
            return Preview(*native.preview(self._native, rows, bar))

    def __repr__(self) -> str:
        return "\n  ".join(["Pipe:", *self._native.steps()])

    def _repr_html_(self) -> str:
        # Showing a pipe must not call a function or a program, which may be slow or cost money.
        if self._native.calls_users_code():
            return f"<pre>{escape(repr(self))}</pre><small>Call <code>preview()</code> to see its rows.</small>"
        return self.preview()._repr_html_()

    def __reduce__(self) -> str:
        raise TypeError("a pipe cannot be sent to another process")


def read(path: Path | Iterable[Path], **others: Any) -> Pipe:
    """Reads a file, a folder, a glob, a URL or a table, or a list of them, with the options of the step `read`."""
    # A query goes to the database as it is written, so a `$` in it must not be escaped as in other options.
    if isinstance(others.get("query"), str):
        others["query"] = Verbatim(others["query"])
    return _step("read", options(path=path, **others), None)


def table(data: Any) -> Pipe:
    """The rows of a frame or of anything else that offers Arrow, of an iterable of dicts, or of a dict of columns."""
    if isinstance(data, Pipe):
        return data
    writer = BodyWriter()
    try:
        if (arrow := as_arrow(data)) is not None:
            return Pipe(_flumen.Pipe.from_arrow(arrow, caller()))
        fields, count = _encode_columns(data, writer) if isinstance(data, Mapping) else _encode_rows(data, writer)
    except Failure as failure:
        raise mistake(failure.message, failure.hint) from None
    if not fields:
        raise mistake("this table has no fields", "for one with no rows, give a dict of empty lists")
    return Pipe(_flumen.Pipe.from_columns(json.dumps(fields), bytes(writer.body), count, caller()))


def _decode_rows(rows: _flumen.Rows, place: tuple[str, int]) -> Iterator[dict[str, Any]]:
    for fields, body, count in iter(rows.next_columns, None):
        try:
            batch = BodyReader(body).rows(json.loads(fields), count)
        except Failure as failure:
            raise Error(failure.message, "data", failure.hint, *place) from None
        yield from batch


def _encode_columns(data: Mapping[str, Any], writer: BodyWriter) -> tuple[list[Any], int]:
    if any(isinstance(values, (str, bytes)) or not isinstance(values, Iterable) for values in data.values()):
        raise Failure("each value of this dict must be a list", "for one row, put the dict in a list")
    # A dict would be read as the list of its keys.
    if any(isinstance(values, Mapping) for values in data.values()):
        raise Failure("a value of this dict is a dict, and must be a list", "give a list of values for each field")
    columns = {str(name): list(values) for name, values in data.items()}
    lengths = set(map(len, columns.values()))
    if len(lengths) > 1:
        raise Failure("the columns differ in length")
    return writer.fields(columns), max(lengths, default=0)


def _encode_rows(data: Any, writer: BodyWriter) -> tuple[list[Any], int]:
    rows = list(data) if isinstance(data, Iterable) else [data]
    if not all(isinstance(row, Mapping) for row in rows):
        raise Failure(f"a `{type(data).__name__}` is no table", "give a pipe, a frame or dicts; `read` takes a path")
    return writer.fields(to_columns(rows)[0]), len(rows)


def sql(query: Path, /, **names: Any) -> Pipe:
    """Runs a SELECT, or the one in a file if `query` is a `pathlib.Path`.

    A keyword whose value is a pipe or a frame names a table, and any other gives a value to the parameter `$name`. The
    query may also read files, as in `FROM 'data/*.csv'`.
    """
    return _query(query, None, names)


def merge(*pipes: Any, missing: str | None = None) -> Pipe:
    """The rows of pipes or frames one after the other, with fields matched by name."""
    named = {f"pipe {position}": pipe for position, pipe in enumerate(pipes)}
    return _step("merge", options(pipes=list(named), missing=missing), None, pipes=named)


def python(
    function: Callable[..., Any] | str,
    /,
    *,
    types: Mapping[str, Type] | None = None,
    version: str | int | None = None,
    timeout: float | None = None,
    with_: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Pipe:
    """The dicts or frames that a function with no parameter returns or yields. See `Pipe.python`.

    A cascade calls it on every run, unless it has a `version`.
    """
    return _call(function, {**(with_ or {}), **arguments}, options(types=types, version=version, timeout=timeout), None)


def _step(
    name: str,
    argument: Any,
    input: Pipe | None,
    *,
    pipes: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    function: _flumen.Function | None = None,
) -> Pipe:
    native = _flumen.Pipe.step(
        (name, to_option(argument)),
        None if input is None else input._native,
        [(key, table(pipe)._native) for key, pipe in (pipes or {}).items()],
        {key: to_param(key, value) for key, value in (params or {}).items()},
        function,
        caller(),
    )
    return Pipe(native)


def _query(query: Path, input: Pipe | None, names: Mapping[str, Any]) -> Pipe:
    def is_table(value: Any) -> bool:
        # A series offers Arrow too, and stands for a list.
        is_frame = hasattr(value, "__arrow_c_stream__") or hasattr(value, "collect") or hasattr(value, "iloc")
        return is_frame and type(value).__name__ != "Series"

    pipes = {name: value for name, value in names.items() if is_table(value)}
    params = {name: value for name, value in names.items() if name not in pipes}
    argument = {"file": query} if isinstance(query, os.PathLike) else Verbatim(query)
    if input is None and "input" in pipes:
        input = table(pipes.pop("input"))
    return _step("sql", argument, input, pipes=pipes, params=params)


def _call(function: Any, arguments: Mapping[str, Any], given: dict[str, Any], input: Pipe | None) -> Pipe:
    # This module takes a while to import, and most programs do without.
    from ._functions import prepare

    name, native = prepare(function, arguments)
    return _step("python", {"function": name, **given}, input, function=native)


def _flatten(values: Iterable[Any]) -> list[Any]:
    lists = ([value] if isinstance(value, str) or not isinstance(value, Iterable) else value for value in values)
    return [item for items in lists for item in items]
