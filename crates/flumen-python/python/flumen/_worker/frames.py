"""Arrow streams to and from the data frames of Polars, pandas and pyarrow."""

import io
from collections.abc import Iterator
from datetime import datetime, time
from importlib.util import find_spec
from numbers import Number
from typing import Any

from .failure import Failure

# Rows of a stream are sent on in pieces of about this size, so that it is never held whole.
PIECE_BYTES = 8 << 20
# For a result with fewer rows, sending all columns back is faster than finding the unchanged ones.
MIN_COMPARED_ROWS = 500


class GivenRows:
    """The rows of a request, for a function of frames of this kind."""

    def __init__(self, kind: str, stream: bytes, comparable: list[int]) -> None:
        self.kind = kind
        self.comparable = comparable
        self.table: Any
        if kind == "polars":
            import polars

            self.table = polars.read_ipc_stream(stream)
        else:
            import pyarrow

            self.table = pyarrow.ipc.open_stream(stream).read_all()

    def frame(self, start: int, length: int) -> Any:
        """A new frame of so many rows from a position."""
        rows = self.table.slice(start, length)
        return to_pandas(rows) if self.kind == "pandas" else rows

    def without_unchanged(self, result: Any, start: int, length: int) -> tuple[Any, list[tuple[int, int]]]:
        """Leaves out the columns of a result that equal the given ones of their names, since the driver has those.

        Also returns the position of each in the result and in the given rows.
        """
        if type(result) is not type(self.table) or len(result) != length or length < MIN_COMPARED_ROWS:
            return result, []
        given = self._columns(self.table.slice(start, length))
        positions = {given[position][0]: position for position in self.comparable}
        kept, unchanged = [], []
        for position, (name, dtype, column) in enumerate(self._columns(result)):
            own = positions.get(name)
            if own is not None and dtype == given[own][1] and column.equals(given[own][2]):
                unchanged.append((position, own))
            else:
                kept.append(position)
        # A stream needs a column to say how many rows it has.
        if not kept and unchanged:
            kept.append(unchanged.pop()[0])
        return (result[:, kept] if self.kind == "polars" else result.select(kept)), unchanged

    def _columns(self, table: Any) -> list[tuple[str, Any, Any]]:
        """The name, the type and the values of each column."""
        if self.kind == "polars":
            return [(column.name, column.dtype, column) for column in table.get_columns()]
        return list(zip(table.column_names, table.schema.types, table.columns, strict=True))


def to_pandas(table: Any) -> Any:
    """A frame with Arrow's types. With NumPy's, one null would turn a column of integers into floats."""
    import pandas

    return table.to_pandas(types_mapper=pandas.ArrowDtype)


def as_arrow(value: Any) -> Any:
    """The value as something that offers Arrow, or `None` if it is no table."""
    library = type(value).__module__.partition(".")[0]
    if library == "polars" and hasattr(value, "collect"):
        value = value.collect()
    if hasattr(value, "write_ipc_stream"):
        _refuse_objects(value)
    if hasattr(value, "iloc"):
        if value.ndim == 1:
            raise Failure("a pandas `Series` is no table", "make a frame of it with `to_frame()`")
        import pyarrow

        levels = [level for level in range(value.index.nlevels) if _index_holds_data(value, level)]
        frame = value.reset_index(levels) if levels else value
        for position, level in enumerate(levels):
            if _mixes_text(value.index.get_level_values(level)):
                frame.isetitem(position, frame.iloc[:, position].astype("string"))
        table = pyarrow.Table.from_pandas(_with_periods_as_text(frame), preserve_index=False)
        for position, (field, dtype) in enumerate(zip(table.schema, frame.dtypes, strict=False)):
            if pyarrow.types.is_temporal(field.type) and dtype == "object":
                _refuse_mixed_times(field, frame.iloc[:, position].dropna().tolist())
        return table
    return value if hasattr(value, "__arrow_c_stream__") else None


def _refuse_objects(frame: Any) -> None:
    """Polars gives Arrow the addresses of Python objects, and not their values."""
    import polars

    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, polars.Object):
            raise Failure(
                f"the column `{frame.columns[position]}` has Polars' type `Object`, which no field can have",
                "convert its values, as with `map_elements(str, return_dtype=pl.String)`",
            )


def _refuse_mixed_times(field: Any, values: list[Any]) -> None:
    """pyarrow forces all values in a column of objects into the type of its first date, time or duration."""
    import numpy
    import pyarrow

    column = f"the column `{field.name}`"
    # NumPy counts its durations as numbers.
    if any(issubclass(kind, Number) for kind in set(map(type, values)) - {numpy.timedelta64}):
        raise Failure(f"{column} mixes dates or times with numbers", "leave missing ones null, without `fillna(0)`")
    if pyarrow.types.is_date(field.type):
        if any(isinstance(value, datetime) and value.time() != time.min for value in values):
            raise Failure(f"{column} mixes dates with timestamps", "convert it with `pandas.to_datetime`")
    elif pyarrow.types.is_time(field.type):
        if any(isinstance(value, time) and value.tzinfo for value in values):
            raise Failure(f"{column} holds a time of day with a zone", "give a datetime")
    elif len({value.tzinfo is None for value in values if isinstance(value, datetime)}) > 1:
        raise Failure(f"{column} holds datetimes both with and without a zone", "give each of them a zone")


def _index_holds_data(frame: Any, level: int) -> bool:
    """Whether a level of a pandas index does more than number the rows or repeat a column."""
    index = frame.index.get_level_values(level)
    if index.name is None:
        return index.inferred_type not in ("integer", "empty")
    if index.name not in frame.columns:
        return True
    if index.equals(frame.set_index(index.name).index):
        return False
    raise Failure(
        f"the index and a column of the frame are both named `{index.name}`, and their values differ",
        "rename one of them, or leave the index out with `reset_index(drop=True)`",
    )


def _mixes_text(index: Any) -> bool:
    """Whether a pandas index has text among other labels, as after `frame.loc["Total"] = frame.sum()`."""
    return index.inferred_type.startswith("mixed") and any(isinstance(label, str) for label in index)


def _with_periods_as_text(frame: Any) -> Any:
    """Spells pandas periods as `2024-01` and the like. In Arrow they would be bare counts of periods since 1970."""
    import pandas

    for position, dtype in enumerate(frame.dtypes):
        of_values = dtype.categories.dtype if isinstance(dtype, pandas.CategoricalDtype) else dtype
        if isinstance(of_values, pandas.PeriodDtype):
            frame = frame.copy(deep=False)
            frame.isetitem(position, frame.iloc[:, position].astype(of_values).astype("string"))
    return frame


def write_streams(table: Any, may_cut: bool = True) -> Iterator[Any]:
    """Encodes something that offers Arrow as one whole stream, or if it may be cut, perhaps as several."""
    if not hasattr(table, "write_ipc_stream") and find_spec("pyarrow") is None:
        if find_spec("polars") is None:
            raise Failure(f"neither pyarrow nor Polars is there to read a `{type(table).__name__}`", "install one")
        import polars

        table = polars.DataFrame(table)
    if hasattr(table, "write_ipc_stream"):
        stream = io.BytesIO()
        table.write_ipc_stream(stream)
        yield stream.getbuffer()
        return

    import pyarrow

    reader = pyarrow.RecordBatchReader.from_stream(table)
    has_ended = False
    while not has_ended:
        sink = pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(sink, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
                if may_cut and sink.tell() > PIECE_BYTES:
                    break
            else:
                has_ended = True
        yield memoryview(sink.getvalue()).cast("B")
