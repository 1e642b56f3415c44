"""Time Flumen against `psql \\copy`, ConnectorX and ADBC on a PostgreSQL table, and count what a small change costs.

It needs a server, and the packages in requirements.txt:

    source .ci/postgres
    with_postgres python benches/postgres.py target/release/flumen
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from measure import ask_duckdb, measure

SERVER = os.environ["FLUMEN_TEST_POSTGRES"]
URL = f"postgresql://flumen@{SERVER}/postgres"
CHANGED_ROWS = 100
COLUMNS = "id bigint, customer bigint, city text, amount float8, day date, placed timestamp, note text"
ROWS = """
SELECT i, i::bigint * 7919 % 100000, 'city ' || i % 500, i % 100000 / 100.0, DATE '2020-01-01' + i % 1800,
    TIMESTAMP '2020-01-01' + i * INTERVAL '7 seconds', left(md5(i::text), 8 + i % 16)
FROM generate_series(1, {rows}) i
"""

CONNECTORX = """
import connectorx, os, pyarrow.parquet as pq
table = connectorx.read_sql(
    os.environ["PEER_URL"], "SELECT * FROM orders", return_type="arrow", partition_on="id", partition_num=os.cpu_count()
)
pq.write_table(table, "connectorx.parquet")
"""
ADBC_READ = """
import adbc_driver_postgresql.dbapi as adbc, os, pyarrow.parquet as pq
with adbc.connect(os.environ["PEER_URL"]) as connection, connection.cursor() as cursor:
    cursor.execute("SELECT * FROM orders")
    batches = cursor.fetch_record_batch()
    with pq.ParquetWriter("adbc.parquet", batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
"""
ADBC_LOAD = """
import adbc_driver_postgresql.dbapi as adbc, os, pyarrow as pa, pyarrow.parquet as pq
file = pq.ParquetFile("rows.parquet")
with adbc.connect(os.environ["PEER_URL"]) as connection, connection.cursor() as cursor:
    cursor.adbc_ingest("loaded", pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches()))
    connection.commit()
"""

Command = Sequence[str | Path]


def psql(*statements: str) -> list[str]:
    return ["psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1", URL] + [
        f"--command={statement}" for statement in statements
    ]


def ask(*statements: str) -> str:
    return subprocess.run(psql(*statements), check=True, capture_output=True, text=True).stdout.strip()


def compare(title: str, commands: dict[str, Command], folder: Path, repeats: int, after: Callable[[str], None]) -> None:
    """Prints each command's best time. `after` checks what a command did, and undoes it."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            ask("CHECKPOINT")
            times[name].append(measure(command, folder).seconds)
            after(name)
    print(f"{title}: " + ", ".join(f"{name} {min(seconds):.2f} s" for name, seconds in times.items()))


def pipeline(folder: Path, name: str, *steps: str) -> list[str]:
    """Writes a pipeline of one flow, and returns the arguments that run it."""
    (folder / f"{name}.yaml").write_text(f"flows:\n  {name}:\n" + "".join(f"    - {step}\n" for step in steps))
    return ["run", "-f", f"{name}.yaml"]


def table(name: str, options: str = "") -> str:
    return f"{{path: '{URL}', table: {name}, {options}}}"


def time_reading_and_loading(flumen: Path, folder: Path, rows: int, repeats: int) -> None:
    def check_file(name: str) -> None:
        file = folder / (f"{name}.csv" if name == "psql" else f"{name}.parquet")
        assert ask_duckdb(f"SELECT count(*) FROM '{file}'").fetchall() == [(rows,)], name
        # Each run is a first one, with no output to replace and no work to reuse.
        file.replace(file.with_stem("rows"))
        shutil.rmtree(folder / ".flumen", ignore_errors=True)

    def check_table(name: str) -> None:
        assert ask("SELECT count(*) FROM loaded", "DROP TABLE loaded") == str(rows), name

    readers: dict[str, Command] = {
        "flumen sql": [flumen, "sql", f"FROM '{URL}#orders'", "-o", "flumen sql.parquet"],
        # A flow also fingerprints the table and keeps its rows, so that the next run fetches only what has changed.
        "flumen run": [flumen, *pipeline(folder, "read", f"read: {table('orders')}", "write: flumen run.parquet")],
        "psql": psql(r"\copy orders to psql.csv csv header"),
        "connectorx": [sys.executable, "-c", CONNECTORX],
        "adbc": [sys.executable, "-c", ADBC_READ],
    }
    compare("Reading to Parquet (psql: to CSV)", readers, folder, repeats, check_file)
    loaders: dict[str, Command] = {
        "flumen": [flumen, *pipeline(folder, "load", "read: rows.parquet", f"write: {table('loaded')}"), "--force"],
        "psql": psql(f"CREATE TABLE loaded ({COLUMNS})", r"\copy loaded from rows.csv csv header"),
        "adbc": [sys.executable, "-c", ADBC_LOAD],
    }
    compare("Loading from Parquet (psql: from CSV)", loaders, folder, repeats, check_table)


def count_a_small_change(flumen: Path, folder: Path, rows: int) -> None:
    sinks = {"folder": "{path: copy/, format: parquet}", "keyed": table("copy", "key: [id]")}
    runs = {name: pipeline(folder, name, f"read: {table('orders')}", f"write: {sink}") for name, sink in sinks.items()}
    first = {name: json.loads(measure([flumen, *run, "--json"], folder).printed) for name, run in runs.items()}
    version = ask("SELECT xmin FROM copy LIMIT 1")
    ask(f"UPDATE orders SET amount = amount + 1 WHERE id BETWEEN {rows // 2 + 1} AND {rows // 2 + CHANGED_ROWS}")
    for name, run in runs.items():
        again = measure([flumen, *run, "--json"], folder)
        share = json.loads(again.printed)["bytes_read"] / first[name]["bytes_read"]
        print(
            f"After {CHANGED_ROWS} rows change, into a {name} sink: {again.seconds:.2f} s, {share:.2%} of the table fetched"
        )
    assert ask("SELECT count(*) FROM (TABLE orders EXCEPT TABLE copy) d") == "0"
    print("Rows that the keyed sink wrote:", ask(f"SELECT count(*) FROM copy WHERE NOT xmin = '{version}'"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flumen", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    password = os.environ["FLUMEN_TEST_POSTGRES_PASSWORD"]
    os.environ.update(PGPASSWORD=password, PGSSLMODE="disable")
    os.environ["PEER_URL"] = f"postgresql://flumen:{quote(password, safe='')}@{SERVER}/postgres?sslmode=disable"
    ask(
        f"CREATE TABLE orders ({COLUMNS})",
        "INSERT INTO orders " + ROWS.format(rows=arguments.rows),
        "ALTER TABLE orders ADD PRIMARY KEY (id)",
        "VACUUM ANALYZE orders",
    )
    with tempfile.TemporaryDirectory() as folder:
        time_reading_and_loading(arguments.flumen.resolve(), Path(folder), arguments.rows, arguments.repeats)
        count_a_small_change(arguments.flumen.resolve(), Path(folder), arguments.rows)
    ask("DROP TABLE orders, copy")


if __name__ == "__main__":
    main()
