"""Pickles functions and classes that a worker cannot import: lambdas, and those of a script or a notebook.

Such a function travels as its code and the variables that it uses. The script itself is never run again, so it needs no
`if __name__ == "__main__"`. Both ends are the same interpreter, so bytecode can be sent as it is.
"""

import builtins
import contextlib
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
import weakref
from collections.abc import Iterator
from typing import Any

from ._worker.fingerprint import (
    ANNOTATIONS,
    CACHED_FUNCTION,
    added_attributes,
    is_importable,
    is_reserved,
    own_annotations,
    used_globals,
    used_names,
)
from ._worker.modules import is_users_module

# What `type` and the metaclasses of the standard library make by themselves.
MADE_WITH_CLASS = ("__dict__", "__weakref__", "__slots__", "_abc_impl", "__orig_bases__", "__parameters__")
METACLASS_HOOKS = ("__prepare__", "__new__", "__init__")
DATACLASS_MARKERS = {
    id(value): name for name, value in vars(dataclasses).items() if type(value).__module__ == "dataclasses"
}

_restored_classes: weakref.WeakSet[type] = weakref.WeakSet()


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
            return _class(value, self._annotations(value))
        if isinstance(value, CACHED_FUNCTION) and not is_importable(value):
            return _make_cached, (value.__wrapped__, value.cache_parameters()), added_attributes(value)
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, types.CellType):
            return _cell(value)
        if isinstance(value, (staticmethod, classmethod)):
            return type(value), (value.__func__,)
        if isinstance(value, property):
            return _make_property, (type(value), value.fget, value.fset, value.fdel), getattr(value, "__dict__", None)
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
        attributes["__annotations__"] = self._annotations(function)
        state = variables, attributes, _used_submodules(function, variables)
        return _make_function, (function.__code__, namespace, function.__closure__), state, None, None, _fill_function

    def _annotations(self, value: type | types.FunctionType) -> dict[str, Any]:
        """Few functions read annotations, so one that cannot be sent is no error, and travels as text."""
        return {name: hint if _can_send(hint) else repr(hint) for name, hint in own_annotations(value).items()}


class _AnnotationPickler(_Pickler):
    """Tries one annotation. Those of the classes in it, which may lead back to it, get trials of their own."""

    def reducer_override(self, value: Any) -> Any:
        # A `TypeVar` and its like are pickled by name, which a worker cannot look up in a script.
        is_of_typing = type(value).__module__ in ("typing", "typing_extensions") and not isinstance(value, type)
        if is_of_typing and value.__module__ == "__main__":
            raise pickle.PicklingError
        # A class that is sent loses its base `Generic`, so a worker cannot subscript it.
        if is_of_typing and isinstance(origin := typing.get_origin(value), type) and not is_importable(origin):
            raise pickle.PicklingError
        return super().reducer_override(value)

    def _annotations(self, value: type | types.FunctionType) -> dict[str, Any]:
        return {}


def _can_send(annotation: Any) -> bool:
    try:
        _AnnotationPickler(io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(annotation)
    except Exception:  # noqa: BLE001
        return False
    return True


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


def _make_property(kind: type[property], *accessors: Any) -> property:
    """The `__init__` of a subclass may take other arguments, so it is not called."""
    made = property.__new__(kind)
    property.__init__(made, *accessors)
    return made


def _make_proxy(values: dict[Any, Any]) -> Any:
    return types.MappingProxyType(values)


def _class(cls: type, annotations: dict[str, Any]) -> Any:
    """The class is made first and filled in afterwards, since its methods may use it."""
    # `typing.is_typeddict` does not know those of `typing_extensions`.
    if type(cls).__name__ == "_TypedDictMeta":
        typed_dict = sys.modules[type(cls).__module__].TypedDict
        keys = {name: vars(cls)[name] for name in ("__required_keys__", "__optional_keys__", "__total__")}
        return typed_dict, (cls.__name__, {}), keys | {"__annotations__": annotations}, None, None, _fill_class
    body: dict[str, Any] = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    members = {
        name: value
        for name, value in vars(cls).items()
        if name not in MADE_WITH_CLASS + ANNOTATIONS and not isinstance(value, types.MemberDescriptorType)
    }
    if annotations:
        members["__annotations__"] = annotations
    if "__slots__" in vars(cls):
        body["__slots__"] = vars(cls)["__slots__"]
    recipe = type(cls), cls.__name__, cls.__bases__, body
    if issubclass(cls, enum.Enum):
        body |= {name: member.value for name, member in cls.__members__.items()}
        methods = (types.FunctionType, property, classmethod, staticmethod)
        members = {
            name: value
            for name, value in members.items()
            if isinstance(value, methods) or not (is_reserved(name) or name in cls.__members__)
        }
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
    hooks = [(ancestor, "__init_subclass__") for base in bases for ancestor in base.__mro__]
    hooks += [(ancestor, hook) for ancestor in metaclass.__mro__ for hook in METACLASS_HOOKS]
    with _without_restored(hooks):
        cls = types.new_class(name, bases, {"metaclass": metaclass}, fill)
    _restored_classes.add(cls)
    return cls


@contextlib.contextmanager
def _without_restored(hooks: list[tuple[type, str]]) -> Iterator[None]:
    """Hides the hooks of the script's classes. They have run in the program, and what they did is sent."""
    hidden = {(cls, name): vars(cls)[name] for cls, name in hooks if cls in _restored_classes and name in vars(cls)}
    for cls, name in hidden:
        delattr(cls, name)
    try:
        yield
    finally:
        for (cls, name), hook in hidden.items():
            setattr(cls, name, hook)


def _fill_class(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)


def _fill_enum(cls: type[enum.Enum], state: tuple[dict[str, Any], dict[str, dict[str, Any]]]) -> None:
    members, attributes = state
    _fill_class(cls, members)
    for name, own in attributes.items():
        vars(cls[name]).update(own)
