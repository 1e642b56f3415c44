"""Time the Python package: python python.py PROGRAM [ROWS]. It takes a few minutes.

The interpreter needs a release build of the wheel, Polars and DuckDB. PROGRAM is a release build of the plain program.
Each time is the best of three, of a whole process, and the outputs that are compared must agree.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
from make_data import TEMPERATURES
from measure import agree, measure

FILES = 100
REPEATS = 3
QUERY = "SELECT city, max(high - low) AS widest FROM 'days/*.csv' GROUP BY city ORDER BY city"

STEPS = """
import zlib

def coded(row):
    words = row["weather"].replace(",", "").split()
    code = zlib.crc32(row["city"].upper().encode()) % 1000
    return {"city": row["city"], "code": code, "sky": "-".join(sorted(words))}
"""
FLUMEN = "import flumen as fl\n"
SCRIPTS = {
    "query": FLUMEN + f"fl.sql({QUERY!r}).write('out.csv').run()",
    "rows": FLUMEN + "fl.read('days/').select('city', 'weather').python('steps:coded').write('out.csv').run()",
    "loop": """
import csv, glob, steps
with open("out.csv", "w", newline="") as out:
    writer = csv.DictWriter(out, ["city", "code", "sky"])
    writer.writeheader()
    for path in sorted(glob.glob("days/*.csv")):
        with open(path, newline="") as file:
            writer.writerows(map(steps.coded, csv.DictReader(file)))
""",
    "map_elements": """
import polars as pl, steps
fields = pl.Struct({"city": pl.String, "code": pl.Int64, "sky": pl.String})
coded = pl.struct("city", "weather").map_elements(steps.coded, return_dtype=fields).alias("coded")
pl.scan_csv("days/*.csv").select(coded).unnest("coded").sink_csv("out.csv")
""",
    "derive": FLUMEN + "fl.read('days/').derive(difference='high - low').write('out.csv').run()",
    "batches": FLUMEN
    + """
def difference(rows: "pl.DataFrame"):
    import polars as pl
    return rows.with_columns(difference=pl.col("high") - pl.col("low"))
fl.read("days/").python(difference).write("out.csv").run()
""",
}
COUNTED = """
import flumen as fl
def counted(row):
    with open("calls.log", "a") as log:
        log.write(".")
    return row
fl.run(cities=fl.read("few/").python(counted).write("cities.csv"))
"""


def best(name: str, command: list[str], folder: Path) -> float:
    """Keeps the command's output under its name."""
    times = []
    for _ in range(REPEATS):
        (folder / "out.csv").unlink(missing_ok=True)
        times.append(measure(command, folder).seconds)
    if (folder / "out.csv").exists():
        (folder / "out.csv").rename(folder / f"{name}.csv")
    return min(times)


def calls_after_one_file(folder: Path) -> int:
    """The rows that a function sees when a file of ten is added to a hundred."""
    (folder / "few").mkdir()
    for names in range(FILES), [FILES]:
        (folder / "calls.log").unlink(missing_ok=True)
        for name in names:
            (folder / f"few/{name:03}.csv").write_text("n\n" + f"{name}\n" * 10)
        measure([sys.executable, "-c", COUNTED], folder)
    return (folder / "calls.log").stat().st_size


def main() -> None:
    program = str(Path(sys.argv[1]).resolve())
    rows = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000_000
    folder = Path(tempfile.mkdtemp())
    (folder / "days").mkdir()
    (folder / "steps.py").write_text(STEPS)
    for part in range(FILES):
        days = TEMPERATURES.format(first=rows * part // FILES, last=rows * (part + 1) // FILES)
        duckdb.sql(f"COPY ({days}) TO '{folder}/days/{part:03}.csv'")

    seconds = {name: best(name, [sys.executable, "-c", script], folder) for name, script in SCRIPTS.items()}
    seconds["program"] = best("program", [program, "sql", QUERY, "-o", "out.csv"], folder)
    print(f"{rows:,} rows in {FILES} files")
    for ours, theirs in ("query", "program"), ("rows", "loop"), ("rows", "map_elements"), ("batches", "derive"):
        if not agree(folder / f"{ours}.csv", folder / f"{theirs}.csv"):
            sys.exit(f"`{ours}` and `{theirs}` disagree")
        ratio = seconds[ours] / seconds[theirs]
        print(f"{ours:8} {seconds[ours]:6.2f} s   {theirs:13} {seconds[theirs]:6.2f} s   {ratio:.2f} times its time")
    bare, importing = (best("import", [sys.executable, "-c", code], folder) for code in ("pass", FLUMEN))
    print(f"import flumen: {importing - bare:.3f} s")
    print(f"rows that a function sees after a file of 10 is added to {FILES}: {calls_after_one_file(folder)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
