"""Time a program, and check that two files hold the same rows."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb


@dataclass
class Measured:
    seconds: float
    megabytes: float
    printed: str


def measure(command: Sequence[str | Path], folder: Path | None = None) -> Measured:
    """Runs a program that must succeed. The memory is its peak resident set, as GNU time reports it."""
    # What an earlier run left to be written must not be written in this one's time.
    os.sync()
    # A child of this process would start with this process's own peak.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", peak.name, *command], cwd=folder, check=False, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(f"{done.stderr}{os.path.basename(command[0])} ended with status {done.returncode}")
        return Measured(seconds, int(peak.read()) * 1024 / 1e6, done.stdout)


def ask_duckdb(text: str) -> duckdb.DuckDBPyRelation:
    rows = duckdb.sql(text)
    assert rows is not None, "a SELECT has rows"
    return rows


def summary(path: Path) -> tuple[float, ...]:
    """The row count, then each column's sum: of its numbers, else of its values' hashes."""
    # From a sample of the sorted file, DuckDB would take a field of `F` and `O` for a boolean.
    table = ask_duckdb(f"FROM read_csv('{path}', sample_size = -1)" if path.suffix == ".csv" else f"FROM '{path}'")
    numeric = [str(kind).startswith(("BIGINT", "INTEGER", "DOUBLE", "DECIMAL")) for kind in table.types]
    sums = [
        f'sum("{column}"::DOUBLE)' if is_number else f'sum(hash("{column}"::TEXT) % 1000)'
        for column, is_number in zip(table.columns, numeric, strict=True)
    ]
    return tuple(table.aggregate(", ".join(["count(*)", *sums])).fetchall()[0])


def agree(ours: Path, theirs: Path) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(summary(ours), summary(theirs), strict=True))
