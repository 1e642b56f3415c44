"""Python values as the options of steps, and as parameters."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from ._errors import mistake
from ._worker.columns import from_numpy
from ._worker.failure import Failure

TYPE_NAMES: dict[type, str] = {
    bool: "bool",
    int: "int",
    float: "float",
    Decimal: "decimal",
    datetime: "timestamp",
    date: "date",
    time: "time",
    str: "text",
}
INT_RANGE = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Secret:
    """A parameter whose value is that of an environment variable. It is used, but never shown or stored."""

    variable: str

    def __str__(self) -> str:
        return "${env:" + self.variable + "}"


@dataclass(frozen=True)
class Verbatim:
    """SQL, or a map of names to SQL, in which `$name` is a parameter."""

    value: Any


def to_option(value: Any) -> Any:
    """An option as a pipeline file would hold it. There, `$` starts a parameter and `$$` is itself."""
    if isinstance(value, Verbatim):
        if isinstance(value.value, Mapping):
            return {name: to_option(Verbatim(sql)) for name, sql in value.value.items()}
        if not isinstance(value.value, (str, int, float)):
            hint = "expressions are SQL text; the step `python` takes a function"
            raise mistake(f"a value of type `{type(value.value).__name__}` is no expression", hint)
        return value.value
    if isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value).replace("$", "$$")
    if isinstance(value, type):
        return TYPE_NAMES.get(value, value.__name__)
    if isinstance(value, Mapping):
        return {to_option(str(key)): to_option(item) for key, item in value.items()}
    if isinstance(value, (set, frozenset)):
        return to_option(sorted(value))
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [to_option(item) for item in value]
    if value is None or isinstance(value, tuple(TYPE_NAMES)):
        return value
    if hasattr(value, "__index__"):
        return int(value)
    raise mistake(f"a value of type `{type(value).__name__}` cannot be an option of a step")


def options(**given: Any) -> dict[str, Any]:
    """The options that are set. A keyword of Python is written with an underscore after it, as in `as_`."""
    return {name.removesuffix("_"): value for name, value in given.items() if value is not None}


def to_param(name: str, value: Any) -> tuple[str, str] | list[tuple[str, str]]:
    """The type and the text of a value, or of each item of a list."""
    if type(value).__module__ == "numpy":
        try:
            value = from_numpy(value, f"the parameter `{name}`")
        except Failure as failure:
            raise mistake(failure.message, failure.hint) from None
    for conversion in "tolist", "to_list":
        if hasattr(value, conversion):
            value = getattr(value, conversion)()
    if isinstance(value, (set, frozenset)):
        value = sorted(value)
    if isinstance(value, (list, tuple, range)):
        return [_single_param(name, item) for item in value]
    return _single_param(name, value)


def _single_param(name: str, value: Any) -> tuple[str, str]:
    if isinstance(value, Secret):
        return "secret", value.variable
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    kind = next((kind for cls, kind in TYPE_NAMES.items() if isinstance(value, cls)), None)
    match kind:
        case None:
            hint = "give text, a number, a boolean, a date or a time, a list of those, or a `Secret`"
            raise mistake(f"the parameter `{name}` cannot be a `{type(value).__name__}`", hint)
        case "int":
            return "int" if int(value) in INT_RANGE else "decimal", str(int(value))
        case "float":
            return kind, repr(float(value)).replace("nan", "NaN")
        case "decimal":
            return kind, format(value, "f")
        case "timestamp" | "date" | "time":
            return kind, value.isoformat()
        case "bool":
            return kind, str(value).lower()
    return kind, str.__str__(value)


def to_override(name: str, value: Any) -> str:
    """A parameter's value as `-p` takes it."""
    param = to_param(name, value)
    if isinstance(param, list):
        items = (json.dumps(text, ensure_ascii=False) if kind == "text" else text for kind, text in param)
        return f"[{', '.join(items)}]"
    return str(value) if isinstance(value, Secret) else param[1]
