"""Pickles functions and classes that a worker cannot import: lambdas, and those of a script or a notebook.

Such a function travels as its code and the variables that it uses. The script itself is never run again, so it needs no
`if __name__ == "__main__"`. Both ends are the same interpreter, so bytecode can be sent as it is.
"""

import builtins
import dataclasses
import enum
import functools
import importlib
import io
import marshal
import pickle
import sys
import types
import typing
from typing import Any

from ._worker.fingerprint import is_importable, used_globals, used_names
from ._worker.modules import is_users_module

CACHED_FUNCTION = type(functools.cache(len))
# What `type` and the metaclasses of the standard library make by themselves.
MADE_WITH_CLASS = ("__dict__", "__weakref__", "__slots__", "_abc_impl", "__orig_bases__", "__parameters__")
ANNOTATIONS = ("__annotations__", "__annotate_func__", "__annotations_cache__")
DATACLASS_MARKERS = {
    id(value): name for name, value in vars(dataclasses).items() if type(value).__module__ == "dataclasses"
}


def dumps(value: Any) -> bytes:
    stream = io.BytesIO()
    pickler = _Pickler(stream, pickle.HIGHEST_PROTOCOL)
    pickler.dump(value)
    # Only the classes that a function names are sent, so `__subclasses__()` would miss the others with no error.
    if pickler.lists_subclasses and pickler.base_class is not None:
        raise pickle.PicklingError(f"it calls `__subclasses__`, and a worker lacks those of `{pickler.base_class}`")
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, protocol: int) -> None:
        super().__init__(stream, protocol)
        # Functions that share their globals here share one dict in the worker too.
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.lists_subclasses = False
        # The name of a class that has been sent and has subclasses.
        self.base_class: str | None = None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType) and not is_importable(value):
            return self._function(value)
        if isinstance(value, type) and is_users_module(value.__module__) and not is_importable(value):
            if type.__subclasses__(value):
                self.base_class = value.__name__
            return _class(value)
        if isinstance(value, CACHED_FUNCTION) and not is_importable(value):
            return _make_cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, types.CellType):
            return _cell(value)
        if isinstance(value, (staticmethod, classmethod)):
            return type(value), (value.__func__,)
        if isinstance(value, property):
            return property, (value.fget, value.fset, value.fdel)
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, types.MappingProxyType):
            return _make_proxy, (dict(value),)
        if id(value) in DATACLASS_MARKERS:
            return getattr, (dataclasses, DATACLASS_MARKERS[id(value)])
        return NotImplemented

    def _function(self, function: types.FunctionType) -> Any:
        """The function is made first and filled in afterwards, since what it uses may use it in turn."""
        self.lists_subclasses |= "__subclasses__" in used_names(function)
        own = function.__globals__
        module = {name: own.get(name) for name in ("__name__", "__package__", "__file__")}
        namespace = self.namespaces.setdefault(id(own), module)
        variables = used_globals(function)
        attributes = {
            name: getattr(function, name)
            for name in ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__", "__dict__")
        }
        state = variables, attributes, _used_submodules(function, variables)
        return _make_function, (function.__code__, namespace, function.__closure__), state, None, None, _fill_function


def _used_submodules(function: types.FunctionType, variables: dict[str, Any]) -> list[types.ModuleType]:
    """Modules such as `xml.dom`, which the function reaches through `xml` but which that does not import."""
    names = set(used_names(function))
    packages = tuple(value.__name__ + "." for value in variables.values() if isinstance(value, types.ModuleType))
    modules = list(sys.modules.items())
    return [
        module
        for name, module in modules
        if module and name.startswith(packages) and names.issuperset(name.split(".")[1:])
    ]


def _make_function(code: types.CodeType, namespace: dict[str, Any], closure: Any) -> types.FunctionType:
    namespace.setdefault("__builtins__", builtins)
    return types.FunctionType(code, namespace, closure=closure)


def _fill_function(function: types.FunctionType, state: Any) -> None:
    variables, attributes, _ = state
    function.__globals__.update(variables)
    for name, value in attributes.items():
        setattr(function, name, value)


def _cell(cell: types.CellType) -> Any:
    try:
        return _make_cell, (), [cell.cell_contents], None, None, _fill_cell
    except ValueError:
        return _make_cell, ()


def _make_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, state: list[Any]) -> None:
    cell.cell_contents = state[0]


def _make_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _make_proxy(values: dict[Any, Any]) -> Any:
    return types.MappingProxyType(values)


def _class(cls: type) -> Any:
    """The class is made first and filled in afterwards, since its methods may use it."""
    if typing.is_typeddict(cls):
        return getattr, (builtins, "dict")
    body: dict[str, Any] = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    members = {
        name: value
        for name, value in vars(cls).items()
        if name not in MADE_WITH_CLASS + ANNOTATIONS and not isinstance(value, types.MemberDescriptorType)
    }
    if "__slots__" in vars(cls):
        body["__slots__"] = vars(cls)["__slots__"]
    recipe = type(cls), cls.__name__, cls.__bases__, body
    if issubclass(cls, enum.Enum):
        body |= {name: member.value for name, member in cls.__members__.items()}
        methods = (types.FunctionType, property, classmethod, staticmethod)
        members = {name: value for name, value in members.items() if isinstance(value, methods)}
        # The members are made before the class has its `__init__`, so they are sent what that has set.
        attributes = {name: vars(member) for name, member in cls.__members__.items()}
        return _make_class, recipe, (members, attributes), None, None, _fill_enum
    return _make_class, recipe, members, None, None, _fill_class


def _make_class(metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        # The namespace of an enum counts only what is set one by one.
        for key, value in body.items():
            namespace[key] = value

    # `Generic` takes its parameters from the statement `class`, and only type checkers need them.
    bases = tuple(base for base in bases if base is not typing.Generic)
    return types.new_class(name, bases, {"metaclass": metaclass}, fill)


def _fill_class(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)


def _fill_enum(cls: type[enum.Enum], state: tuple[dict[str, Any], dict[str, dict[str, Any]]]) -> None:
    members, attributes = state
    _fill_class(cls, members)
    for name, own in attributes.items():
        vars(cls[name]).update(own)
