"""Calling a function on rows, and encoding what it returns as the pieces of a reply."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import compress, islice
from operator import is_, not_
from typing import Any

from .columns import BodyReader, BodyWriter, Json, Row, to_columns, to_rows
from .failure import Failure, describe_exception, missing_module
from .frames import GivenRows, as_arrow, write_streams
from .function import Function

# The rows of a source are sent on in pieces of this many.
SOURCE_PIECE_ROWS = 16384


class Reply:
    """What came of one request's rows."""

    def __init__(self, stops_at_bad_row: bool = True) -> None:
        self.writer = BodyWriter()
        self.pieces: list[Json] = []
        self.bad_rows: list[Json] = []
        self.stops_at_bad_row = stops_at_bad_row

    def to_json(self) -> Json:
        return {"pieces": self.pieces, "bad_rows": self.bad_rows}

    @property
    def should_stop(self) -> bool:
        return self.stops_at_bad_row and bool(self.bad_rows)

    def reject(self, start: int, length: int, error: Exception) -> None:
        _fail_unless_about_rows(error)
        self.bad_rows.append({"start": start, "length": length, "message": describe_exception(error)})

    def add_stream(self, start: int, length: int, stream: Any, unchanged: Sequence[tuple[int, int]] = ()) -> None:
        rows = {"arrow": {"stream": self.writer.add(stream), "unchanged": unchanged}}
        self.pieces.append({"start": start, "length": length, "rows": rows})

    def add_dicts(self, start: int, length: int, rows: list[Row]) -> None:
        columns, positions = to_columns(rows)
        self.add_fields(start, length, fields=self.writer.fields(columns), count=len(rows), positions=positions)

    def add_fields(self, start: int, length: int, **dicts: Any) -> None:
        self.pieces.append({"start": start, "length": length, "rows": {"dicts": dicts}})


def _fail_unless_about_rows(error: Exception) -> None:
    if isinstance(error, Failure):
        raise error
    if isinstance(error, ModuleNotFoundError):
        raise missing_module(error)
    if isinstance(error, (ImportError, MemoryError)):
        raise Failure(describe_exception(error))


def as_rows(result: Any) -> Iterator[Row]:
    """The dicts of a result. Each is copied, since a generator may change one dict and yield it again."""
    if result is None:
        return
    if isinstance(result, (Mapping, str, bytes)) or not isinstance(result, Iterable):
        result = [result]
    for row in result:
        if not isinstance(row, Mapping):
            hint = "return a dict, None or an iterable of dicts; a function of frames may return a frame"
            raise Failure(f"it gave a value of type `{type(row).__name__}` for a row", hint)
        yield dict(row)


def call_on_rows(function: Function, request: Json, body: bytes, reply: Reply) -> None:
    names = [name for name, _ in request["fields"]]
    columns = BodyReader(body).columns(request["fields"])
    results: list[Row] = []
    parents: list[int] = []
    for index, row in enumerate(to_rows(names, columns, request["count"])):
        try:
            result = function(row)
            if type(result) is dict:
                results.append(result.copy())
                parents.append(index)
            elif result is not None:
                made = list(as_rows(result))
                results += made
                parents += [index] * len(made)
        except Exception as error:
            reply.reject(index, 1, error)
            if reply.should_stop:
                break

    given = {name: position for position, name in enumerate(names)}
    fields: list[tuple[str, Json]] = []
    returned, positions = to_columns(results)
    for name, values in returned.items():
        passed_on = None
        if name in given:
            passed_on = _passed_on(reply.writer, name, values, given[name], columns[given[name]], parents)
        fields.append((name, passed_on or reply.writer.column(name, values)))
    span = reply.writer.add_ints(parents)
    reply.add_fields(0, request["count"], fields=fields, count=len(results), positions=positions, parents=span)


def _passed_on(
    writer: BodyWriter, name: str, values: list[Any], position: int, given: list[Any], parents: list[int]
) -> Json | None:
    """Encodes a column by reference to the given one of its name, if it has the very objects that its rows came with."""
    first = next((value for value in given if value is not None), None)
    # A list or a dict may have been changed in place.
    if isinstance(first, (list, dict)):
        return None
    if all(map(is_, values, map(given.__getitem__, parents))):
        return {"unchanged": position}
    # A decimal that is passed on keeps the precision of its field, whether or not another row of its batch changes.
    if not isinstance(first, Decimal):
        return None
    is_given = [value is given[parent] and value is not None for value, parent in zip(values, parents, strict=True)]
    if not any(is_given):
        return None
    changed = writer.column(name, list(compress(values, map(not_, is_given))))
    return {"given": position, "changed": changed, "is_given": writer.add(bytes(is_given))}


class FrameCalls:
    """The calls of a function on the frames of one request."""

    def __init__(self, function: Function, given: GivenRows, reply: Reply) -> None:
        self.function = function
        self.given = given
        self.reply = reply

    def attempt(self, start: int, length: int) -> Exception | None:
        """Adds the result for these rows to the reply, or returns what the function raised."""
        frame = self.given.frame(start, length)
        try:
            result = self.function(frame)
            table, unchanged = self.given.without_unchanged(as_arrow(result), start, length)
            streams = [] if table is None else list(write_streams(table, may_cut=not unchanged))
            rows = list(as_rows(result)) if table is None else []
        except Exception as error:
            _fail_unless_about_rows(error)
            return error
        for stream in streams:
            self.reply.add_stream(start, length, stream, unchanged)
        if rows:
            self.reply.add_dicts(start, length, rows)
        return None

    def on_groups(self, lengths: list[int]) -> None:
        start = 0
        for length in lengths:
            if (error := self.attempt(start, length)) is not None:
                self.reply.reject(start, length, error)
                if self.reply.should_stop:
                    return
            start += length

    def on_batch(self, length: int) -> None:
        error = self.attempt(0, length)
        if error is None or length == 0:
            return
        # What is raised for no rows too, such as for a misspelt column, is not the fault of any row.
        without_rows = FrameCalls(self.function, self.given, Reply()).attempt(0, 0)
        if without_rows is not None and repr(without_rows) == repr(error):
            raise Failure(describe_exception(error))
        self.bisect(0, length, error)

    def bisect(self, start: int, length: int, error: Exception) -> None:
        """Finds the rows to blame for an error."""
        if length == 1:
            self.reply.reject(start, 1, error)
            return
        known = len(self.reply.bad_rows)
        half = length // 2
        for piece in (start, half), (start + half, length - half):
            if not self.reply.should_stop and (error_of_piece := self.attempt(*piece)) is not None:
                self.bisect(*piece, error_of_piece)
        if len(self.reply.bad_rows) == known:
            raise Failure(
                f"it fails on a batch, but on neither half of it: {describe_exception(error)}",
                "if it compares rows with each other, give it whole groups with `by`, or all rows with `by: []`",
            )


def call_on_frames(function: Function, kind: str, request: Json, body: bytes, reply: Reply) -> None:
    calls = FrameCalls(function, GivenRows(kind, body, request["comparable"]), reply)
    if request["groups"] is None:
        calls.on_batch(request["count"])
    else:
        calls.on_groups(request["groups"])


def source_replies(function: Function) -> Iterator[Reply]:
    """Calls a function that has no parameter, and encodes its rows a piece at a time."""
    result = function()
    is_single = as_arrow(result) is not None or isinstance(result, (Mapping, str)) or not isinstance(result, Iterable)
    rows: list[Row] = []
    for item in [result] if is_single else result:
        table = None if type(item) is dict else as_arrow(item)
        if table is not None or len(rows) >= SOURCE_PIECE_ROWS:
            yield from _replies_of_rows(rows)
            rows = []
        if table is None:
            rows += as_rows(item)
            continue
        for stream in write_streams(table):
            reply = Reply()
            reply.add_stream(0, 0, stream)
            yield reply
    yield from _replies_of_rows(rows)


def _replies_of_rows(rows: list[Row]) -> Iterator[Reply]:
    remaining = iter(rows)
    while piece := list(islice(remaining, SOURCE_PIECE_ROWS)):
        reply = Reply()
        reply.add_dicts(0, 0, piece)
        yield reply
