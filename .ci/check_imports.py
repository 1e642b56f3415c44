#!/usr/bin/env python3
"""Fails if the source files of a crate import each other in a cycle.

Usage: check_imports.py [CRATE_FOLDER ...]    (every crate by default)

A file depends on the file that defines an item which it imports or names by a path. Re-exports are
followed to the definition. A `mod x;` declaration is no dependency, and neither is a `pub use`,
unless the file's own code uses the name. Method calls are invisible, since they need types.
"""

import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Segments = tuple[str, ...]
# For each file, the files that it depends on, and the items that it takes from each.
Graph = dict[Path, dict[Path, set[str]]]

TOKEN = re.compile(
    r"""
      (?P<skip> \s+ | //[^\n]* )
    | (?P<comment> /\* )
    | (?P<literal>
          [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
        | [bc]?"(?:\\.|[^"\\])*"
        | b?'(?:\\.[^']*|[^'\\])'
        | '\w+
      )
    | (?:r\#)?\w+ | :: | \.\. | .
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENT_DELIMITER = re.compile(r"/\*|\*/")
ITEM_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}


@dataclass(eq=False)
class Module:
    """What one module declares and mentions. An inline module shares its parent's file."""

    file: Path
    # Where the files of its submodules are.
    folder: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    # The paths that `use` binds to each name. A module and a function may share one.
    bindings: dict[str, list[Segments]] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)
    # The paths in its code and in its private `use` declarations.
    mentions: set[Segments] = field(default_factory=set)

    def root(self) -> "Module":
        return self.parent.root() if self.parent else self

    def descendants(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.descendants()


@dataclass(frozen=True)
class Item:
    """A definition other than a module. The file is `None` if another crate holds it."""

    file: Path | None
    name: str


def tokenize(source: str) -> list[str]:
    """Splits Rust into words and punctuation. Comments go, and each literal becomes one `"`."""
    tokens = []
    position = 0
    while match := TOKEN.match(source, position):
        position = match.end()
        if match["comment"]:
            position = end_of_block_comment(source, position)
        elif match["literal"]:
            tokens.append('"')
        elif not match["skip"]:
            tokens.append(match[0].removeprefix("r#"))
    return tokens


def end_of_block_comment(source: str, position: int) -> int:
    depth = 1
    for delimiter in COMMENT_DELIMITER.finditer(source, position):
        depth += 1 if delimiter[0] == "/*" else -1
        if depth == 0:
            return delimiter.end()
    return len(source)


class Parser:
    """Reads the tokens of one file into modules."""

    def __init__(self, file: Path) -> None:
        self.tokens = tokenize(file.read_text(encoding="utf-8"))
        self.position = 0

    def peek(self, offset: int = 0) -> str:
        index = self.position + offset
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def module_body(self, module: Module) -> None:
        """Reads up to the module's closing brace, or to the end of the file."""
        depth = 0
        while token := self.peek():
            if token == "use" and self.peek(1) != "<":
                self.use_declaration(module)
            elif token == "mod" and self.peek(2) in (";", "{"):
                self.submodule(module)
            elif token.isidentifier():
                if depth == 0 and self.at_definition():
                    module.items.add(token)
                self.path(module)
            else:
                self.take()
                depth += {"{": 1, "}": -1}.get(token, 0)
                if depth < 0:
                    return

    def at_definition(self) -> bool:
        return self.peek(-1) in ITEM_KEYWORDS or self.peek(-2) == "macro_rules"

    def submodule(self, parent: Module) -> None:
        self.take()
        name = self.take()
        folder = parent.folder / name
        if self.take() == "{":
            parent.children[name] = Module(parent.file, folder, parent)
            self.module_body(parent.children[name])
            return
        for file in (folder.with_suffix(".rs"), folder / "mod.rs"):
            if file.exists():
                parent.children[name] = load_module(file, folder, parent)
                return
        sys.exit(f"{parent.file}: there is no file for `mod {name};`")

    def use_declaration(self, module: Module) -> None:
        # Only a visibility, as in `pub(crate) use`, can put a parenthesis before `use`.
        is_reexport = self.peek(-1) in ("pub", ")")
        self.take()
        for name, path in self.use_tree(()):
            if name == "*":
                module.globs.append(path)
                continue
            module.bindings.setdefault(name, []).append(path)
            if not is_reexport:
                module.mentions.add(path)

    def use_tree(self, prefix: Segments) -> Iterator[tuple[str, Segments]]:
        """Yields each name that the tree binds with its path. The name of a glob is `*`."""
        token = self.take()
        if token == "*":
            yield "*", prefix
        elif token == "{":
            while self.peek() not in ("}", ""):
                yield from self.use_tree(prefix)
                if self.peek() == ",":
                    self.take()
            self.take()
        elif token in ("$", "::"):
            yield from self.use_tree(prefix)
        elif self.peek() == "::":
            self.take()
            yield from self.use_tree((*prefix, token))
        else:
            path = prefix if token == "self" else (*prefix, token)
            name = path[-1]
            if self.peek() == "as":
                self.take()
                name = self.take()
            yield name, path

    def path(self, module: Module) -> None:
        """Reads `a::b::c` in code, and records it unless it is a member, a variable or being defined."""
        starts_a_path = self.peek(-1) not in (".", "::", "fn")
        segments = [self.take()]
        while self.peek() == "::" and self.peek(1).isidentifier():
            self.take()
            segments.append(self.take())
        is_variable = len(segments) == 1 and segments[0].islower() and self.peek() not in ("(", "!", "::")
        if starts_a_path and not is_variable:
            module.mentions.add(tuple(segments))


def load_module(file: Path, folder: Path, parent: Module | None) -> Module:
    module = Module(file, folder, parent)
    Parser(file).module_body(module)
    return module


# The look-ups in progress. Two globs may import each other, and `use regex::regex` names itself.
Pending = frozenset[tuple[Module, str]]


def resolve(module: Module, path: Segments, pending: Pending = frozenset()) -> list[Module | Item]:
    """Returns what a path means in a module. `Type::member` resolves to the type."""
    first, *rest = path
    found: list[Module | Item] = [module.root()] if first == "crate" else look_up(module, first, pending)
    for name in rest:
        modules = [target for target in found if isinstance(target, Module)]
        if not modules:
            break
        # A name that a module seems not to have was defined there by a macro.
        found = look_up(modules[0], name, pending) or [Item(modules[0].file, name)]
    return found


def look_up(module: Module, name: str, pending: Pending) -> list[Module | Item]:
    """Returns everything that one name means in a module."""
    if name == "self":
        return [module]
    if name == "super":
        return [module.parent] if module.parent else []
    found: list[Module | Item] = []
    if name in module.children:
        found.append(module.children[name])
    if name in module.items:
        found.append(Item(module.file, name))
    if (module, name) in pending:
        return found
    pending |= {(module, name)}
    for path in module.bindings.get(name, []):
        found += resolve(module, path, pending) or [Item(None, name)]
    if found:
        return found
    for path in module.globs:
        for target in resolve(module, path, pending):
            if isinstance(target, Module):
                found += look_up(target, name, pending)
    return found


def import_graph(root_file: Path) -> Graph:
    graph: Graph = defaultdict(lambda: defaultdict(set))
    for module in load_module(root_file, root_file.parent, None).descendants():
        for path in module.mentions:
            for target in resolve(module, path):
                if isinstance(target, Item) and target.file and target.file != module.file:
                    graph[module.file][target.file].add(target.name)
    return graph


def shortest_path(graph: Graph, start: Path, goal: Path) -> list[Path] | None:
    queue = deque([[start]])
    visited = {start}
    while queue:
        path = queue.popleft()
        if path[-1] == goal:
            return path
        for successor in sorted(graph.get(path[-1], {}).keys() - visited):
            visited.add(successor)
            queue.append([*path, successor])
    return None


def edges_of(cycle: list[Path]) -> list[tuple[Path, Path]]:
    return list(zip(cycle, cycle[1:] + cycle[:1], strict=True))


def cycles(graph: Graph) -> list[list[Path]]:
    """Returns cycles, shortest first, that between them show every edge that lies on any cycle."""
    candidates = []
    for source in sorted(graph):
        for target in sorted(graph[source]):
            if way_back := shortest_path(graph, target, source):
                candidates.append([source, *way_back[:-1]])
    chosen = []
    shown: set[tuple[Path, Path]] = set()
    for cycle in sorted(candidates, key=len):
        if not shown.issuperset(edges_of(cycle)):
            chosen.append(cycle)
            shown.update(edges_of(cycle))
    return chosen


def check_crate(crate: Path) -> int:
    """Prints the crate's cycles, and returns how many it printed."""
    src = crate / "src"
    root_files = [file for file in (src / "lib.rs", src / "main.rs") if file.exists()]
    if not root_files:
        sys.exit(f"{crate} has neither src/lib.rs nor src/main.rs")
    count = 0
    for root_file in root_files:
        graph = import_graph(root_file)
        for cycle in cycles(graph):
            count += 1
            print(f"{crate.name}: a cycle of {len(cycle)} files")
            for source, target in edges_of(cycle):
                items = ", ".join(sorted(graph[source][target]))
                print(f"    {source.relative_to(src)} -> {target.relative_to(src)}: {items}")
    return count


def main() -> None:
    repository = Path(__file__).resolve().parent.parent
    crates = [Path(argument).resolve() for argument in sys.argv[1:]]
    if not crates:
        crates = sorted(manifest.parent for manifest in repository.glob("crates/*/Cargo.toml"))
    counts = {crate.name: check_crate(crate) for crate in crates}
    if any(counts.values()):
        sys.stdout.flush()
        sys.exit("Import cycles: " + ", ".join(f"{count} in {name}" for name, count in counts.items() if count))
    print("No import cycles.")


if __name__ == "__main__":
    main()
