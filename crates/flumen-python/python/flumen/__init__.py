"""Make for data: describe flows of rows once, and Flumen redoes only what has changed.

    import flumen as fl

    days = fl.read("data/*.csv").derive(difference="high - low")
    spread = days.group(by="city", widest="max(difference)")
    spread.to_polars()
    fl.run(spread=spread.write("out/spread.csv"))

Each step of a pipeline file is a method of `Pipe`. Nothing is read until an action or a `Cascade` runs the pipe.
"""

from ._cascade import Cascade, load, run
from ._display import Plan, Preview
from ._engine import Engine, set_engine
from ._errors import Error
from ._flumen import VERSION as __version__
from ._pipe import Pipe, merge, python, read, sql, table
from ._reports import FlowReport, FlowStatus, FlowVerdict, Report, Status, Summary, Verification
from ._values import Secret

__all__ = [
    "Cascade",
    "Engine",
    "Error",
    "FlowReport",
    "FlowStatus",
    "FlowVerdict",
    "Pipe",
    "Plan",
    "Preview",
    "Report",
    "Secret",
    "Status",
    "Summary",
    "Verification",
    "__version__",
    "load",
    "merge",
    "python",
    "read",
    "run",
    "set_engine",
    "sql",
    "table",
]
