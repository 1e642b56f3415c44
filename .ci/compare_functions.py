"""Checks Flumen's functions against DuckDB's, on edge values.

    python .ci/compare_functions.py PATH_TO_FLUMEN [WORD] [-- ARGUMENTS_OF_FLUMEN_RUN]

`function_cases.sql` defines tables, and lists expressions over each. With WORD, only the expressions that hold it run.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb


@dataclass
class Section:
    """Expressions that are computed in the same query, in which `$` stands for them."""

    query: str
    zone: str
    expressions: list[str] = field(default_factory=list)


def read_cases(connection: duckdb.DuckDBPyConnection, folder: Path) -> Iterator[Section]:
    """Writes the tables to Parquet files, and yields the sections."""
    text = Path(__file__).with_name("function_cases.sql").read_text()
    lines = [line for line in text.splitlines() if not line.startswith("--")]
    zone = "UTC"
    for block in "\n".join(lines).strip().split("\n\n"):
        first, *rest = block.splitlines()
        if first.startswith("TABLE "):
            path = folder / f"{first.split()[1]}.parquet"
            connection.sql(f"COPY (SELECT row_number() OVER () AS id, * FROM ({' '.join(rest)})) TO '{path}'")
        elif first.startswith("ZONE "):
            zone = first.split()[1]
        else:
            yield Section(first, zone, [part.strip() for line in rest for part in line.split(" ; ")])


def is_same(ours: object, theirs: object) -> bool:
    """Equal, but for the kind of number, the last bits of a float, and a date for its midnight."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return is_same(list(ours.items()), list(theirs.items()))
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if isinstance(ours, float) or isinstance(theirs, float):
        if not isinstance(ours, int | float | Decimal) or not isinstance(theirs, int | float | Decimal):
            return False
        return math.isclose(ours, theirs, rel_tol=1e-11, abs_tol=1e-11) or (math.isnan(ours) and math.isnan(theirs))
    if type(ours) is date and isinstance(theirs, datetime):
        return datetime.combine(ours, datetime.min.time()) == theirs
    return ours == theirs


class Comparison:
    def __init__(self, command: list[str], folder: Path) -> None:
        self.command = command
        self.folder = folder
        self.connection = duckdb.connect(config={"file_search_path": str(folder)})

    def fetch(self, query: str) -> list[tuple[object, ...]]:
        rows = self.connection.sql(query)
        # Python needs a further package for instants, so they are compared as text.
        is_instant = [str(kind) == "TIMESTAMP WITH TIME ZONE" for kind in rows.types]
        fields = [f"#{number}::text" if cast else f"#{number}" for number, cast in enumerate(is_instant, 1)]
        return rows.project(", ".join(fields)).fetchall()

    def run_flumen(self, query: str, zone: str) -> str | None:
        """Writes the answer to `out.parquet`, or returns the error."""
        pipeline = f"timezone: {zone}\nflows:\n  main:\n    - sql: |\n        {query}\n    - write: out.parquet\n"
        (self.folder / "flumen.yaml").write_text(pipeline)
        done = subprocess.run(self.command, cwd=self.folder, capture_output=True, text=True, check=False)
        return done.stderr.strip().splitlines()[0] if done.returncode else None

    def differences(self, section: Section, expressions: list[str]) -> Iterator[str]:
        """Runs expressions together, and halves them if either engine fails."""
        fields = ", ".join(f"{expression} AS c{number}" for number, expression in enumerate(expressions))
        query = section.query.replace("$", fields)
        self.connection.sql(f"SET TimeZone = '{section.zone}'")
        try:
            theirs = self.fetch(query)
            error = self.run_flumen(query, section.zone)
        except duckdb.Error as failure:
            error = f"DuckDB: {str(failure).splitlines()[0]}"
        if error and len(expressions) > 1:
            yield from self.differences(section, expressions[: len(expressions) // 2])
            yield from self.differences(section, expressions[len(expressions) // 2 :])
        elif error:
            yield f"{expressions[0]}\n    {error}"
        else:
            ours = self.fetch("FROM 'out.parquet'")
            for number, expression in enumerate(expressions):
                pairs = [(our[number], their[number]) for our, their in zip(ours, theirs, strict=True)]
                wrong = [(row, pair) for row, pair in enumerate(pairs, 1) if not is_same(*pair)]
                if wrong:
                    shown = [f"row {row}: {our!r}, DuckDB {their!r}" for row, (our, their) in wrong[:2]]
                    yield "\n    ".join([f"{expression} ({len(wrong)} of {len(pairs)} rows, {section.zone})", *shown])


def main() -> None:
    own, *extra = " ".join(sys.argv[1:]).split(" -- ")
    flumen, *words = own.split()
    command = [str(Path(flumen).resolve()), "run", "--quiet", *" ".join(extra).split()]
    checked = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(command, Path(folder))
        for section in read_cases(comparison.connection, Path(folder)):
            expressions = [text for text in section.expressions if all(word in text for word in words)]
            checked += len(expressions)
            for difference in comparison.differences(section, expressions) if expressions else []:
                failed += 1
                print(difference, flush=True)
    print(f"{failed} of {checked} expressions differ")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
