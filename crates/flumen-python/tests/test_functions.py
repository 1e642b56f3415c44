"""The step `python`, with functions of rows, batches, groups and nothing."""

import functools
import os
import random
import typing
from datetime import date, datetime, timedelta
from decimal import Decimal

import flumen as fl
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support import CLUSTER, column


@pytest.fixture
def numbers(folder):
    """More rows than any sample has, in several files."""
    for part in range(3):
        folder.put(f"numbers/{part}.csv", "n\n" + "".join(f"{part * 1000 + n}\n" for n in range(1000)))
    return fl.read("numbers/")


def test_a_returned_nan_is_above_all_numbers_whatever_its_sign(numbers):
    def floats(_rows: pa.Table):
        return pa.table({"x": [-float("nan"), 1.0]})

    assert column(numbers.python(floats, by=[]).filter("x < 5"), "x") == [1.0]
    assert numbers.python(lambda row: {"x": -float("nan")}).filter("x < 5").count() == 0
    assert fl.table(floats(None)).filter("x < 5").count() == 1


def test_both_zeros_are_one_group(folder):
    def count(rows: pa.Table):
        return pa.table({"rows": [rows.num_rows]})

    zeros = fl.sql("SELECT x::float AS x FROM (VALUES ('0.0'), ('-0.0'), ('0.0')) v(x)")
    assert column(zeros.python(count, by=["x"]), "rows") == [3]


def test_a_row_is_replaced_dropped_or_multiplied(trips):
    def legs(row):
        if row["fare"] is None:
            return None
        if row["city"] == "Lima":
            return {"id": row["id"], "leg": "only"}
        return ({"id": row["id"], "leg": leg} for leg in ("out", "back") if row["day"] == date(2024, 5, 1))

    found = [(row["id"], row["leg"]) for row in trips.python(legs).rows()]
    assert found == [(1, "out"), (1, "back"), (2, "out"), (2, "back"), (5, "only")]


def test_a_generator_may_yield_one_dict_again(trips):
    def twice(row):
        for copy in 1, 2:
            row["copy"] = copy
            yield row

    assert column(trips.limit(1).python(twice), "copy") == [1, 2]


def test_a_value_that_is_passed_on_keeps_what_python_cannot_hold():
    given = pa.table({"at": pa.array([1_000_000_001], pa.timestamp("ns")), "tags": [["a"]]})

    def tag(row):
        row["tags"].append("b")
        return row

    result = fl.table(given).python(tag).to_arrow()
    assert result["at"].equals(given["at"])
    assert result["tags"].to_pylist() == [["a", "b"]]


def test_a_time_of_numpy_does_not_become_a_number():
    def times(row):
        return {"at": np.datetime64(5_000_000, "ps"), "waits": np.array([100], "timedelta64[10ns]")}

    expected = {"at": datetime(1970, 1, 1, microsecond=5), "waits": [timedelta(microseconds=1)]}
    assert list(fl.table({"n": [1]}).python(times).rows()) == [expected]
    assert column(fl.sql("SELECT $day AS d", day=np.datetime64("2020-01-01", "ns")), "d") == [datetime(2020, 1, 1)]


def test_later_rows_widen_the_fields(numbers):
    def describe(row):
        n = row["n"]
        late = {"z": "last", "a": 1} if n == 2999 else {}
        return {"half": n // 2 if n < 2500 else n / 2, "found": None if n < 1500 else Decimal(n) / 8, **late}

    rows = list(numbers.python(describe).rows())
    assert list(rows[0].items()) == [("half", 0.0), ("found", None), ("z", None), ("a", None)]
    assert type(rows[0]["half"]) is float
    assert rows[-1] == {"half": 1499.5, "found": Decimal("374.875"), "a": 1, "z": "last"}


def test_values_of_different_kinds_need_a_declared_type(numbers):
    def code(row):
        return {"code": "x" if row["n"] == 2000 else row["n"]}

    with pytest.raises(fl.Error, match="`code` is (int|text) in some rows"):
        numbers.python(code).count()
    assert column(numbers.python(code, types={"code": str}), "code")[1999:2001] == ["1999", "x"]


def test_a_number_that_is_declared_as_text_is_written_as_it_is_whatever_its_neighbours():
    values = [Decimal("1.5"), Decimal("1.25"), 7, 0.5, None, Decimal("2.5")]
    rows = fl.table({"n": range(len(values))}).python(lambda row: {"x": values[row["n"]]}, types={"x": str})
    assert column(rows, "x") == ["1.5", "1.25", "7", "0.5", None, "2.5"]


def test_a_decimal_that_is_passed_on_keeps_its_precision_beside_ones_that_change():
    given = pa.table({"n": [1, 2, 3, 4], "fare": pa.array([Decimal("1.50")] * 4, pa.decimal128(30, 2))})
    changes = {1: Decimal("2.25"), 2: None, 4: Decimal("3.75")}
    fares = fl.table(given).python(lambda row: {"fare": changes.get(row["n"], row["fare"])}).to_arrow()["fare"]
    assert fares.to_pylist() == [Decimal("2.25"), None, Decimal("1.50"), Decimal("3.75")]
    assert fares.type == pa.decimal128(38, 2)


def test_a_declared_type_is_exact(trips):
    typed = trips.python(lambda row: {"n": row["id"] / 2}, types={"n": int, "later": "date"})
    assert list(typed.trap("bad.csv").rows()) == [{"n": 1, "later": None}, {"n": 2, "later": None}]


@pytest.mark.parametrize("whole", [2**60 + 1, 10**25 + 1])
def test_a_whole_number_does_not_lose_digits_beside_a_float(whole):
    with pytest.raises(fl.Error, match="would lose digits"):
        fl.table({"n": [1, 2]}).python(lambda row: {"n": whole if row["n"] == 1 else 0.5}).count()


def test_a_function_that_first_returns_rows_late_or_never(numbers, caplog):
    rare = numbers.python(lambda row: {"hit": row["n"]} if row["n"] == 2998 else None)
    assert column(rare.filter("hit > 0"), "hit") == [2998]
    assert numbers.python(lambda row: None).to_arrow().to_pydict() == {"n": []}
    assert "gave no row" in caplog.text


def with_polars(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("n") % 3 == 0).with_columns(square=pl.col("n") ** 2)


def with_pandas(rows: "pd.DataFrame"):
    rows["square"] = rows["n"] ** 2
    return rows[rows["n"].astype("int64") % 3 == 0]


def with_pyarrow(rows: pa.Table) -> pa.RecordBatchReader:
    kept = rows.filter(pa.array([n % 3 == 0 for n in rows["n"].to_pylist()], pa.bool_()))
    return kept.append_column("square", pc.power(kept["n"], 2)).to_reader(100)


@pytest.mark.parametrize("function", [with_polars, with_pandas, with_pyarrow])
def test_a_function_of_batches_keeps_the_order(numbers, function):
    squares = [n * n for n in range(0, 3000, 3)]
    assert column(numbers.python(function), "square") == squares
    assert column(numbers.sort("n desc").python(function), "square") == squares[::-1]
    assert column(numbers.group(by="n").python(function), "square") == squares
    assert numbers.filter("n < 0").python(function).to_arrow().column_names == ["n", "square"]


def mixed_polars(rows: pl.DataFrame):
    rows.replace_column(0, rows["n"] + 1)
    return rows.select("text", pl.lit(1).alias("new"), -pl.col("zero"), "n", "amount", pl.col("flag").cast(pl.Int64))


def mixed_pyarrow(rows: pa.Table):
    values = [rows["text"], [1] * len(rows), pc.negate(rows["zero"]), pc.add(rows["n"], 1), rows["amount"]]
    return pa.table([*values, rows["flag"].cast(pa.int64())], ["text", "new", "zero", "n", "amount", "flag"])


@pytest.mark.parametrize("function", [mixed_polars, mixed_pyarrow])
@pytest.mark.parametrize("by", [None, "flag"])
def test_columns_that_are_passed_on_keep_their_places_among_those_that_change(numbers, function, by):
    rows = numbers.derive(text="nullif('t' || n, 't5')", zero="0e0", amount="n * 0.01", flag="n >= 1700")
    assert [repr(tuple(row.values())) for row in rows.python(function, by=by).rows()] == [
        repr((None if n == 5 else f"t{n}", 1, -0.0, n + 1, n * Decimal("0.01"), int(n >= 1700))) for n in range(3000)
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.with_columns(share=pl.col("n") / pl.col("n").sum()),
        lambda rows: rows.with_row_index(),
        lambda rows: rows.unique(maintain_order=True),
        lambda rows: rows.reverse(),
        lambda rows: rows.head(600),
    ],
)
def test_a_dependence_on_the_batch_is_refused(numbers, change):
    def function(rows: pl.DataFrame):
        return change(rows)

    with pytest.raises(fl.Error, match="cut into batches(.|\n)*`by`"):
        numbers.python(function).count()


def test_noise_is_no_dependence_on_the_batch(numbers):
    def noisy(rows: pl.DataFrame):
        ids = pl.Series([random.random() for _ in range(rows.height)])
        return rows.with_columns(id=ids, rounded=pl.col("n") * (1 + 1e-12 * rows.height))

    assert numbers.python(noisy).count() == 3000


@pytest.mark.parametrize("parallelism", [1, 3])
def test_groups_are_whole_and_in_order(folder, parallelism):
    # Group 0 is larger than a batch, and the key of one group is null.
    rng = random.Random(7)
    rows = [(0 if n % 2 else rng.choice([None, *range(1, 40)]), n) for n in range(24000)]
    folder.put("rows.csv", "k,n\n" + "".join(f"{'' if k is None else k},{n}\n" for k, n in rows))

    def summary(group: pl.DataFrame):
        return {"k": group["k"][0], "count": group.height, "is_sorted": group["n"].is_sorted(descending=True)}

    pipe = fl.read("rows.csv").python(summary, by="k", order="n desc")
    found = list(pipe.rows(engine=fl.Engine(parallelism=parallelism, cluster=CLUSTER)))
    keys = [*range(40), None]
    assert found == [{"k": k, "count": sum(key == k for key, _ in rows), "is_sorted": True} for k in keys]


def test_all_rows_at_once_are_one_call(folder, numbers):
    def ranked(rows: pd.DataFrame):
        with open("calls.log", "a") as log:
            print(len(rows), file=log)
        return rows.head(2)

    # The second function restarts the run.
    pipe = numbers.python(ranked, by=[], order="n desc").python(lambda row: {"m": row["n"]})
    assert column(pipe, "m") == [2999, 2998]
    assert folder.lines("calls.log") == ["3000"]


def test_a_source_may_mix_dicts_and_frames():
    def pages(count):
        yield from ({"n": n} for n in range(count))
        yield pl.DataFrame({"n": [0.5], "note": ["frame"]})

    rows = list(fl.python(pages, count=20000).rows())
    assert [row["n"] for row in rows] == [*range(20000), 0.5]
    assert column(fl.python(pages, count=3).sort("note").limit(2), "n") == [0.5, 0]
    assert (rows[0]["note"], rows[-1]["note"]) == (None, "frame")
    assert fl.python(lambda: None, types={"n": int}).to_arrow().to_pydict() == {"n": []}


class NoFare(Exception):
    pass


def fare_of_row(row):
    if row["fare"] is None:
        raise NoFare(f"trip {row['id']} is free")
    return {"id": row["id"]}


def fare_of_rows(rows: pl.DataFrame):
    return [fare_of_row(row) for row in rows.iter_rows(named=True)]


@pytest.mark.parametrize("function", [fare_of_row, fare_of_rows])
def test_an_exception_is_a_bad_row(folder, trips, function):
    with pytest.raises(fl.Error) as raised:
        trips.python(function).count()
    message = str(raised.value)
    assert "trips/a.csv, line 4: NoFare: trip 3 is free" in message
    assert "Traceback" in message and "in fare_of_row" in message and "<flumen>" not in message
    assert isinstance(raised.value.__cause__, NoFare)

    assert column(trips.python(function).trap("bad.jsonl"), "id") == [1, 2, 4, 5]
    [bad] = fl.read("bad.jsonl").rows()
    assert (bad["file"], bad["line"]) == ("trips/a.csv", 4)
    assert "raise NoFare" in bad["error"]


def test_an_exception_makes_its_whole_group_bad(trips):
    assert column(trips.python(fare_of_rows, by="city").trap("bad.csv"), "id") == [5, 2, 4]
    assert sorted(column(fl.read("bad.csv"), "line")) == [2, 4]


@pytest.mark.parametrize("annotation", [dict, pl.DataFrame])
def test_a_function_that_always_fails_is_not_hidden_by_a_trap(trips, annotation):
    def misspelt(rows):
        return {"total": rows["fair"]}

    misspelt.__annotations__["rows"] = annotation
    with pytest.raises(fl.Error, match="fair"):
        trips.python(misspelt).trap("bad.csv").group(sum="sum(total)").count()


def test_a_bad_row_below_a_function_of_rows_has_its_line(trips):
    with pytest.raises(fl.Error, match="trips/b.csv, line 3"):
        trips.python(lambda row: {"n": row["id"]}).assert_("n < 5").count()


def test_a_slow_function_of_one_small_file_gets_every_worker():
    import time

    def slow(row):
        time.sleep(0.1)
        return {"process": os.getpid()}

    with open("few.csv", "w") as file:
        file.write("n\n" + "1\n" * 30)
    assert len(set(column(fl.read("few.csv").python(slow), "process"))) > 1


def test_an_earlier_function_is_not_run_twice_to_sample_for_a_later_one(folder, numbers):
    def logged(row):
        with open("calls.log", "a") as log:
            print(row["n"], file=log)
        return {"k": row["n"] % 2}

    for between in (lambda pipe: pipe), (lambda pipe: pipe.group(by="k")):
        between(numbers.python(logged)).python(lambda row: row).count()
        assert 3000 <= len(folder.take_lines("calls.log")) < 3300


def test_a_function_sees_the_environment_of_each_action(trips, monkeypatch):
    pipe = trips.limit(1).python(lambda row: {"token": os.environ["TOKEN"]})
    for token in "old", "new":
        monkeypatch.setenv("TOKEN", token)
        assert column(pipe, "token") == [token]


async def asynchronous(row):
    return row


def takes_a_list(rows: list):
    return rows


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda trips: trips.python(lambda row: row, by="city"), "takes no frame"),
        (lambda trips: trips.python(fare_of_rows, order="id"), "no `by`"),
        (lambda trips: trips.python(fare_of_rows, by="cty").count(), "`cty`"),
        (lambda trips: trips.python(lambda row, rate: row), "'rate'"),
        (lambda trips: trips.python(lambda row: row, rate=1), "'rate'"),
        (lambda trips: trips.python(lambda: None), "no parameter for rows"),
        (lambda trips: fl.python(lambda row: row), "no rows to work on"),
        (lambda trips: trips.python(asynchronous), "`async`"),
        (lambda trips: trips.python(takes_a_list), "cannot be a `list`"),
        (lambda trips: trips.python(lambda row: row["id"]).count(), "type `int` for a row"),
        (lambda trips: trips.python(lambda row: {"x": object()}).count(), "`x` holds a value of type `object`"),
        (lambda trips: trips.python(lambda row: {"x": np.complex128(1)}).count(), "a value of type `complex`"),
        (lambda trips: trips.python(lambda row: {"x": np.timedelta64(3, "M")}).count(), "`timedelta64[M]`"),
        (lambda trips: trips.python(lambda row: {"x": np.datetime64("12020-01-01")}).count(), "`datetime64[D]`"),
        (lambda trips: trips.python(lambda row: {}).count(), "no field"),
        (lambda trips: trips.python(lambda row: {"n": trips.count()}), "it uses `trips`"),
    ],
)
def test_a_function_that_does_not_suit(trips, make, words):
    with pytest.raises(fl.Error) as raised:
        make(trips)
    assert words in raised.value.message
    assert raised.value.line == make.__code__.co_firstlineno


def test_a_function_does_not_miss_the_subclasses_of_a_scripts_class(folder):
    lines = folder.script("""
        class Rule: pass
        class Positive(Rule): pass

        try:
            fl.table({"n": [1]}).python(lambda row: {"rules": len(Rule.__subclasses__())})
        except fl.Error as error:
            print(error.message)
    """)
    assert "a worker lacks those of `Rule`" in lines[0]


def test_the_members_of_a_scripts_enum_keep_their_attributes(folder):
    lines = folder.script("""
        import enum

        class Coin(enum.Enum):
            DIME = 10, "silver"
            def __init__(self, cents, colour): self.cents = cents

        with open("n.csv", "w") as file:
            file.write("n\\n3\\n")
        for _ in range(2):
            fl.run(main=fl.read("n.csv").python(lambda row: {"n": row["n"] * Coin.DIME.cents}).write("out.csv"))
            print(open("out.csv").read().split()[1])
            Coin.DIME.cents = 11
    """)
    assert lines == ["30", "33"]


def test_a_scripts_classes_are_in_a_worker_as_they_are_in_the_script(folder):
    lines = folder.script("""
        import enum, threading, typing
        Item = typing.TypeVar("Item")

        class Counted(type):
            made = 0
            def __new__(cls, *arguments, **options):
                Counted.made += 1
                return super().__new__(cls, *arguments, **options)

        class Rule(metaclass=Counted):
            tags = []
            def __init_subclass__(cls, tag): Rule.tags.append(tag)

        class doubled(property):
            def __get__(self, owner, kind=None): return 2 * super().__get__(owner, kind)

        class Guard:
            lock = threading.Lock()

        class Positive(Rule, tag="positive"):
            limit: int | None
            item: Item
            guard: Guard
            @doubled
            def weight(self): return 4

        class Result(typing.TypedDict, total=False):
            size: list[Positive]

        class Size(enum.Enum):
            SMALL = 1

        Size.labels = {1: "small"}

        def scale(n: float): pass

        def facts(row):
            hooks = Rule.tags, Counted.made
            hints = list(Positive.__annotations__), Positive.__annotations__["limit"], scale.__annotations__
            keys = typing.get_type_hints(Result), Result.__optional_keys__
            return {"facts": repr((hooks, hints, keys, Positive().weight, Size.labels))}

        print(facts({}))
        print(*fl.table({"n": [1]}).python(facts).rows())
    """)
    assert lines[1] == lines[0]


def test_a_cached_function_keeps_its_attributes():
    @functools.cache
    def scaled(n):
        return n * getattr(scaled, "factor", 1)

    scaled.factor = 3
    assert column(fl.table({"n": [2]}).python(lambda row: {"n": scaled(row["n"])}), "n") == [6]


def test_a_class_may_be_cached():
    parsed = functools.cache(Decimal)
    assert column(fl.table({"n": ["1.5"]}).python(lambda row: {"n": parsed(row["n"])}), "n") == [Decimal("1.5")]


def test_an_annotation_may_subscript_a_local_generic_class():
    class Box(typing.Generic[typing.AnyStr]):
        size = 2

    def size_of(box: Box[str]):
        return box.size

    assert column(fl.table({"n": [1]}).python(lambda row: {"n": size_of(Box())}), "n") == [2]


def test_what_a_script_defines_reaches_the_workers(folder):
    lines = folder.script("""
        import dataclasses, enum, functools, typing, xml.dom.minidom
        print("started")

        class Size(enum.Enum):
            SMALL = "s"
            LARGE = "l"

        class Point(typing.NamedTuple):
            x: int

        class Result(typing.TypedDict):
            size: str

        class Base:
            __slots__ = ("offset",)
            def __init__(self): self.offset = 100

        class Shifter(Base):
            def __init__(self): super().__init__()
            @property
            def twice(self): return self.offset * 2

        @dataclasses.dataclass(frozen=True)
        class Rule:
            limit: int
            tags: list = dataclasses.field(default_factory=list)

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        rule, shifter = Rule(1), Shifter()

        def classify(row: dict):
            size = Size.LARGE if Point(row["n"]).x > dataclasses.asdict(rule)["limit"] else Size.SMALL
            tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
            return Result(size=size) | {"f": fibonacci(row["n"]) + shifter.twice, "tag": tag}

        with open("n.csv", "w") as file:
            file.write("n\\n1\\n30\\n")
        flow = fl.read("n.csv").python(classify).write("out.csv")
        print(*(fl.run(main=flow).flows["main"].state for _ in range(2)))
    """)
    assert lines == ["started", "built skipped"]
    assert folder.lines("out.csv") == ["size,f,tag", "s,201,a", "l,832240,a"]
