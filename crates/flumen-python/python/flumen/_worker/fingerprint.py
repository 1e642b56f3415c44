"""The fingerprint of a function: a hash of its code and of all that the code can reach.

Two functions with one fingerprint share their saved results, so whatever can change a result must reach the hash or be
reported as uncomparable. A pickle is never hashed, since equal values may pickle differently.
"""

import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import re
import sys
import types
import typing
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from .modules import imported_names, is_users_module, module_digests

SCALARS = {type(None), bool, int, float, complex, str, bytes, Decimal, date, datetime, time, timedelta}
# A value of these types or modules is fully described by its `repr`.
SPELLED_TYPES = (PurePath, range, slice, timezone, bytearray, types.EllipsisType)
SPELLED_MODULES = ("fractions", "typing", "typing_extensions", "uuid", "zoneinfo")
# Loggers, locks and the machinery of classes hold nothing that decides a result.
INERT_MODULES = ("logging", "_thread", "_abc", "dataclasses")
INERT_TYPES = ("getset_descriptor", "member_descriptor", "_tuplegetter", "NotImplementedType")
# The forms in which versions of Python keep the annotations of a class.
ANNOTATIONS = ("__annotations__", "__annotate_func__", "__annotations_cache__")
# A class's docstring, its place in the script, and caches that fill as it is used.
INERT_MEMBERS = ("__doc__", "__firstlineno__", "__slotnames__", "_value2member_map_")
NAMESPACES = ("SimpleNamespace", "Namespace")
CACHED_FUNCTION = type(functools.cache(len))
WRAPPED_ATTRIBUTES: list[tuple[type, tuple[str, ...]]] = [
    (functools.cached_property, ("func",)),
    (types.MethodType, ("__self__", "__func__")),
    (staticmethod, ("__func__",)),
    (classmethod, ("__func__",)),
    (property, ("fget", "fset")),
    (dataclasses.Field, ("name", "type", "default", "default_factory", "init", "repr", "compare", "metadata")),
    (re.Pattern, ("pattern", "flags")),
    (CACHED_FUNCTION, ("__wrapped__",)),
]


def is_importable(value: Any) -> bool:
    """Whether another process can get a function or a class by its module and name."""
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    if module is None or module.__name__ == "__main__" or module.__spec__ is None:
        return False
    found: Any = module
    for name in getattr(value, "__qualname__", getattr(value, "__name__", "")).split("."):
        found = getattr(found, name, None)
    return found is value


def instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code, and that of the functions, classes and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def used_globals(function: types.FunctionType) -> dict[str, Any]:
    steps = (step for code in nested_code(function.__code__) for step in instructions(code))
    names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def used_names(function: types.FunctionType) -> list[str]:
    """The names of the globals and attributes that a function mentions."""
    return sorted({name for code in nested_code(function.__code__) for name in code.co_names})


def own_annotations(value: type | types.FunctionType) -> dict[str, Any]:
    try:
        return inspect.get_annotations(value)
    except NameError:
        # From Python 3.14, annotations are evaluated here, and may name what only a type checker imports.
        return {}


def added_attributes(cached: Any) -> dict[str, Any]:
    """The attributes of a cached function, apart from those that `functools` gives it."""
    copied = getattr(cached.__wrapped__, "__dict__", {})
    return {
        name: value
        for name, value in vars(cached).items()
        if not is_reserved(name) and name != "cache_parameters" and not (name in copied and copied[name] is value)
    }


def is_plain_data(value: Any) -> bool:
    if type(value) is dict:
        return all(map(is_plain_data, value.items()))
    if type(value) in (list, tuple, set, frozenset):
        return all(map(is_plain_data, value))
    return type(value) in SCALARS or isinstance(value, PurePath)


class Fingerprint:
    """Walks from a function to all that it uses."""

    def __init__(self, function: Any) -> None:
        self.uncomparable: list[str] = []
        """The names of the values that cannot be hashed."""
        self.module_values: dict[tuple[str, str], Any] = {}
        """The values that are read from the project's modules, by module and name."""
        self._module_names: set[str] = set()
        # Each value is kept beside its digest, so that no other gets its id.
        self._digests: dict[int, tuple[Any, str]] = {}
        root = self._digest(function, "its own state")
        self.modules = module_digests(self._module_names)
        self.digest = _hash([root, repr(self.modules), repr(sys.version_info[:2])])

    def _digest(self, value: Any, name: str) -> str:
        """`name` is the variable through which the value was reached."""
        if type(value) in SCALARS:
            return repr(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = value, f"cycle {len(self._digests)}"
            self._digests[id(value)] = value, _hash([type(value).__name__, *self._parts(value, name)])
        return self._digests[id(value)][1]

    def _each(self, values: Iterable[Any], name: str) -> list[str]:
        return [self._digest(value, name) for value in values]

    def _named(self, values: Iterable[tuple[str, Any]]) -> list[str]:
        return [f"{name}={self._digest(value, name)}" for name, value in values]

    def _parts(self, value: Any, name: str) -> list[str]:
        kind = type(value)
        if isinstance(value, types.ModuleType):
            self._module_names.add(value.__name__)
            return [value.__name__]
        if isinstance(value, types.CodeType):
            return self._code(value, name)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if typing.get_origin(value) not in (None, value):
            return self._each([typing.get_origin(value), typing.get_args(value)], name)
        if isinstance(value, SPELLED_TYPES) or kind.__module__ in SPELLED_MODULES and not isinstance(value, type):
            return [repr(value)]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, enum.Enum):
            own = [item for item in vars(value).items() if not is_reserved(item[0])]
            return self._each([kind, value.name, value.value], name) + self._named(own)
        if isinstance(value, functools.partial):
            return self._each([value.func, value.args], name) + self._named(value.keywords.items())
        if isinstance(value, CACHED_FUNCTION) and not is_importable(value):
            return [self._digest(value.__wrapped__, name), *self._named(added_attributes(value).items())]
        if isinstance(value, property) and is_users_module(kind.__module__):
            own = [item for item in _attributes(value) if not is_reserved(item[0])]
            return self._each([kind, value.fget, value.fset], name) + self._named(own)
        for wrapper, attributes in WRAPPED_ATTRIBUTES:
            if isinstance(value, wrapper):
                return self._each((getattr(value, attribute) for attribute in attributes), name)
        if kind.__module__ in INERT_MODULES or kind.__name__ in INERT_TYPES or kind is object:
            return []
        if callable(value) and is_importable(value):
            return self._reference(value)
        if isinstance(value, types.BuiltinMethodType):
            return self._each([value.__self__, value.__name__], name)
        if isinstance(value, (types.MethodDescriptorType, types.WrapperDescriptorType)):
            return [value.__qualname__]
        content = self._content(value, name)
        if content is None:
            self.uncomparable.append(name)
            return []
        return [self._digest(kind, name), *content, *self._each(_attributes(value), name)]

    def _content(self, value: Any, name: str) -> list[str] | None:
        """What an object holds apart from its attributes, or `None` if that cannot be seen."""
        kind = type(value)
        if isinstance(value, (dict, types.MappingProxyType)):
            factory = getattr(value, "default_factory", None)
            return self._each([list(value.keys()), list(value.values()), factory], name)
        if isinstance(value, (list, tuple, deque)):
            return [repr(list(value))] if SCALARS.issuperset(map(type, value)) else self._each(value, name)
        if isinstance(value, (set, frozenset)):
            return sorted(self._each(value, name))
        if kind.__module__ == "numpy" and hasattr(value, "tobytes") and not value.dtype.hasobject:
            return [repr((value.dtype, value.shape)), hashlib.sha256(value.tobytes()).hexdigest()]
        # A class with a `__new__` of its own may be written in C, and keep its state out of sight.
        has_own_new = any("__new__" in vars(cls) for cls in kind.__mro__[:-1])
        if kind.__name__ in NAMESPACES or is_users_module(kind.__module__) and not has_own_new:
            return []
        return None

    def _reference(self, value: Any) -> list[str]:
        self._module_names.add(value.__module__)
        return [value.__module__, getattr(value, "__qualname__", value.__name__)]

    def _code(self, code: types.CodeType, name: str) -> list[str]:
        """Leaves out line numbers and the docstring, which no instruction uses."""
        shape = (code.co_argcount, code.co_kwonlyargcount, code.co_varnames, getattr(code, "co_exceptiontable", b""))
        kind = [flag for bit, flag in dis.COMPILER_FLAG_NAMES.items() if code.co_flags & bit and "DOC" not in flag]
        steps = [f"{step.opname} {self._digest(_operand(step, code), name)}" for step in instructions(code)]
        return [repr((shape, kind)), *steps]

    def _function(self, function: types.FunctionType) -> list[str]:
        module = function.__globals__.get("__name__", "__main__")
        is_users = is_users_module(module)
        parts = []
        if is_importable(function):
            parts = self._reference(function)
            if not is_users and not is_users_module(function.__module__):
                return parts
        parts += self._each([function.__code__, function.__defaults__, function.__kwdefaults__], function.__name__)
        captured = dict(_closure(function))
        parts += self._named(vars(function).items())
        if not is_users:
            self._module_names.add(module)
            return parts + self._named(captured.items())

        from_module = used_globals(function)
        self.module_values |= {(module, name): value for name, value in from_module.items()}
        self._add_imports(function)
        if not is_importable(function):
            parts.append(self._digest(own_annotations(function), function.__name__))
        values = [*captured.items(), *from_module.items()]
        return parts + self._named(values) + self._members([value for _, value in values], used_names(function))

    def _members(self, values: list[Any], names: list[str]) -> list[str]:
        """The attributes with these names of those values that are the project's modules, as in `rules.RATE`."""
        parts = []
        visited = set()
        while values:
            module = values.pop()
            if isinstance(module, types.ModuleType) and module not in visited and is_users_module(module.__name__):
                visited.add(module)
                members = {name: vars(module)[name] for name in names if name in vars(module)}
                self.module_values |= {(module.__name__, name): value for name, value in members.items()}
                parts += self._named(members.items())
                values += members.values()
        return parts

    def _add_imports(self, function: types.FunctionType) -> None:
        package = function.__globals__.get("__package__")
        for code in nested_code(function.__code__):
            steps = instructions(code)
            # An import takes its level and its members from the two instructions before it.
            for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname == "IMPORT_NAME":
                    self._module_names.update(imported_names(step.argval, level.argval, members.argval or (), package))

    def _class(self, cls: type) -> list[str]:
        parts = [cls.__qualname__]
        if is_importable(cls) or not is_users_module(cls.__module__):
            parts = self._reference(cls)
        if not is_users_module(cls.__module__):
            return parts
        members = [
            (name, member)
            for name, member in vars(cls).items()
            if not is_reserved(name) or isinstance(member, types.FunctionType)
        ]
        parts += self._each(cls.__bases__, cls.__name__) + self._named(members)
        if is_importable(cls):
            return parts
        # No syntax tree stands for a script's class, so its reserved members count too. They hold such things as
        # `__new__`, an enum's `_missing_`, and the fields that a library has gathered from the body of the class.
        left_out = INERT_MEMBERS + ANNOTATIONS
        reserved = {name: member for name, member in vars(cls).items() if is_reserved(name) and name not in left_out}
        parts += self._each([type(cls), own_annotations(cls)], cls.__name__)
        known = len(self.uncomparable)
        digest = self._digest(reserved, cls.__name__)
        # A library's state may hold addresses, which would make the function run again in spite of its `version`.
        return [*parts, digest] if len(self.uncomparable) == known else parts


def is_reserved(name: str) -> bool:
    """Whether an attribute has an underscore at both ends, as those have that Python and libraries make."""
    return name.startswith("_") and name.endswith("_")


def _operand(step: dis.Instruction, code: types.CodeType) -> Any:
    # For some instructions that take a constant, such as the names of keyword arguments, `dis` does not look it up.
    if step.opcode in dis.hasconst and step.arg is not None:
        return code.co_consts[step.arg]
    return step.argval, step.argrepr


def _closure(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:
            continue


def _attributes(value: Any) -> list[tuple[str, Any]]:
    members = (item for cls in type(value).__mro__ if "__slots__" in vars(cls) for item in vars(cls).items())
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    return [*getattr(value, "__dict__", {}).items(), *((name, getattr(value, name, None)) for name in slots)]


def _hash(parts: list[str]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
