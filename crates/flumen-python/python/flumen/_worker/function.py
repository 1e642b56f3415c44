"""Finding a function, and telling what it takes."""

import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from .failure import Failure, describe_exception, missing_module
from .fingerprint import Fingerprint

Function = Callable[..., Any]

FRAME_KINDS = {
    ("polars", "DataFrame"): "polars",
    ("pandas", "DataFrame"): "pandas",
    ("pyarrow", "Table"): "pyarrow",
}
USUAL_ALIASES = {"pl": "polars", "pd": "pandas", "pa": "pyarrow"}


def find_function(name: str) -> Function:
    """Imports the function that is named as `module:function`."""
    module_name, _, path = name.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), *path.split(".")]):
        hint = "write `steps:clean` for `clean` in steps.py, or `lib.steps:clean` for that in lib/steps.py"
        raise Failure(f"`{name}` does not name a function", hint, is_mistake=True)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise missing_module(error) from error
    except (Exception, SystemExit) as error:
        message = f"`{module_name}` cannot be imported: {describe_exception(error)}"
        raise Failure(message, is_mistake=True) from error
    found: object = module
    for member in path.split("."):
        found = getattr(found, member, None)
    if not callable(found):
        place = getattr(module, "__file__", None) or module_name
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module_name]
        hint = "it has " + ", ".join(f"`{key}`" for key in own[:20])
        raise Failure(f"`{place}` has no function `{path}`", hint if own else None, is_mistake=True)
    return found


def with_arguments(function: Function, arguments: Mapping[str, Any]) -> Function:
    return functools.partial(function, **arguments) if arguments else function


def describe(function: Function) -> tuple[dict[str, Any], Fingerprint]:
    """What the driver must know of a function, and the fingerprint from which most of that comes."""
    kind = _kind(function)
    try:
        fingerprint = Fingerprint(function)
    except RecursionError:
        raise Failure("the function holds values that are nested too deeply", is_mistake=True) from None
    description = {
        "kind": kind,
        "fingerprint": fingerprint.digest,
        "uncomparable": next(iter(fingerprint.uncomparable), None),
        "modules": fingerprint.modules,
    }
    return description, fingerprint


def _kind(function: Function) -> str:
    """`row`, `source`, or the library whose frames the function takes."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise Failure("the function is `async`", "call it from a plain one, with `asyncio.run`", is_mistake=True)
    try:
        signature = inspect.signature(function)
        first = next(iter(signature.parameters.values()), None)
        if first is None or first.default is not first.empty or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
            signature.bind()
            return "source"
        signature.bind(None)
    except (TypeError, ValueError) as error:
        raise Failure(
            f"the function cannot be called with these arguments: {error.__cause__ or error}",
            "its first parameter gets the rows, and `with` gives the others by name",
            is_mistake=True,
        ) from None
    return _kind_of_annotation(_resolve(first.annotation, function))


def _resolve(annotation: Any, function: Any) -> Any:
    """Evaluates an annotation that is text. It stays text if its names were imported only for a type checker."""
    if not isinstance(annotation, str):
        return annotation
    inner = inspect.unwrap(getattr(function, "func", function))
    namespace = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
    try:
        return eval(annotation, namespace)
    except Exception:
        return annotation


def _kind_of_annotation(annotation: Any) -> str:
    if isinstance(annotation, str):
        library, _, name = annotation.partition("[")[0].rpartition(".")
        frame = (USUAL_ALIASES.get(library, library), name)
        is_row = name in ("dict", "Dict", "Mapping", "Any")
    else:
        cls = typing.get_origin(annotation) or annotation
        name = getattr(cls, "__name__", str(cls))
        frame = (getattr(cls, "__module__", "").partition(".")[0], name)
        is_row = cls in (inspect.Parameter.empty, Any, object) or isinstance(cls, type) and issubclass(cls, Mapping)
    if is_row:
        return "row"
    if frame not in FRAME_KINDS:
        hint = "annotate it as `dict`, `polars.DataFrame`, `pandas.DataFrame` or `pyarrow.Table`"
        raise Failure(f"the function's first parameter cannot be a `{name}`", hint, is_mistake=True)
    return FRAME_KINDS[frame]
