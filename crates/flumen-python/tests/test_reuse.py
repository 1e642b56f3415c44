"""What a function is called on again, and that a rerun gives what a first run would."""

import os
import random
import shutil
from decimal import Decimal
from pathlib import Path

import flumen as fl
import polars as pl
import pyarrow.parquet as pq
import pytest
from support import column


def log(*values):
    with open("calls.log", "a") as file:
        print(*values, sep="\n", file=file)


def calls(folder):
    return sorted(map(int, folder.take_lines("calls.log")))


def put_numbers(folder, name, numbers):
    folder.put(f"in/{name}.csv", "n\n" + "".join(f"{n}\n" for n in numbers))


def saved_entries():
    return sorted(Path(".flumen").glob("**/_calls/*/*"))


def of_row(row):
    log(row["n"])
    return {"n": row["n"], "k": row["n"] % 3, "square": row["n"] ** 2}


def of_batch(rows: pl.DataFrame):
    log(*rows["n"])
    return rows.with_columns(k=pl.col("n") % 3, square=pl.col("n") ** 2).filter(pl.col("n") % 10 != 0)


@pytest.mark.parametrize("function", [of_row, of_batch])
def test_an_edit_after_a_function_does_not_call_it(folder, function):
    rows = fl.read("in/").python(function)
    for name, count in enumerate([700, 9000, 40]):
        put_numbers(folder, name, range(name * 10000, name * 10000 + count))
        fl.run(main=rows.write("out.csv"))
    calls(folder)

    edits = [
        {"main": rows.filter("k = 1").derive(half="square / 2").write("out.csv")},
        {"main": rows.group(by="k", total="sum(square)").write("out.csv")},
        {"main": rows.top(2, by="k", order="n desc").write("out.csv"), "new": rows.write("parts/", format="parquet")},
        {"new": rows.select("square").write("parts/", format="parquet")},
    ]
    for flows in edits:
        cascade = fl.Cascade(flows)
        cascade.run()
        assert calls(folder) == []
        assert {flow.state for flow in cascade.verify().flows.values()} == {"same"}
        calls(folder)
    cascade.run(force=True)
    assert len(set(calls(folder))) == 9740


def test_a_row_put_into_a_large_file_costs_only_its_batch(folder):
    flow = fl.read("in/").python(of_row).group(count="count(*)").write("out.csv")
    put_numbers(folder, "all", range(80000))
    fl.run(main=flow)
    calls(folder)
    put_numbers(folder, "all", [*range(9000), -1, *range(9000, 80000)])
    fl.run(main=flow)
    assert folder.lines("out.csv") == ["count", "80001"]
    assert len(calls(folder)) < 40000


def summary(group: pl.DataFrame):
    key = group["k"][0]
    log(key)
    if key % 5 == 0:
        return None
    return group.head(2) if key % 2 else {"k": key, "n": group["n"].sum(), "count": group.height}


def test_a_function_of_groups_gets_only_those_that_changed(folder):
    cascade = fl.Cascade(main=fl.read("in/").derive(k="n // 100").python(summary, by="k", order="n").write("out.csv"))
    put_numbers(folder, "a", range(0, 30000, 2))
    put_numbers(folder, "b", range(1, 30000, 2))
    cascade.run()
    assert set(calls(folder)) == set(range(300))

    def check(changed):
        cascade.run()
        assert calls(folder) == changed
        assert cascade.verify().flows["main"].state == "same"
        calls(folder)

    put_numbers(folder, "c", [150, 17250, 99999])
    check([1, 172, 999])
    entries = len(saved_entries())
    os.remove("in/c.csv")
    check([1, 172])
    assert len(saved_entries()) <= entries + 2


def test_a_function_after_a_group_of_anothers_results_is_tried_only_once(folder):
    totals = fl.read("in/").python(lambda row: {"k": row["n"] % 2, "n": row["n"]}).group(by="k", n="sum(n)")
    for name, expected in ("a", [1, 1]), ("b", [2]):
        put_numbers(folder, name, [1])
        fl.run(main=totals.python(of_row).write("out.csv"))
        assert calls(folder) == expected


def unless_down(row):
    log(row["n"])
    if row["n"] == 500 and os.path.exists("down"):
        raise ConnectionError("try later")
    return row


def test_a_run_that_fails_keeps_what_the_function_has_returned(folder):
    put_numbers(folder, "a", range(1000))
    flow = fl.read("in/").python(unless_down).write("out.csv")
    folder.put("down", "")
    with pytest.raises(fl.Error, match="try later"):
        fl.run(main=flow)
    calls(folder)
    os.remove("down")
    fl.run(main=flow)
    assert column(fl.read("out.csv"), "n") == list(range(1000))
    # The first rows are tried again, for the fields.
    assert 500 == min(n for n in calls(folder) if n >= 8)


def test_a_trapped_row_is_tried_again_after_an_edit(folder):
    put_numbers(folder, "a", range(1000))
    rows = fl.read("in/").python(unless_down).trap("bad.csv")
    folder.put("down", "")
    assert fl.run(main=rows.write("out.csv")).flows["main"].rows_trapped == 1
    calls(folder)
    os.remove("down")
    fl.run(main=rows.derive(m="n + 1").write("out.csv"))
    assert calls(folder) == [500]
    assert column(fl.read("out.csv"), "n") == list(range(1000))


def test_damaged_results_are_made_again_and_unused_ones_go(folder):
    put_numbers(folder, "a", range(10))
    put_numbers(folder, "b", range(10, 20))
    rows = fl.read("in/").python(of_row)
    fl.run(main=rows.write("out.csv"))
    assert len(saved_entries()) == 2
    for entry in saved_entries():
        entry.write_bytes(entry.read_bytes()[:-20])
    os.remove("in/b.csv")
    fl.run(main=rows.select("square").write("out.csv"))
    assert column(fl.read("out.csv"), "square") == [n * n for n in range(10)]
    assert len(saved_entries()) == 1
    fl.run(main=fl.read("in/").write("out.csv"))
    assert saved_entries() == []


SHAPES = [
    {"n": 1, "v": 2},
    {"n": 1, "v": 2.5},
    {"n": 1, "v": None},
    {"n": 1, "v": Decimal("2.5")},
    {"n": 1, "v": Decimal("2.125")},
    {"v": 2, "n": 1},
    {"n": 1, "between": "x", "v": 2},
    {"n": 1, "point": {"x": 1, "y": 2}},
    {"n": 1, "point": {"y": 2, "z": 0.5}},
    None,
]


def shaped(row):
    log(row["n"])
    return SHAPES[row["n"]]


@pytest.mark.parametrize("seed", range(3))
def test_a_rerun_has_the_fields_of_a_first_run(folder, seed):
    rng = random.Random(seed)
    rows = fl.read("in/").python(shaped)
    put_numbers(folder, "z", [0])
    for _ in range(8):
        name = rng.choice("abc")
        if os.path.exists(f"in/{name}.csv") and rng.random() < 0.4:
            os.remove(f"in/{name}.csv")
        else:
            put_numbers(folder, name, [n for n in rng.sample(range(len(SHAPES)), 2) for _ in range(70)])
        fl.run(main=rows.write("out.parquet"))
        shutil.rmtree("first", ignore_errors=True)
        fl.Cascade(main=rows.write("first/out.parquet"), state="first/state").run()
        assert pq.read_table("out.parquet").equals(pq.read_table("first/out.parquet"))


def test_a_field_narrows_with_no_call_on_the_files_that_stay(folder):
    flow = fl.read("in/").python(shaped).write("out.csv")
    put_numbers(folder, "a", [0] * 500)
    put_numbers(folder, "b", [1, 6])
    fl.run(main=flow)
    assert folder.lines("out.csv")[:2] == ["n,between,v", "1,,2.0"]
    calls(folder)
    os.remove("in/b.csv")
    fl.run(main=flow)
    assert folder.lines("out.csv")[:2] == ["n,v", "1,2"]
    assert len(calls(folder)) <= 8


def keyed(row):
    return {"code": "x"} if row["n"] else {"code": 1, "old": True}


def test_remembered_fields_neither_cause_nor_hide_a_mistake(folder):
    rows = fl.read("in/").python(keyed)
    for n, flow, error in (1, rows, None), (1, rows.select("old"), "`old`"), (1, rows.filter("code = 'x'"), None):
        put_numbers(folder, "a", [0])
        fl.run(main=rows.write("out.csv"))
        put_numbers(folder, "a", [n, n])
        failure = fl.Cascade(main=flow.write("out.csv")).run(raises=False).flows["main"].error
        if error:
            assert error in str(failure)
        else:
            assert (failure, folder.lines("out.csv")) == (None, ["code", "x", "x"])


def test_two_flows_with_one_function_have_their_own_fields(folder):
    put_numbers(folder, "a", [0])
    put_numbers(folder, "b", [6])
    fl.run({name: fl.read(f"in/{name}.csv").python(shaped).write(f"{name}.csv") for name in "ab"})
    assert (folder.lines("a.csv")[0], folder.lines("b.csv")[0]) == ("n,v", "n,between,v")
