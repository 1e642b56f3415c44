"""Arrow streams to and from the data frames of Polars, pandas and pyarrow."""

import io
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from .failure import Failure

# Rows of a stream are sent on in pieces of about this size, so that it is never held whole.
PIECE_BYTES = 8 << 20


def read_frames(kind: str, stream: bytes) -> Callable[[int, int], Any]:
    """Returns a function that makes a new frame of so many rows from a position."""
    if kind == "polars":
        import polars

        return polars.read_ipc_stream(stream).slice
    import pyarrow

    table = pyarrow.ipc.open_stream(stream).read_all()
    if kind == "pandas":
        return lambda start, length: to_pandas(table.slice(start, length))
    return lambda start, length: table.slice(start, length)


def to_pandas(table: Any) -> Any:
    """A frame with Arrow's types. With NumPy's, one null would turn a column of integers into floats."""
    import pandas

    return table.to_pandas(types_mapper=pandas.ArrowDtype)


def as_arrow(value: Any) -> Any:
    """The value as something that offers Arrow, or `None` if it is no table."""
    library = type(value).__module__.partition(".")[0]
    if library == "polars" and hasattr(value, "collect"):
        return value.collect()
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        import pyarrow

        # A named index, as `groupby` leaves, holds data. Any other only numbers the rows.
        names = [name for name in value.index.names if name is not None and name not in value.columns]
        return pyarrow.Table.from_pandas(value.reset_index(names) if names else value, preserve_index=False)
    return value if hasattr(value, "__arrow_c_stream__") else None


def write_streams(table: Any) -> Iterator[Any]:
    """Encodes something that offers Arrow as one or more whole streams."""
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
                if sink.tell() > PIECE_BYTES:
                    break
            else:
                has_ended = True
        yield memoryview(sink.getvalue()).cast("B")
