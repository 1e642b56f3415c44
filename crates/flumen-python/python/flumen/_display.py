"""Tables and plans for people, in a terminal and in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Column:
    heading: Sequence[str]
    values: Sequence[str]
    is_number: bool = False


def text_table(columns: Sequence[Column]) -> str:
    padded = []
    for column in columns:
        width = max(map(len, [*column.heading, *column.values]))
        pad = str.rjust if column.is_number else str.ljust
        padded.append([pad(text, width) for text in [*column.heading, "─" * width, *column.values]])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


def html_table(columns: Sequence[Column]) -> str:
    cells = []
    for column in columns:
        style = f'style="text-align: {"right" if column.is_number else "left"}"'
        name, *details = map(escape, column.heading)
        heading = name + "".join(f"<br><small>{detail}</small>" for detail in details)
        cells.append([f"<th {style}>{heading}</th>", *(f"<td {style}>{escape(text)}</td>" for text in column.values)])
    head, *body = [f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True)] or [""]
    return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


class Preview:
    """The first rows of a pipe, which print as a table."""

    def __init__(self, columns: list[tuple[str, str, bool, list[str]]], total_rows: int | None) -> None:
        self._columns = [Column((name, kind), values, is_number) for name, kind, is_number, values in columns]
        self.fields = {name: kind for name, kind, _, _ in columns}
        """The type of each field. Unless `total_rows` is known, later rows may widen it."""
        self.total_rows = total_rows
        """The number of all the rows, or `None` if only the start of the input was read."""

    def _caption(self) -> str:
        shown = len(self._columns[0].values) if self._columns else 0
        rows = "1 row" if shown == 1 else f"{shown:,} rows"
        if self.total_rows == shown:
            return rows
        return f"the first {rows}" + ("" if self.total_rows is None else f" of {self.total_rows:,}")

    def __repr__(self) -> str:
        return f"{text_table(self._columns)}\n{self._caption()}"

    def _repr_html_(self) -> str:
        return f"{html_table(self._columns)}<small>{self._caption()}</small>"


class Plan(str):
    """A pipe's steps and the stages that would run them, as text. A notebook shows its picture."""

    svg: str
    """The picture."""

    def __repr__(self) -> str:
        return str.__str__(self)

    def _repr_svg_(self) -> str:
        return self.svg
