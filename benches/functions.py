"""Times some SQL functions in Flumen and in DuckDB, over one Parquet file of two million rows.

python benches/functions.py PATH_TO_FLUMEN
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

ROWS = """
SELECT i % 1000 AS shop, i * 7919 % 10007 / 4 AS amount, timestamp '2020-01-01' + i * interval 97 second AS sold,
  strftime(sold, '%d/%m/%Y %H:%M') AS spelled, 'order=' || i || '&tag=t' || i % 50 AS url, range(i % 6) AS items,
  json_object('id', i, 'buyer', json_object('city', 'c' || i % 90), 'items', items)::text AS doc
FROM range(2000000) t(i)
"""
AGGREGATES = [
    "max(year(sold) + week(sold))",
    "max(date_trunc('month', sold))",
    "sum(date_diff('day', sold, date '2030-01-01'))",
    "max(time_bucket(interval 15 minute, sold))",
    "max(strptime(spelled, '%d/%m/%Y %H:%M'))",
    "max(substr(url, 7, 4))",
    "max(regexp_extract(url, 'tag=([a-z0-9]+)', 1))",
    "max(string_split(url, '&')[2])",
    "max(format('{}: {:.2f}', shop, amount))",
    "max(doc -> 'buyer' ->> 'city')",
    "sum(list_sum(list_transform(items, lambda x: x * shop)))",
    "arg_max(url, amount)",
    "mode(amount)",
    "quantile_disc(amount, 0.9)",
    "length(string_agg(spelled, ','))",
]


def best_seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sales.parquet"
        duckdb.sql(f"COPY ({ROWS}) TO '{path}'")
        print("Flumen  DuckDB  by shop")
        for aggregate in AGGREGATES:
            query = f"SELECT shop, {aggregate} FROM '{path}' GROUP BY shop"
            ours = best_seconds(partial(subprocess.run, [sys.argv[1], "sql", query], check=True, capture_output=True))
            theirs = best_seconds(partial(duckdb.execute, f"COPY ({query}) TO '{folder}/out.csv'"))
            print(f"{ours:5.2f}s  {theirs:5.2f}s  {aggregate}", flush=True)


if __name__ == "__main__":
    main()
