"""The 22 queries of TPC-H on Parquet, beside DuckDB and plain DataFusion: python tpch.py FLUMEN DATA.

Flumen is timed as a whole process for each query; a peer without its start-up. The answers are checked against
DuckDB's. These are not audited TPC-H results.
"""

import csv
import io
import math
import re
import statistics
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import datafusion
from measure import ask_duckdb, measure

RUNS = 3


def same(ours: str, theirs: object) -> bool:
    if isinstance(theirs, str) or not hasattr(theirs, "__float__"):
        return ours == ("" if theirs is None else str(theirs))
    return math.isclose(float(ours), float(theirs), rel_tol=1e-9)


def time_datafusion(query: str, tables: list[Path]) -> float:
    context, start = datafusion.SessionContext(), time.perf_counter()
    for table in tables:
        context.register_parquet(table.stem, str(table))
    context.sql(query).collect()
    return time.perf_counter() - start


def time_duckdb(query: str) -> float:
    start = time.perf_counter()
    ask_duckdb(query).fetchall()
    return time.perf_counter() - start


def show(label: str, seconds: Mapping[str, float]) -> None:
    print(f"{label:8}", *(f"{engine} {value:.2f} s" for engine, value in seconds.items()), sep="  ", flush=True)


def main() -> None:
    flumen, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve() / "tpch"
    queries = (Path(__file__).parent / "tpch.sql").read_text().split(";")[:-1]
    totals = dict.fromkeys(["flumen", "duckdb", "datafusion"], 0.0)
    for number, query in enumerate(queries, 1):
        query = re.sub(r"(?m)^--.*", "", query).strip()
        tables = [table for table in sorted(folder.glob("*.parquet")) if re.search(rf"\b{table.stem}\b", query)]
        files = ", ".join(f"{table.stem} AS (SELECT * FROM '{table}')" for table in tables)
        on_files = f"WITH {files}, {query[4:]}" if query.startswith("WITH") else f"WITH {files} {query}"
        runs = [measure([flumen, "sql", on_files]) for _ in range(RUNS)]
        seconds = {
            "flumen": statistics.median(run.seconds for run in runs),
            "duckdb": statistics.median(time_duckdb(on_files) for _ in range(RUNS)),
            "datafusion": statistics.median(time_datafusion(query, tables) for _ in range(RUNS)),
        }
        rows, expected = list(csv.reader(io.StringIO(runs[0].printed)))[1:], ask_duckdb(on_files).fetchall()
        pairs = (pair for row, right in zip(rows, expected, strict=True) for pair in zip(row, right, strict=True))
        if not all(same(*pair) for pair in pairs):
            sys.exit(f"query {number} differs from DuckDB's answer")
        totals = {engine: total + seconds[engine] for engine, total in totals.items()}
        show(f"query {number}", seconds)
    show("all", totals)


if __name__ == "__main__":
    main()
