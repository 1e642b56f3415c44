"""The one exception, and the place in the user's code that it points at."""

import linecache
import os
import re
import sys
from types import FrameType
from typing import Any

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
TRACEBACK_START = "\nTraceback ("
# The line after a traceback's last frame, such as `json.decoder.JSONDecodeError: Expecting value`.
EXCEPTION_LINE = re.compile(r"^  .*\n([\w.<>]+)(?:: (.*))?$", re.MULTILINE)


class Error(Exception):
    """What went wrong, where, and what to try.

    `kind` is `mistake`, `data`, `io`, `memory`, `operation` or `internal`. `file` and `line` say where the step was
    written. If a function raised an exception or the system refused, `__cause__` is that. If a cascade failed, `report`
    is its `Report`.
    """

    def __init__(
        self,
        message: str,
        kind: str = "mistake",
        hint: str | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(message, kind, hint, file, line)
        self.message = message
        self.kind = kind
        self.hint = hint
        self.file = file
        self.line = line
        self.report: Any = None

    def __str__(self) -> str:
        lines = [self.message]
        if self.file is not None and self.line is not None:
            summary, separator, details = self.message.partition(TRACEBACK_START)
            lines = [f"{self.file}:{self.line}: {summary}"]
            if source := linecache.getline(self.file, self.line).strip():
                lines.append(f"    {source}")
            if details:
                lines.append(separator.lstrip() + details)
        if self.hint is not None:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


Error.__module__ = "flumen"


def caller() -> tuple[str, int]:
    """The file and line from which this package was called."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    return frame.f_code.co_filename.removeprefix(os.getcwd() + os.sep), frame.f_lineno


def mistake(message: str, hint: str | None = None) -> Error:
    return Error(message, "mistake", hint, *caller())


def from_native(kind: str, message: str, hint: str | None, place: tuple[str, int] | None, errno: int | None) -> Error:
    """The native module calls this for each of its errors."""
    error = Error(message, kind, hint, *(place or (None, None)))
    if errno is not None:
        error.__cause__ = OSError(errno, os.strerror(errno))
    elif TRACEBACK_START in message:
        error.__cause__ = _raised_in_worker(message.partition(TRACEBACK_START)[2])
    return error


def _raised_in_worker(traceback: str) -> BaseException | None:
    """An exception of the class and with the message that a traceback ends in. The original is in another process."""
    found = EXCEPTION_LINE.findall(traceback)
    if not found:
        return None
    path, text = found[-1]
    module, _, name = path.rpartition(".")
    for holder in [module] if module else ["builtins", "__main__"]:
        cls = getattr(sys.modules.get(holder), name, None)
        # Only the arguments of `BaseException` are known, so the class's own `__init__` is not called.
        if isinstance(cls, type) and issubclass(cls, BaseException) and not name.endswith("ExceptionGroup"):
            return cls.__new__(cls, text)
    return Exception(f"{path}: {text}")
