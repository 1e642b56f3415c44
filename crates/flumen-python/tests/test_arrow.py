"""Rows to and from other libraries."""

from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import duckdb
import flumen as fl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import CLUSTER, column

EVERY_TYPE = {
    "bool": [True, None, False],
    "int": [-(2**63), None, 2**63 - 1],
    "float": [0.1, None, float("inf")],
    "text": ["", None, "a\0é\n"],
    "decimal": [Decimal("-0.05"), None, Decimal("12345678901234567890.10")],
    "bytes": [b"\xff", None, b""],
    "date": [date(1, 1, 1), None, date(9999, 12, 31)],
    "clock": [datetime.fromisoformat("1969-12-31T23:59:59.999999"), None, datetime.fromisoformat("2024-01-01T00:00")],
    "instant": [datetime(2024, 6, 1, tzinfo=timezone(timedelta(hours=2))), None, None],
    "time": [time(23, 59, 59, 1), None, time()],
    "duration": [timedelta(days=-1, microseconds=1), None, timedelta()],
    "list": [[1, None], None, []],
    "struct": [{"a": "x", "b": [1.5]}, None, {"a": None, "b": None}],
}


@pytest.mark.parametrize("source", [dict, pa.table, pl.DataFrame])
def test_every_type_survives(source):
    pipe = fl.table(source(EVERY_TYPE))
    assert pipe.to_arrow().to_pydict() == EVERY_TYPE
    assert pipe.to_polars().to_dict(as_series=False) == EVERY_TYPE
    assert {name: column(pipe, name) for name in EVERY_TYPE} == EVERY_TYPE


def test_every_type_survives_a_function_that_makes_it_anew():
    from copy import deepcopy

    renamed = fl.table(EVERY_TYPE).python(lambda row: {name.upper(): deepcopy(value) for name, value in row.items()})
    assert {name.lower(): values for name, values in renamed.to_arrow().to_pydict().items()} == EVERY_TYPE


@pytest.mark.skipif(bool(CLUSTER), reason="rows reach a cluster's workers in files")
def test_rows_cross_with_no_copy():
    given = pa.table({"n": range(50000), "text": [str(n) for n in range(50000)]})
    taken = fl.table(given).derive(m="n + 1").to_arrow()
    assert taken.select(["n", "text"]).equals(given)
    for name in "n", "text":
        own = given[name].chunk(0).buffers()[-1]
        assert all(0 <= chunk.buffers()[-1].address - own.address < own.size for chunk in taken[name].chunks)


def test_rows_beyond_the_engines_memory_wait_on_disk():
    given = pa.table({"n": range(3_000_000)})
    taken = fl.table(given).to_arrow(engine=fl.Engine(memory="64MiB", parallelism=2, cluster=CLUSTER))
    assert taken.equals(given)
    own = given["n"].chunk(0).buffers()[-1]
    assert not all(0 <= chunk.buffers()[-1].address - own.address < own.size for chunk in taken["n"].chunks)


def test_pandas_keeps_whole_numbers_beside_nulls():
    frame = fl.table({"id": [2**60 + 1, None]}).to_pandas()
    assert frame["id"][0] == 2**60 + 1


def test_a_period_of_pandas_is_text():
    months = pd.PeriodIndex(["2024-01", None], freq="M")
    frame = pd.DataFrame({"month": months, "category": pd.Categorical(months)})
    assert list(fl.table(frame).rows()) == [
        {"month": "2024-01", "category": "2024-01"},
        {"month": None, "category": None},
    ]
    assert frame["month"].dtype == months.dtype
    quarterly = pd.DataFrame({"n": [1]}, index=pd.PeriodIndex(["2024Q2"], freq="Q", name="quarter"))
    assert list(fl.table(quarterly).rows()) == [{"quarter": "2024Q2", "n": 1}]


def test_a_column_that_would_lose_its_values_in_arrow_is_refused():
    objects = pl.DataFrame({"id": pl.Series([object()], dtype=pl.Object)})
    for frame in objects, objects.lazy():
        with pytest.raises(fl.Error, match="`id` has Polars' type `Object`"):
            fl.table(frame)
    day = date(2024, 5, 1)
    with pytest.raises(fl.Error, match="`day` mixes dates with timestamps"):
        fl.table(pd.DataFrame({"day": [day, datetime.combine(day, time(12))]}))
    whole_days = pd.DataFrame({"day": [day, datetime.combine(day, time.min), pd.NaT]})
    assert column(fl.table(whole_days), "day") == [day, day, None]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([date(2024, 5, 1), 0], "mixes dates or times with numbers"),
        ([pd.Timestamp("2024-05-01"), 0], "mixes dates or times with numbers"),
        ([time(12), 1.5], "mixes dates or times with numbers"),
        ([pd.Timedelta(days=1), 5], "mixes dates or times with numbers"),
        ([pd.Timestamp("2024-05-01"), pd.Timestamp("2024-05-01T00:00+02:00")], "both with and without a zone"),
        ([pd.Timestamp("2024-05-01T00:00+02:00"), pd.Timestamp("2024-05-01")], "both with and without a zone"),
        ([time.fromisoformat("12:00+02:00")], "a time of day with a zone"),
    ],
)
def test_a_pandas_column_of_objects_is_not_forced_into_the_type_of_its_first_time(values, message):
    with pytest.raises(fl.Error, match=f"`at` .*{message}"):
        fl.table(pd.DataFrame({"at": pd.Series(values, dtype=object)}))


def test_a_pandas_column_of_objects_may_hold_timestamps_of_several_zones():
    moments = [pd.Timestamp("2024-05-01T00:00+02:00"), None, pd.Timestamp("2024-05-01T00:00-05:00")]
    assert column(fl.table(pd.DataFrame({"at": pd.Series(moments, dtype=object)})), "at") == moments


def test_an_index_is_data_unless_it_only_numbers_the_rows():
    frame = pd.DataFrame({"k": ["a", "b", "a"], "n": [1, 2, 3]})
    assert list(fl.table(frame[frame.n > 1]).rows()) == [{"k": "b", "n": 2}, {"k": "a", "n": 3}]
    assert list(fl.table(frame.groupby("k").sum()).rows()) == [{"k": "a", "n": 4}, {"k": "b", "n": 2}]
    assert fl.table(frame.set_index("k", drop=False)).to_arrow().column_names == ["k", "n"]
    daily = pd.DataFrame({"n": [1]}, index=pd.to_datetime(["2024-05-01"]))
    assert list(fl.table(daily).rows()) == [{"index": datetime.fromisoformat("2024-05-01"), "n": 1}]
    totalled = pd.DataFrame({"n": [1, 1]}, index=[0, "Total"])
    assert list(fl.table(totalled).rows()) == [{"index": "0", "n": 1}, {"index": "Total", "n": 1}]
    with pytest.raises(fl.Error, match="both named `k`"):
        fl.table(frame.groupby("k").agg(k=("n", "count")))


def test_other_encodings_are_the_same_values():
    frame = pl.DataFrame(
        {"k": pl.Series(["a", "b"], dtype=pl.Categorical), "n": pl.Series([1, 2**63], dtype=pl.UInt64)}
    )
    assert column(fl.table(frame.lazy()).filter("k = 'b'"), "n") == [2**63]


def test_an_instant_is_in_the_engines_zone():
    late = fl.table({"at": [datetime(2024, 6, 1, 23, tzinfo=timezone.utc)]})
    days = late.derive(day="cast(at AS date)").python(lambda row: {"day": row["day"], "hour": row["at"].hour})
    assert list(days.rows(engine=fl.Engine(timezone="Asia/Tokyo"))) == [{"day": date(2024, 6, 2), "hour": 8}]


@pytest.mark.parametrize("value", ["date '0001-01-01' - 5", "[timestamp '9999-12-31' + interval '2 days']"])
def test_a_date_that_python_cannot_hold_names_its_field(value):
    with pytest.raises(fl.Error, match="`due` holds a value that Python cannot") as raised:
        list(fl.sql(f"SELECT {value} AS due").rows())
    assert raised.value.kind == "data"


def test_no_rows_keep_their_fields(trips):
    nothing = trips.filter("id < 0")
    assert nothing.to_polars().columns == nothing.to_arrow().column_names == ["id", "city", "fare", "day"]
    assert (nothing.count(), list(nothing.rows())) == (0, [])


def test_duckdb_runs_a_pipe_once_for_a_query(folder):
    def numbers():
        with open("calls.log", "a") as log:
            print("called", file=log)
        return [{"n": 1}, {"n": 2}]

    pipe = fl.python(numbers)
    assert duckdb.sql("SELECT sum(n) FROM pipe").fetchall() == [(3,)]
    assert folder.take_lines("calls.log") == ["called"]
    assert duckdb.sql("SELECT count(*) FROM pipe a, pipe b").fetchall() == [(4,)]
    assert column(fl.sql("SELECT n + 1 AS m FROM t", t=duckdb.sql("SELECT 41 AS n")), "m") == [42]
    assert pl.DataFrame(pipe).height == 2


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"a": [1], "b": []}, "differ in length"),
        ({"a": [1, "x"]}, "int in some rows"),
        ([{"a": {1}}], "`set`"),
        (pd.Series([1]), "`Series` is no table"),
    ],
)
def test_what_is_no_table(data, words):
    with pytest.raises(fl.Error, match=words):
        fl.table(data)


def test_the_keys_of_a_dict_are_not_taken_for_a_column():
    with pytest.raises(fl.Error, match="is a dict, and must be a list"):
        fl.table({"fare": {10: 4.5, 20: 7.25}})
