"""Cascades that are made in Python or loaded from a file."""

import os
import signal
import sqlite3
import threading
import time
from contextlib import closing
from datetime import date

import flumen as fl
import polars as pl
import pytest
from support import column, is_running, wait_until


def states(report):
    return {name: flow.state for name, flow in report.flows.items()}


def test_flows_are_ordered_skipped_and_explained(folder, trips):
    clean = trips.filter("fare IS NOT NULL").write("work/clean.csv")
    totals = clean.output().group(total="sum(fare)").write("total.csv")
    cascade = fl.Cascade(totals=totals, clean=clean, name="fares")
    assert states(cascade.status()) == {"clean": "stale", "totals": "stale"}
    assert states(cascade.run("clean")) == {"clean": "built"}
    assert states(cascade.run()) == {"clean": "skipped", "totals": "built"}

    folder.put("trips/c.csv", "id,city,fare,day\n6,Bern,1.00,2024-05-04\n")
    assert "trips/c.csv" in cascade.status().flows["clean"].reasons[0]
    report = cascade.run()
    assert report.flows["clean"].rows_written == 5 and report.bytes_read > 0
    assert folder.lines("total.csv") == ["total", "24.50"]
    assert "built" in repr(report) and "<table>" in report._repr_html_()
    assert "work/clean.csv" in cascade.report_html()
    assert set(states(cascade.verify()).values()) == {"same"}
    cascade.clean(records=True)
    assert set(states(cascade.status()).values()) == {"stale"}


def test_a_check_blocks_the_other_readers(trips):
    clean = trips.write("work/clean.parquet")
    flows = {
        "clean": clean,
        "is_sound": clean.output().assert_("fare > 0").assert_(unique="city"),
        "copy": clean.output().write("copy.csv"),
    }
    with pytest.raises(fl.Error, match="fare > 0(.|\n)*city") as raised:
        fl.run(flows)
    assert states(raised.value.report) == {"clean": "built", "is_sound": "failed", "copy": "blocked"}
    failed = fl.Cascade(flows).run(raises=False).flows["is_sound"]
    assert failed.is_check and isinstance(failed.error, fl.Error)


def test_a_file_shares_its_state_with_the_program(folder, trips):
    folder.put(
        "project/flumen.yaml",
        """
        params: {from: 2024-05-01, cities: [Oslo]}
        flows:
          main:
            - read: ../trips/*.csv
            - filter: day >= $from and city in ($cities)
            - write: out.csv
        """,
    )
    folder.run("-f", "project/flumen.yaml")
    assert states(fl.load("project/flumen.yaml").status()) == {"main": "fresh"}
    cascade = fl.load("project/flumen.yaml", {"from": date(2024, 5, 2)}, cities=["Rome", "a, b"])
    assert cascade.flows == ["main"]
    cascade.run()
    assert column(fl.read("project/out.csv"), "id") == [4]


def test_a_mistake_in_a_file_is_raised_when_it_is_loaded(folder):
    folder.flow("read: a.csv", "fliter: x", "write: b.csv")
    with pytest.raises(fl.Error, match="flumen.yaml:4: .*`fliter`(.|\n)*`filter`"):
        fl.load()


def test_the_systems_error_is_the_cause(folder, trips):
    folder.put("file", "")
    with pytest.raises(fl.Error) as raised:
        trips.write("file/out.csv").run()
    assert isinstance(raised.value.__cause__, OSError)


def logged(row):
    with open("calls.log", "a") as log:
        print(row["day"], file=log)
    # The results are much larger than the input.
    return {**row, "k": row["n"] % 7, "note": f"{row['n']:0200}"}


def logged_batch(rows: pl.DataFrame):
    return [logged(row) for row in rows.iter_rows(named=True) if row["n"] % 5]


def first_of_group(rows: pl.DataFrame):
    return rows.head(1)


@pytest.mark.parametrize(
    ("function", "rest"),
    [
        (logged, lambda pipe: pipe),
        (logged, lambda pipe: pipe.group(by="k", total="sum(n)")),
        (logged, lambda pipe: pipe.sort("k desc")),
        (logged, lambda pipe: pipe.top(1, by="n", order="day desc")),
        (logged, lambda pipe: pipe.python(first_of_group, by="k", order="n desc")),
        (logged_batch, lambda pipe: pipe),
        (logged_batch, lambda pipe: pipe.derive(place="row_number() OVER (PARTITION BY n ORDER BY day)")),
    ],
)
def test_a_function_sees_only_the_new_file(folder, function, rest):
    def add(day):
        folder.put(f"days/{day}.csv", "day,n\n" + "".join(f"{day},{n}\n" for n in range(day, day + 200)))

    cascade = fl.Cascade(main=rest(fl.read("days/").python(function)).write("out.csv"))
    for day in 10, 12, 14, 16:
        add(day)
    cascade.run()
    folder.take_lines("calls.log")
    add(13)
    cascade.run()
    assert set(folder.lines("calls.log")) == {"13"}
    assert states(cascade.verify()) == {"main": "same"}


def test_an_archive_keeps_a_functions_rows_when_their_file_goes(folder, trips):
    flow = trips.python(lambda row: {"id": row["id"]}).write("archive/", format="csv", old="keep")
    fl.run(main=flow)
    os.remove("trips/a.csv")
    folder.put("trips/c.csv", "id,city,fare,day\n6,Bern,1.00,2024-05-04\n")
    fl.run(main=flow)
    assert sorted(column(fl.read("archive/"), "id")) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("rows", [fl.table([{"n": 1}]), fl.python(lambda: {"n": 1})], ids=["table", "function"])
def test_an_archive_refuses_rows_that_it_could_not_keep(rows):
    with pytest.raises(fl.Error, match="follows input files"):
        fl.run(main=rows.write("archive/", format="csv", old="keep"))


def test_a_table_of_a_database(trips):
    fl.run(main=trips.select("id", "city").write("trips.sqlite", table="trips", key="id"))
    with closing(sqlite3.connect("trips.sqlite")) as database:
        assert database.execute("SELECT city FROM trips WHERE id = 5").fetchall() == [("Lima",)]
    assert fl.read("trips.sqlite", table="trips").count() == 5
    assert column(fl.read("trips.sqlite", query="SELECT max(id) AS id FROM trips"), "id") == [5]


def test_a_source_runs_every_time_unless_it_has_a_version():
    def run(**options):
        return fl.run(main=fl.python(lambda: {"n": 1}, **options).write("out.csv")).flows["main"].state

    assert [run(), run(), run(version=1), run(version=1), run(version=2)] == [*["built"] * 3, "skipped", "built"]


def test_ctrl_c_stops_a_function_that_never_returns(folder, trips):
    def stuck(row):
        if row["id"] == 5000:
            with open("stuck.log", "a") as log:
                print(os.getpid(), file=log)
            time.sleep(3600)
        return row

    folder.put("many.csv", "id\n" + "".join(f"{n}\n" for n in range(6000)))
    sent = []

    # That this thread runs at all shows that the interpreter's lock is free.
    def interrupt():
        wait_until(lambda: folder.lines("stuck.log"))
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        fl.run(main=fl.read("many.csv").python(stuck).write("out.csv"))
    assert time.monotonic() - sent[0] < 1.5
    wait_until(lambda: not is_running(int(folder.lines("stuck.log")[0])))
    assert folder.lines("out.csv") == []
    assert states(fl.run(main=trips.python(stuck).write("out.csv"))) == {"main": "built"}


def test_the_progress_bar_is_drawn_and_erased(trips, capsys):
    slow = trips.limit(1).python(lambda row: time.sleep(0.8) or row)
    slow.count(engine=fl.Engine(progress=True))
    *drawn, erased, last = capsys.readouterr().err.split("\r")
    assert " MB " in drawn[-1]
    assert (erased.strip(), last) == ("", "")


def test_a_bad_setting():
    with pytest.raises(fl.Error, match="512MiB"):
        fl.Engine(memory="plenty")
