"""Runs the example projects through their weeks, and checks each night's outputs against DuckDB's from scratch.

    python .ci/example_weeks.py PROGRAM [--scale N] [--cluster local:2] [PROJECT...]

It also prints how much each night read, and its time beside DuckDB's.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import openpyxl
import pyarrow
from deltalake import DeltaTable, QueryBuilder

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
NIGHTS = range(1, 8)
FAILING_NIGHT = 6
# On this night nothing comes late or is corrected, so no flow may read all its input.
ORDINARY_NIGHT = 2


@dataclass
class Project:
    # The second argument of its `deliver.py`, at scale 1.
    size: int
    inputs: list[str]
    check: str
    # The outputs that are built even if that fails.
    unguarded: list[str]
    # DuckDB's statements, in which `$files` is every file that was delivered.
    setup: str
    # For each output: DuckDB's query, whose fields are compared.
    outputs: dict[str, str]


PROJECTS = {
    "trips": Project(
        size=1000,
        inputs=["inbox/*.csv", "expired/*.csv"],
        check="trips_are_sound",
        unguarded=["lake/trips/"],
        setup="""
            CREATE TABLE trips AS SELECT *, strftime(pickup, '%Y-%m') AS month
            FROM read_csv($files, union_by_name = true, types = {fare: 'DECIMAL(9, 2)'})
            QUALIFY updated = max(updated) OVER (PARTITION BY trip);
            CREATE VIEW zoned AS FROM trips JOIN 'zones.csv' USING (zone)""",
        outputs={
            "lake/trips/": "FROM trips",
            "marts/boroughs.csv": """
                SELECT month, borough, count(*) AS trips, sum(fare) AS fares, avg(metres) AS mean_metres
                FROM zoned GROUP BY ALL""",
            "marts/busiest_zones.csv": """
                FROM (SELECT month, name, count(*) AS trips FROM zoned GROUP BY ALL)
                QUALIFY rank() OVER (PARTITION BY month ORDER BY trips DESC, name) <= 3""",
        },
    ),
    "sessions": Project(
        size=100,
        inputs=["inbox/*.gz", "expired/*.gz"],
        check="events_are_sound",
        unguarded=[],
        setup="""
            CREATE TABLE events AS SELECT event, visitor, seen,
                CASE WHEN agent ILIKE '%bot%' THEN 'robot' WHEN agent LIKE '%iPad%' THEN 'tablet'
                     WHEN agent LIKE '%Mobile%' THEN 'phone' ELSE 'desktop' END AS device
            FROM read_json($files, columns = {event: BIGINT, visitor: TEXT, seen: TIMESTAMP, agent: TEXT})""",
        outputs={
            "lake/sessions/": """
                SELECT visitor, session, min(seen) AS started, epoch(max(seen) - min(seen)) AS seconds,
                       count(*) AS pages, first(device ORDER BY event) AS device, min(seen)::DATE AS day
                FROM (SELECT *, sum((pause IS NULL OR pause > INTERVAL 30 MINUTE)::INT)
                                OVER (PARTITION BY visitor ORDER BY seen, event) AS session
                      FROM (SELECT *, seen - lag(seen) OVER (PARTITION BY visitor ORDER BY seen, event) AS pause
                            FROM events))
                GROUP BY visitor, session""",
        },
    ),
    "accounts": Project(
        size=2500,
        inputs=["bank/*.csv", "expired/*.csv"],
        check="movements_are_sound",
        unguarded=["lake/accounts/", "lake/history/"],
        setup="""
            CREATE TABLE changes AS
            SELECT * REPLACE (balance::DECIMAL(12, 2) AS balance, changed::TIMESTAMP AS changed) FROM ledger;
            CREATE TABLE movements AS
            SELECT strptime(Datum, '%d.%m.%Y')::DATE AS day, Konto::BIGINT AS account,
                   replace(replace(Betrag, '.', ''), ',', '.')::DECIMAL(12, 2) AS amount
            FROM read_csv($files, skip = 2, header = true, delim = ';', all_varchar = true, union_by_name = true)
            WHERE Datum <> 'Summe';
            CREATE TABLE accounts AS SELECT account, holder, balance FROM changes
            QUALIFY version = max(version) OVER (PARTITION BY account) AND kind <> 'close'""",
        outputs={
            "lake/accounts/": "FROM accounts",
            "lake/history/": """
                SELECT account, version, holder, balance, changed AS valid_from,
                       lead(changed) OVER (PARTITION BY account ORDER BY version) AS valid_to
                FROM changes QUALIFY kind <> 'close'""",
            "report.xlsx#Differences": """
                SELECT account, holder, balance, at_bank, ifnull(balance, 0) - ifnull(at_bank, 0) AS difference
                FROM accounts FULL JOIN (SELECT account, sum(amount) AS at_bank FROM movements GROUP BY ALL)
                USING (account) WHERE difference <> 0""",
            "report.xlsx#Largest": "FROM accounts ORDER BY balance DESC, account LIMIT 100",
            "report.xlsx#Days": "SELECT day, count(*) AS movements, sum(amount) AS amount FROM movements GROUP BY ALL",
        },
    ),
}


def read_ledger() -> pyarrow.Table:
    """DuckDB would download an extension to read SQLite."""
    with closing(sqlite3.connect("ledger.sqlite")) as ledger:
        cursor = ledger.execute("SELECT * FROM account_changes")
        return table_of([column[0] for column in cursor.description], cursor.fetchall())


def table_of(names: Sequence[object], rows: Sequence[Sequence[object]]) -> pyarrow.Table:
    return pyarrow.table({name: [row[index] for row in rows] for index, name in enumerate(names)})


def compute_expected(project: Project, database: duckdb.DuckDBPyConnection) -> float:
    """Makes a table for each output, and returns the seconds that DuckDB took."""
    if Path("ledger.sqlite").exists():
        database.register("ledger", read_ledger())
    files = [str(file) for pattern in project.inputs for file in Path().glob(pattern)]
    start = time.perf_counter()
    database.execute(project.setup.replace("$files", repr(files)))
    for output, query in project.outputs.items():
        database.execute(f'CREATE TABLE "{output}" AS {query}')
    return time.perf_counter() - start


def read_output(output: str, database: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
    """What Flumen wrote, as another program reads it."""
    path, _, sheet = output.partition("#")
    if sheet:
        names, *rows = openpyxl.load_workbook(path)[sheet].values
        return database.from_arrow(table_of(names, rows))
    if Path(path, "_delta_log").exists():
        delta = QueryBuilder().register("delta", DeltaTable(path)).execute("SELECT * FROM delta")
        return database.from_arrow(delta.read_all())
    if Path(path).is_dir():
        return database.read_parquet(f"{path}**/*.parquet", hive_partitioning=True, union_by_name=True)
    return database.read_csv(path, all_varchar=True)


def compare(output: str, database: duckdb.DuckDBPyConnection) -> None:
    expected = database.sql(f'FROM "{output}"')
    types = zip(expected.columns, expected.types, strict=True)
    fields = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind in types)
    found = read_output(output, database).select(fields)
    missing, surplus = expected.except_(found), found.except_(expected)
    if len(expected) == 0 or len(missing) > 0 or len(surplus) > 0:
        sys.exit(f"`{output}` lacks\n{missing.limit(5)}\nand should not have\n{surplus.limit(5)}")


def run_week(name: str, command: list[str], scale: int) -> None:
    project = PROJECTS[name]
    database = duckdb.connect()
    for night in NIGHTS:
        subprocess.run([sys.executable, "deliver.py", str(night), str(project.size * scale)], check=True)
        start = time.perf_counter()
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        flows = json.loads(run.stdout)["flows"] if run.stdout else []
        failed = [flow["name"] for flow in flows if flow["state"] == "failed"]
        if (run.returncode, failed) != ((1, [project.check]) if night == FAILING_NIGHT else (0, [])):
            sys.exit(f"{name}, night {night}: exit status {run.returncode}\n{run.stderr}")
        line = f"{name:9} night {night}: {seconds:5.2f} s"
        outputs = list(project.outputs)
        if night == FAILING_NIGHT:
            # What the check guards is still as on the night before.
            outputs = [output for output in outputs if output not in project.unguarded]
        else:
            database = duckdb.connect()
            line += f", DuckDB {compute_expected(project, database):5.2f} s"
        for output in outputs:
            compare(output, database)

        shares = {flow["name"]: read_share(flow) for flow in flows if flow["state"] == "built"}
        print(f"{line}; read " + ", ".join(f"{flow} {share:.0%}" for flow, share in shares.items()), flush=True)
        if night == ORDINARY_NIGHT and max(shares.values()) == 1:
            sys.exit(f"a flow read all its input on an ordinary night:\n{run.stderr}")


def read_share(flow: dict[str, int]) -> float:
    return flow["bytes_to_read"] / max(1, flow["bytes_to_read"] + flow["bytes_reused"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("projects", nargs="*")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--cluster")
    arguments = parser.parse_intermixed_args()
    command = [str(arguments.program.resolve()), "run", "--json"]
    command += ["--cluster", arguments.cluster] if arguments.cluster else []
    os.environ["FLUMEN_PYTHON"] = sys.executable
    for name in arguments.projects or PROJECTS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            sources = subprocess.check_output(["git", "ls-files"], cwd=EXAMPLES / name, text=True)
            for source in sources.splitlines():
                Path(source).parent.mkdir(exist_ok=True)
                shutil.copy(EXAMPLES / name / source, source)
            run_week(name, command, arguments.scale)


if __name__ == "__main__":
    main()
