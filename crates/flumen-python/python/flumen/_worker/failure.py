"""Errors as the driver is told of them."""

import os
import sys
import traceback
from typing import Any

MAX_FRAMES = 20


class Failure(Exception):
    """A fault of the function as a whole, which fails the flow. Any other exception makes a bad row."""

    def __init__(self, message: str, hint: str | None = None, *, is_mistake: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.is_mistake = is_mistake

    def to_json(self) -> dict[str, Any]:
        return {"message": self.message, "hint": self.hint, "is_mistake": self.is_mistake}


def describe_exception(error: BaseException) -> str:
    """A line such as `ValueError: no such shop`, followed by the traceback of the user's code."""
    report = traceback.TracebackException.from_exception(error, limit=-MAX_FRAMES)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(("<flumen>", "<frozen"))]
    first_line = str(error).partition("\n")[0]
    summary = f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
    details = "".join(report.format()).replace(f'File "{os.getcwd()}{os.sep}', 'File "')
    return f"{summary}\n{details.rstrip()}".encode(errors="backslashreplace").decode()


def missing_module(error: ModuleNotFoundError) -> Failure:
    return Failure(
        f"the interpreter `{sys.executable}` has no module `{error.name}`",
        "install it there, or put it beside the pipeline file; FLUMEN_PYTHON names another interpreter",
        is_mistake=True,
    )
