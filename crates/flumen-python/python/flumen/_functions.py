"""Preparing a function of this process for workers."""

import base64
import decimal
import json
import os
import pickle
import sys
import types
from collections.abc import Mapping
from typing import Any

from . import _flumen
from ._errors import mistake
from ._pickling import dumps
from ._worker.failure import Failure
from ._worker.fingerprint import Fingerprint, is_plain_data
from ._worker.function import describe, find_function, with_arguments

# Settings travel in every plan, so a larger object, such as a model's weights, is left for each worker to import.
MAX_SETTING_BYTES = 16 << 20


def prepare(function: Any, arguments: Mapping[str, Any]) -> tuple[str, _flumen.Function]:
    """The function's name, and the function with its fingerprint and its pickle."""
    try:
        name = function if isinstance(function, str) else _name(function)
        if isinstance(function, str):
            function = find_function(function)
        if not callable(function):
            raise Failure(f"a `{type(function).__name__}` is no function")
        function = with_arguments(function, arguments)
        description, fingerprint = describe(function)
    except Failure as failure:
        raise mistake(failure.message, failure.hint) from failure.__cause__
    # The context decides how decimals are rounded, though no function names it.
    context = decimal.getcontext()
    description["fingerprint"] = Fingerprint([fingerprint.digest, _settings_of(context)]).digest
    # A worker imports the project's modules afresh, and must then see in them what was fingerprinted here.
    module_values = {
        (module, variable): value
        for (module, variable), value in fingerprint.module_values.items()
        if module in fingerprint.modules and not variable.startswith("__") and _is_setting(value)
    }
    try:
        pickled = base64.b64encode(dumps((function, module_values, context))).decode()
    except Exception as error:
        culprit = f"it uses `{fingerprint.uncomparable[0]}`: " if fingerprint.uncomparable else ""
        hint = "make such a value inside a function with `functools.cache`, or in a module that the workers import"
        raise mistake(f"`{name}` cannot be sent to a worker process: {culprit}{error}", hint) from error
    path = [os.path.abspath(entry) for entry in sys.path]
    return name, _flumen.Function(name, json.dumps(description), pickled, path, sys.executable)


def _settings_of(context: decimal.Context) -> list[Any]:
    """All of a context but its flags, which only record what has happened."""
    traps = sorted(signal.__name__ for signal, is_set in context.traps.items() if is_set)
    return [context.prec, context.rounding, context.Emin, context.Emax, context.capitals, context.clamp, traps]


def _is_setting(value: Any) -> bool:
    """Whether a variable of a module is data that a worker can be sent, and can compare with what it has imported."""
    if is_plain_data(value):
        return True
    if callable(value) or isinstance(value, types.ModuleType) or Fingerprint(value).uncomparable:
        return False
    try:
        pickled = dumps(value)
        # Some objects can be pickled but not restored.
        return len(pickled) <= MAX_SETTING_BYTES and type(pickle.loads(pickled)) is type(value)
    except Exception:  # noqa: BLE001
        return False


def _name(function: Any) -> str:
    inner = getattr(function, "func", function)
    return getattr(inner, "__name__", type(inner).__name__).strip("<>")
