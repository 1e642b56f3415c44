"""What changes a function's fingerprint, and what does not."""

import decimal
import re
import threading

import flumen as fl
import polars as pl
import pytest
from flumen._worker.fingerprint import Fingerprint
from support import column

NOTEBOOK = '''
import functools, logging, re
from dataclasses import dataclass

LIMITS = {"a": [1, 2], "b": {"x", "y"}}
WORD = re.compile("[a-z]+")
log = logging.getLogger("cells")
unused = 1

@dataclass
class Rate:
    share: float = 0.5
    def of(self, n):
        return n * self.share

rate = Rate(0.25)

@functools.cache
def helper(n, scale=3):
    return round(n * scale, ndigits=1)

def function(row):
    """Says what it does."""
    log.debug("called")
    return {"n": helper(rate.of(row["n"])), "limits": [LIMITS[key] for key in WORD.findall(row["text"])]}
'''


def fingerprint(source):
    cells = {"__name__": "__main__"}
    exec(source, cells)  # noqa: S102
    found = Fingerprint(cells["function"])
    assert found.uncomparable == []
    return found.digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[1, 2]", "[1, 2.0]"),
        ('"y"', '"z"'),
        ("[a-z]+", "[a-y]+"),
        ("Rate(0.25)", "Rate(0.75)"),
        ("n * self.share", "n + self.share"),
        ("scale=3", "scale=4"),
        ("ndigits=1", "digits=1"),
        ('"limits"', '"bounds"'),
    ],
)
def test_an_edit_that_counts(old, new):
    assert old in NOTEBOOK
    assert fingerprint(NOTEBOOK.replace(old, new)) != fingerprint(NOTEBOOK)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("unused = 1", "unused = 2\n\n# A comment."),
        ('    """Says what it does."""\n', ""),
        ('{"x", "y"}', '{"y", "x"}'),
    ],
)
def test_an_edit_that_does_not_count(old, new):
    assert old in NOTEBOOK
    assert fingerprint(NOTEBOOK.replace(old, new)) == fingerprint(NOTEBOOK)


@pytest.mark.parametrize(
    "source",
    [
        "class Used:\n  def __new__(cls): return NUMBER",
        "class Used(enum.Flag):\n  A = 1\n  @classmethod\n  def _missing_(cls, value): return cls(NUMBER)",
        "class Meta(type):\n  def __call__(cls): return NUMBER\nclass Used(metaclass=Meta): pass",
        "class scaled(property):\n  def __get__(self, *_): return NUMBER\nclass Used:\n  n = scaled()",
        "class scaled(property): pass\nclass Used:\n  n = scaled()\n  n.factor = NUMBER",
        "class Used:\n  __version__ = NUMBER",
        "class Used(typing.TypedDict):\n  field_NUMBER: int | None",
        "class Used(typing.NamedTuple):\n  n: typing.Literal[NUMBER]",
        "@dataclasses.dataclass\nclass Used:\n  n: int = dataclasses.field(metadata={'scale': NUMBER})",
        "class Item:\n  scale = NUMBER\nUsed = list[Item]",
        "def Used(n: typing.Annotated[int, NUMBER]): pass",
        "@functools.cache\ndef Used(): pass\nUsed.scale = NUMBER",
    ],
)
def test_every_part_of_a_scripts_class_counts(source):
    script = f"import dataclasses, enum, functools, typing\n{source}\nfunction = lambda row: Used"
    first, again, edited = (fingerprint(script.replace("NUMBER", number)) for number in "112")
    assert first == again != edited


def test_a_librarys_state_in_a_class_is_left_to_the_version():
    def made():
        class Model:
            __schema__ = iter(())

        Model.__address__ = id(Model)
        return Model

    first, second = map(Fingerprint, [made(), made()])
    assert first.uncomparable == ["Model"]
    assert first.digest == second.digest


def test_captured_values_tell_closures_apart(trips):
    def scaled(factor):
        return trips.limit(1).python(lambda row: {"n": row["id"] * factor})

    assert column(fl.merge(scaled(2), scaled(3)), "n") == [2, 3]
    states = [fl.run(main=scaled(factor).write("out.csv")).flows["main"].state for factor in (2, 2, 3)]
    assert states == ["built", "skipped", "built"]


def test_a_value_that_cannot_be_compared_needs_a_version(folder, trips):
    def flow(*ids, **options):
        def adding(table):
            return trips.python(lambda row: {"n": table["n"][0]}, **options).group(n="sum(n)")

        return fl.merge(*(adding(pl.DataFrame({"n": [n]})) for n in ids)).write("out.csv")

    fl.run(main=flow(1))
    report = fl.run(main=flow(2)).flows["main"]
    assert re.search("always runs.*`table`.*`version`", report.reasons[0])
    assert folder.lines("out.csv") == ["n", "10"]
    assert [fl.run(main=flow(1, 2, version=1)).flows["main"].state for _ in range(2)] == ["built", "skipped"]
    # One version does not make two functions the same, now or in saved work.
    folder.put("trips/c.csv", "id,city,fare,day\n6,Bern,1.00,2024-05-04\n")
    fl.run(main=flow(1, 2, version=1))
    assert folder.lines("out.csv") == ["n", "6", "12"]


def test_a_lock_is_no_value():
    lock = threading.Lock()
    assert Fingerprint(lambda row: lock).uncomparable == []


def test_a_setting_that_the_program_changes_reaches_the_workers(folder, trips):
    folder.put("pricing.py", "RATE = 1\n\ndef priced(row):\n    return {'n': row['id'] * RATE}\n")
    lines = folder.script("""
        import pricing
        for pricing.RATE in 10, 10, 20:
            flow = fl.read("trips/a.csv").python(pricing.priced).group(n="sum(n)").write("out.csv")
            print(fl.run(main=flow).flows["main"].state, open("out.csv").read().split()[1])
    """)
    assert lines == ["built 60", "skipped 60", "built 120"]


def test_an_object_that_the_program_changes_reaches_the_workers(folder, trips):
    source = """
        from types import SimpleNamespace
        CONFIG = SimpleNamespace(rate=1)

        def priced(row):
            return {"n": row["id"] * CONFIG.rate}
    """
    folder.put("pricing.py", source)
    lines = folder.script("""
        import pricing
        for pricing.CONFIG.rate in 1, 10:
            print(sum(row["n"] for row in fl.read("trips/a.csv").python(pricing.priced).rows()))
    """)
    assert lines == ["6", "60"]


def test_the_context_for_decimals_reaches_the_workers(folder, trips):
    def rounded(rounding):
        with decimal.localcontext(decimal.Context(rounding=rounding)):
            return trips.limit(1).python(lambda row: {"fare": row["fare"].to_integral_value()})

    to_even, up = rounded(decimal.ROUND_HALF_EVEN), rounded(decimal.ROUND_HALF_UP)
    assert column(fl.merge(to_even, up), "fare") == [4, 5]
    for pipe, fare in (to_even, "4"), (up, "5"):
        fl.run(main=pipe.write("out.csv"))
        assert folder.lines("out.csv") == ["fare", fare]


def test_a_module_that_is_edited_after_the_step_is_made_is_refused(folder, trips):
    folder.put("pricing.py", "def priced(row):\n    return {'n': 1}\n")
    lines = folder.script("""
        pipe = fl.read("trips/a.csv").python("pricing:priced")
        open("pricing.py", "w").write("def priced(row):\\n    return {'n': 2}\\n")
        try:
            pipe.count()
        except fl.Error as error:
            print(error.message)
    """)
    assert "the module `pricing`" in lines[0]
