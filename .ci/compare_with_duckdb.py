"""Checks Flumen's answers to generated queries against DuckDB's.

The test `generated` leaves its tables and answers in the folder that FLUMEN_QUERY_EXPORT names:

    FLUMEN_QUERY_EXPORT=/tmp/answers cargo test --workspace --test flumen generated
    python .ci/compare_with_duckdb.py /tmp/answers
"""

import json
import math
import re
import sys
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb

COLUMNS = {
    "id": "BIGINT",
    "k": "BIGINT",
    "n": "BIGINT",
    "price": "DECIMAL(12, 2)",
    "f": "DOUBLE",
    "s": "VARCHAR",
    "flag": "BOOLEAN",
    "d": "DATE",
    "ts": "TIMESTAMP",
    "seen": "TIMESTAMPTZ",
}
PATH = re.compile(r"'(t\d)/\*\.\w+'")
NUMBER = re.compile(r"-?\d+(\.\d+)?")

Row = tuple[str, ...]


def spell(value: object) -> str:
    """One spelling for a value of either engine. Flumen's values arrive as text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{', '.join(map(str, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {member}' for name, member in value.items())}}}"
    if isinstance(value, datetime) and value.tzinfo:
        return value.replace(tzinfo=None).isoformat() + "Z"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    if isinstance(value, int | float | Decimal) or (isinstance(value, str) and NUMBER.fullmatch(value)):
        return f"{round(float(value), 7) + 0.0:.7f}"
    return str(value)


def spell_rows(rows: list[tuple[object, ...]], ordered: bool) -> list[Row]:
    spelled = [tuple(spell(value) for value in row) for row in rows]
    return spelled if ordered else sorted(spelled)


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    for table in folder.glob("t?"):
        connection.execute(
            f"CREATE TABLE {table.name} AS FROM read_csv(?, header = true, auto_detect = false, columns = {COLUMNS})",
            [str(table / "*.csv")],
        )
    # The plain plan is the better witness: DuckDB's optimiser has faults of its own.
    connection.execute("PRAGMA disable_optimizer")
    return connection


def compare(folder: Path, outcomes: Counter[str]) -> None:
    connection = connect(folder)
    for line in (folder / "answers.jsonl").read_text(encoding="utf-8").splitlines():
        answer = json.loads(line)
        try:
            rows = connection.execute(PATH.sub(r"\1", answer["sql"])).fetchall()
        except duckdb.Error:
            outcomes["refused by DuckDB"] += 1
            # An internal error leaves the database unusable.
            connection = connect(folder)
            continue
        expected = spell_rows(rows, answer["ordered"])
        found = spell_rows(answer["rows"], answer["ordered"])
        outcomes["agree" if found == expected else "differ"] += 1
        if found != expected:
            print(f"seed {answer['seed']}: {answer['sql']}\n  DuckDB: {expected}\n  Flumen: {found}")


def main() -> int:
    outcomes: Counter[str] = Counter()
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        compare(folder, outcomes)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return 0 if outcomes["differ"] == 0 and outcomes["agree"] > 0.9 * outcomes.total() else 1


if __name__ == "__main__":
    sys.exit(main())
