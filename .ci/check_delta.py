"""Check that the `deltalake` package reads the tables that Flumen writes, and Flumen those that it writes.

Usage: check_delta.py FLUMEN
"""

import datetime
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Field, QueryBuilder, write_deltalake
from deltalake.schema import PrimitiveType

FLUMEN = Path(sys.argv[1]).resolve()
Rows = list[dict[str, Any]]


def flumen(folder: Path, *arguments: str, status: int = 0) -> str:
    done = subprocess.run([FLUMEN, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def write_flow(folder: Path, *steps: str) -> None:
    (folder / "flumen.yaml").write_text("flows:\n  main:\n" + "".join(f"    - {step}\n" for step in steps))


def by_id(table: pa.Table) -> Rows:
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def as_flumen_reads(folder: Path, options: str = "") -> Rows:
    (folder / "read.yaml").write_text(
        f"flows:\n  read: [{{read: {{path: lake, {options}}}}}, {{write: read.parquet}}]\n"
    )
    flumen(folder, "run", "-f", "read.yaml")
    return by_id(pq.read_table(folder / "read.parquet"))


def as_deltalake_reads(folder: Path, condition: str = "true", version: int | None = None) -> Rows:
    table = DeltaTable(folder / "lake", version=version)
    return by_id(pa.table(QueryBuilder().register("t", table).execute(f"SELECT * FROM t WHERE {condition}").read_all()))


def sample(first: int, count: int = 3) -> pa.Table:
    """Rows of every type that both sides have, and one of nulls."""
    moment = datetime.datetime(2024, 3, 31, 1, 30, 0, 123456, tzinfo=datetime.UTC)
    ids = range(first, first + count - 1)
    columns = {
        "shop": pa.array([["a/b=c %20 é", "x y"][id % 2] for id in ids]),
        "day": pa.array([datetime.date(2024, 1, 1 + id % 2) for id in ids]),
        "paid": pa.array([id % 2 == 0 for id in ids]),
        "small": pa.array([-id for id in ids], pa.int16()),
        "ratio": pa.array([id / 7 for id in ids]),
        "amount": pa.array([Decimal(id) / 100 for id in ids], pa.decimal128(12, 2)),
        "instant": pa.array([moment for _ in ids]),
        "local": pa.array([moment.replace(tzinfo=None) for _ in ids]),
        "bytes": pa.array([bytes([id % 256, 0]) for id in ids]),
        "tags": pa.array([["a", None] for _ in ids]),
        "point": pa.array([{"x": id, "names": ["p"]} for id in ids]),
        "pairs": pa.array([[("k", id)] for id in ids], pa.map_(pa.string(), pa.int64())),
    }
    with_nulls = {name: pa.concat_arrays([values, pa.nulls(1, values.type)]) for name, values in columns.items()}
    return pa.table({"id": range(first, first + count), **with_nulls})


def deltalake_reads_what_flumen_writes(folder: Path) -> None:
    (folder / "in").mkdir()
    write_flow(folder, "read: in/", "write: {path: lake, format: delta, partition_by: [shop, day, instant, local]}")
    inputs: dict[int, pa.Table] = {}
    versions = []
    for commit in range(23):
        # Most commits add a file, and every fourth corrects one.
        number = commit // 2 if commit % 4 == 3 else commit
        inputs[number] = sample(10 * commit)
        pq.write_table(inputs[number], folder / "in" / f"{number:02}.parquet")
        flumen(folder, "run")
        versions.append(by_id(pa.concat_tables(inputs.values())))
    for version in (0, 9, 10, 11, 22):
        assert as_deltalake_reads(folder, version=version) == versions[version], version
    assert as_deltalake_reads(folder, "id = 221 AND small < 0") == [versions[-1][-2]], "statistics hide a row"

    for version in range(20):
        (folder / "lake" / "_delta_log" / f"{version:020}.json").unlink()
    assert as_deltalake_reads(folder) == versions[-1], "the checkpoint differs"

    DeltaTable(folder / "lake").optimize.compact()
    DeltaTable(folder / "lake").vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
    DeltaTable(folder / "lake").create_checkpoint()
    assert '"skipped"' in flumen(folder, "run", "--json")
    flumen(folder, "verify")
    pq.write_table(sample(500), folder / "in" / "99.parquet")
    flumen(folder, "run")
    assert as_deltalake_reads(folder) == versions[-1] + by_id(sample(500))


def flumen_reads_what_deltalake_writes(folder: Path) -> None:
    lake = folder / "lake"
    write_deltalake(lake, sample(0, 9), partition_by=["shop", "day", "instant", "amount"])
    for commit in range(1, 4):
        write_deltalake(lake, sample(10 * commit), mode="append")
    DeltaTable(lake).delete("id = 11")
    DeltaTable(lake).create_checkpoint()
    DeltaTable(lake).update({"ratio": "0.5"}, predicate="id < 3")
    write_deltalake(lake, sample(50).append_column("later", pa.array([1, 2, 3])), mode="append", schema_mode="merge")
    for version in (0, 4, 6):
        assert as_flumen_reads(folder, f"version: {version}") == as_deltalake_reads(folder, version=version), version
    DeltaTable(lake).cleanup_metadata()
    assert as_flumen_reads(folder) == as_deltalake_reads(folder)


def flumen_follows_the_columns_that_deltalake_maps(folder: Path) -> None:
    for mode in "name", "id":
        project = folder / mode
        lake = project / "lake"
        write_deltalake(lake, sample(0, 9), partition_by=["shop"], configuration={"delta.columnMapping.mode": mode})
        write_deltalake(lake, sample(10), mode="append")
        DeltaTable(lake).delete("id = 3")
        kept = [row for row in by_id(pa.concat_tables([sample(0, 9), sample(10)])) if row["id"] != 3]
        assert as_flumen_reads(project) == kept, mode

        # A column that is dropped and added again does not get its old values back.
        DeltaTable(lake).alter.drop_columns(["small"])
        DeltaTable(lake).alter.add_columns([Field("small", PrimitiveType("short"))])
        DeltaTable(lake).create_checkpoint()
        assert as_flumen_reads(project) == [{**row, "small": None} for row in kept], mode


def flumen_takes_a_table_over_only_if_asked(folder: Path) -> None:
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False)])
    properties = {"delta.enableChangeDataFeed": "true"}
    write_deltalake(folder / "lake", pa.table({"id": [1]}, schema), description="mine", configuration=properties)
    (folder / "in.csv").write_text("id\n2\n")
    write_flow(folder, "read: in.csv", "write: {path: lake, format: delta}")
    assert "old: drop" in flumen(folder, "run", status=1)
    write_flow(folder, "read: in.csv", "write: {path: lake, format: delta, old: drop}")
    flumen(folder, "run")
    table = DeltaTable(folder / "lake")
    assert table.metadata().description == "mine"
    changes = pa.table(table.load_cdf(starting_version=1).read_all()).select(["id", "_change_type"])
    assert by_id(changes) == [{"id": 1, "_change_type": "delete"}, {"id": 2, "_change_type": "insert"}]

    (folder / "in.csv").write_text("id,other\n3,a\n,b\n")
    write_flow(folder, "read: in.csv", "select: [id]", "write: {path: lake, format: delta}")
    assert "NOT NULL" in flumen(folder, "run", status=1)


def main() -> None:
    for check in (
        deltalake_reads_what_flumen_writes,
        flumen_reads_what_deltalake_writes,
        flumen_follows_the_columns_that_deltalake_maps,
        flumen_takes_a_table_over_only_if_asked,
    ):
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder))
        print(check.__name__.replace("_", " "))


if __name__ == "__main__":
    main()
