"""What stands for a module in a fingerprint: the syntax tree of a project's module, and the version of any other."""

import ast
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name

PACKAGE_FOLDERS = ("site-packages", "dist-packages")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def is_project_file(path: str) -> bool:
    """Whether a file is the user's own, and not part of Python or of an installed package."""
    return not path.startswith(STANDARD_LIBRARY) and not any(part in PACKAGE_FOLDERS for part in path.split(os.sep))


def is_users_module(name: str) -> bool:
    """Whether a module that has been imported is a script, a notebook or one of the project's."""
    top = name.partition(".")[0]
    if top in ("__main__", "flumen"):
        return top == "__main__"
    path = getattr(sys.modules.get(name), "__file__", None)
    if path is None:
        return top not in sys.stdlib_module_names and getattr(sys.modules.get(top), "__file__", None) is None
    return is_project_file(path)


def module_digests(names: Iterable[str]) -> dict[str, str]:
    """A digest of each of these modules, and of all that the project's modules import. Nothing is imported."""
    digests: dict[str, str] = {}
    seen = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if name in seen or top in ("", "__main__", "flumen"):
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        spec = _find(name)
        if spec is None or not spec.has_location or spec.origin is None:
            continue
        if is_project_file(spec.origin):
            digests[name], imports = _read_module(spec.origin, spec.parent)
            pending += imports
        elif version := _installed_version(spec.origin):
            digests[top] = version
    return dict(sorted(digests.items()))


def imported_names(module: str, level: int, members: Iterable[str], package: str | None) -> list[str]:
    """The modules that an import statement may load. A member that is no module is not found later."""
    try:
        module = resolve_name("." * level + module, package)
    except ImportError:
        return []
    return [module, *(f"{module}.{member}" for member in members)]


def _find(name: str) -> ModuleSpec | None:
    parent, _, last = name.rpartition(".")
    if not parent:
        try:
            return find_spec(name)
        except ValueError:
            return None
    # `find_spec` would import the parent.
    package = _find(parent)
    if package is None or package.submodule_search_locations is None:
        return None
    spec = PathFinder.find_spec(last, list(package.submodule_search_locations))
    if spec is not None and spec.has_location:
        spec.name = name
    return spec


def _read_module(path: str, package: str | None) -> tuple[str, list[str]]:
    """The digest of a file, and the modules that it imports."""
    with open(path, "rb") as file:
        content = file.read()
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return hashlib.sha256(content).hexdigest(), []
    imports = list(_imports(tree, package))
    for node in ast.walk(tree):
        if isinstance(node, SCOPES) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports


def _imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from imported_names(node.module or "", node.level, (alias.name for alias in node.names), package)


def _installed_version(path: str) -> str | None:
    """The names and versions of the distributions that installed a file's top package, such as `polars-1.9.0`."""
    parts = path.split(os.sep)
    depths = [depth for depth, part in enumerate(parts) if part in PACKAGE_FOLDERS]
    if not depths:
        return None
    return _distributions(os.sep.join(parts[: depths[-1] + 1]), parts[depths[-1] + 1])


@functools.cache
def _distributions(folder: str, entry: str) -> str:
    # `importlib.metadata` would read the list of files of every distribution, which takes up to seconds.
    found = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
    owners = [name for name in found if name.partition("-")[0].lower() == entry.partition(".")[0].lower()]
    if not owners:
        pattern = re.compile(rb"^" + re.escape(os.fsencode(entry)) + rb"[/,]", re.MULTILINE)
        owners = [name for name in found if pattern.search(_record(os.path.join(folder, name, "RECORD")))]
    return ", ".join(name.rpartition(".")[0] for name in owners)


def _record(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
