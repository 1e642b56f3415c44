"""Lists of Python values to and from the buffers that the driver exchanges rows in.

The format is described in `flumen-interpreter/src/columns/mod.rs`. A whole column is converted at a time, so that the
loops run inside the interpreter's own functions.
"""

import enum
import functools
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import accumulate, chain, compress, count, pairwise, repeat
from operator import floordiv, itemgetter
from typing import Any

from .failure import Failure

Json = dict[str, Any]
Row = dict[str, Any]

NULL_PICK = 255
MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=timezone.utc)
PLAIN_TYPES = (bool, int, float, str, bytes, Decimal, datetime, date, time, timedelta, list, dict)


class BodyReader:
    """Decodes the columns whose buffers lie in the body of a message."""

    def __init__(self, body: bytes) -> None:
        self.body = memoryview(body)

    def column(self, column: Json) -> list[Any]:
        values = self._values(column["parts"][0]) if column["parts"] else []
        if column["picks"] is None:
            return values
        next_value = iter(values).__next__
        return [None if pick == NULL_PICK else next_value() for pick in self.buffer(column["picks"])]

    def buffer(self, span: Sequence[int]) -> memoryview:
        return self.body[span[0] : span[1]]

    def _ints(self, span: Sequence[int]) -> list[int]:
        return self.buffer(span).cast("q").tolist()

    def _texts(self, part: Json) -> list[str]:
        return str(self.buffer(part["data"]), "utf-8").split(part["separator"])

    def _durations(self, part: Json) -> Iterable[timedelta]:
        return map(MICROSECOND.__mul__, self._ints(part["data"]))

    def _cut(self, items: Sequence[Any], part: Json) -> list[Any]:
        ends = accumulate(self._ints(part["lengths"]), initial=0)
        return [items[start:end] for start, end in pairwise(ends)]

    def _values(self, part: Json) -> list[Any]:
        match part["type"]:
            case "bool":
                return self.buffer(part["data"]).cast("?").tolist()
            case "int":
                return self._ints(part["data"])
            case "float":
                return self.buffer(part["data"]).cast("d").tolist()
            case "text":
                return self._texts(part)
            case "decimal":
                return list(map(Decimal, self._texts(part)))
            case "bytes":
                return self._cut(bytes(self.buffer(part["data"])), part)
            case "date":
                return list(map(date.fromordinal, self._ints(part["data"])))
            case "timestamp" if part["zone"] is None:
                return list(map(EPOCH.__add__, self._durations(part)))
            case "timestamp":
                zone = _zone(part["zone"])
                return [(UTC_EPOCH + since).astimezone(zone) for since in self._durations(part)]
            case "time":
                return [(EPOCH + since).time() for since in self._durations(part)]
            case "duration":
                return list(self._durations(part))
            case "list":
                return self._cut(self.column(part["items"]), part)
            case _:
                return self.rows(part["fields"], part["count"])

    def rows(self, fields: list[tuple[str, Json]], row_count: int) -> list[Row]:
        return list(to_rows([name for name, _ in fields], self.columns(fields), row_count))

    def columns(self, fields: list[tuple[str, Json]]) -> list[list[Any]]:
        columns = []
        for name, column in fields:
            try:
                columns.append(self.column(column))
            except (ValueError, OverflowError) as error:
                raise Failure(
                    f"the field `{name}` holds a value that Python cannot: {error}",
                    "Python's dates are of the years 1 to 9999; filter the others out, or cast the field to text",
                ) from None
        return columns


def to_rows(names: list[str], columns: list[list[Any]], row_count: int) -> Iterable[Row]:
    if not names:
        return ({} for _ in range(row_count))
    return map(_row_maker(len(names))(*names), *columns)


@functools.cache
def _row_maker(width: int) -> Callable[..., Callable[..., Row]]:
    """Compiles `lambda k0, k1: lambda v0, v1: {k0: v0, k1: v1}`, which is twice as fast as `dict(zip(…))`."""
    keys, values = (", ".join(f"{letter}{position}" for position in range(width)) for letter in "kv")
    items = ", ".join(f"k{position}: v{position}" for position in range(width))
    maker: Callable[..., Callable[..., Row]] = eval(f"lambda {keys}: lambda {values}: {{{items}}}")
    return maker


def _zone(name: str) -> tzinfo | None:
    if name == "UTC":
        return timezone.utc
    if name.startswith(("+", "-")):
        return datetime.strptime(name, "%z").tzinfo
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def to_columns(rows: Sequence[Row]) -> tuple[dict[str, list[Any]], list[int] | None]:
    """The values of each key, with `None` for a row that lacks it.

    Unless all rows have the same keys in the same order, the list says how many keys a row has had ahead of each.
    """
    names = list(rows[0]) if rows else []
    positions = None
    if list(chain.from_iterable(rows)) == names * len(rows):
        columns = {name: list(map(itemgetter(name), rows)) for name in names}
    else:
        latest: dict[str, int] = {}
        for keys in dict.fromkeys(map(tuple, rows)):
            for position, name in enumerate(keys):
                latest[name] = max(position, latest.get(name, 0))
        columns = {name: [row.get(name) for row in rows] for name in latest}
        positions = list(latest.values())
    for name in columns:
        if not isinstance(name, str):
            raise Failure(f"the key {name!r} cannot name a field", "use text for the keys of a dict")
    return columns, positions


class BodyWriter:
    """Encodes columns, and gathers their buffers into the body of a message."""

    def __init__(self) -> None:
        self.body = bytearray()

    def add(self, buffer: Any) -> tuple[int, int]:
        start = len(self.body)
        self.body += buffer
        return start, len(self.body)

    def add_ints(self, values: Iterable[int]) -> tuple[int, int]:
        return self.add(array("q", values))

    def fields(self, columns: Mapping[str, list[Any]]) -> list[tuple[str, Json]]:
        return [(name, self.column(name, values)) for name, values in columns.items()]

    def column(self, name: str, values: list[Any]) -> Json:
        """Encodes values of any types, with a part for each type. `name` is for messages."""
        types = set(map(type, values))
        if not types.issubset((*PLAIN_TYPES, type(None))):
            values = [_plain(name, value) for value in values]
            types = set(map(type, values))
        present = [kind for kind in PLAIN_TYPES if kind in types]
        if len(present) == len(types) == 1:
            return {"parts": [self._part(name, present[0], values)], "picks": None}
        pick_of: dict[type, int] = {type(None): NULL_PICK} | {kind: pick for pick, kind in enumerate(present)}
        picks = bytes(map(pick_of.__getitem__, map(type, values)))
        parts = [
            self._part(name, kind, list(compress(values, map(pick.__eq__, picks)))) for pick, kind in enumerate(present)
        ]
        return {"parts": parts, "picks": self.add(picks)}

    def _part(self, name: str, kind: type, values: list[Any]) -> Json:
        try:
            return self._encode(name, kind, values)
        except UnicodeEncodeError as error:
            raise Failure(f"the field `{name}` holds text that is not valid Unicode: {error.reason}") from None

    def _encode(self, name: str, kind: type, values: list[Any]) -> Json:
        if kind is str:
            return self._texts("text", values)
        if kind is int:
            try:
                return {"type": "int", "data": self.add_ints(values)}
            except OverflowError:
                return self._texts("decimal", list(map(str, values)))
        if kind is float:
            return {"type": "float", "data": self.add(array("d", values))}
        if kind is bool:
            return {"type": "bool", "data": self.add(bytes(values))}
        if kind is Decimal:
            texts = list(map(str, values))
            if "E" in "".join(texts).upper():
                texts = [format(value, "f") for value in values]
            return self._texts("decimal", texts)
        if kind is date:
            return {"type": "date", "data": self.add_ints(map(date.toordinal, values))}
        if kind is datetime:
            return self._timestamps(name, values)
        if kind is time:
            if any(value.tzinfo for value in values):
                raise Failure(f"the field `{name}` holds a time of day with a zone", "return a datetime")
            return self._durations("time", (datetime.combine(EPOCH, value) - EPOCH for value in values))
        if kind is timedelta:
            return self._durations("duration", values)
        if kind is bytes:
            return {"type": "bytes", "data": self.add(b"".join(values)), "lengths": self.add_ints(map(len, values))}
        if kind is list:
            items = self.column(name, list(chain.from_iterable(values)))
            return {"type": "list", "items": items, "lengths": self.add_ints(map(len, values))}
        members, positions = to_columns(values)
        # Where the keys differ, any order but that of the names would depend on which dicts share a batch.
        if positions is not None:
            members = dict(sorted(members.items()))
        return {"type": "struct", "fields": self.fields(members), "count": len(values)}

    def _texts(self, kind: str, texts: list[str]) -> Json:
        separator = "\0"
        joined = separator.join(texts)
        if joined.count(separator) != len(texts) - 1:
            used = set(joined)
            separator = next(character for character in map(chr, count()) if character not in used)
            joined = separator.join(texts)
        return {"type": kind, "data": self.add(joined.encode()), "separator": separator}

    def _durations(self, kind: str, durations: Iterable[timedelta]) -> Json:
        return {"type": kind, "data": self.add_ints(map(floordiv, durations, repeat(MICROSECOND)))}

    def _timestamps(self, name: str, values: list[datetime]) -> Json:
        zone, epoch = (None, EPOCH) if values[0].utcoffset() is None else ("UTC", UTC_EPOCH)
        try:
            return self._durations("timestamp", [value - epoch for value in values]) | {"zone": zone}
        except TypeError:
            raise Failure(f"the field `{name}` holds datetimes both with and without a zone") from None


CONVERSIONS: list[tuple[type | tuple[type, ...], Callable[[Any], Any]]] = [
    (str, str.__str__),
    (int, int),
    (float, float),
    (Decimal, Decimal),
    ((bytes, bytearray, memoryview), bytes),
    (datetime, lambda value: datetime.combine(value.date(), value.timetz())),
    (timedelta, lambda value: timedelta(value.days, value.seconds, value.microseconds)),
    ((list, tuple), list),
    (Mapping, dict),
]


def _plain(name: str, value: Any) -> Any:
    """The value as one of `PLAIN_TYPES`, or `None`."""
    kind = type(value)
    if value is None or kind in PLAIN_TYPES:
        return value
    # These are the missing values of pandas.
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, enum.Enum):
        return _plain(name, value.value)
    if kind.__module__ == "numpy":
        converted = from_numpy(value, f"the field `{name}`")
        if type(converted) is not kind:
            return _plain(name, converted)
    for base, convert in CONVERSIONS:
        if isinstance(value, base):
            return convert(value)
    raise Failure(
        f"the field `{name}` holds a value of type `{kind.__name__}`, which no field can have",
        "return text, numbers, booleans, dates and times, bytes, or lists and dicts of those",
    )


def from_numpy(value: Any, holder: str) -> Any:
    """A value or an array of NumPy as Python's. `holder` is for messages."""
    if value.dtype.kind not in "mM":
        return value.tolist()
    # NumPy gives a bare number for a time that Python's types cannot hold.
    if value.dtype.name.endswith(("ns]", "ps]", "fs]", "as]")):
        value = value.astype(value.dtype.name.partition("[")[0] + "[us]")
    if int in map(type, value.ravel().tolist()):
        raise Failure(
            f"{holder} holds a `{value.dtype.name}` that no `datetime` or `timedelta` can hold",
            "give dates of the years 1 to 9999, and durations in weeks or a finer unit",
        )
    return value.tolist()
