#!/usr/bin/env python3
"""Checks the two rules that keep DataFusion, which takes minutes to build, out of people's way.

1. `cargo run` and `cargo test` give the same features to every crate beneath DataFusion. Otherwise
   each of them builds DataFusion for itself.
2. The lower crates do not depend on DataFusion, not even for their tests.
"""

import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
WITHOUT_DATAFUSION = [
    "flumen-base",
    "flumen-graph",
    "flumen-incremental",
    "flumen-interpreter",
    "flumen-kernels",
    "flumen-schemes",
    "flumen-spec",
    "flumen-tables",
    "flumen-taps",
]
RUN_EDGES = "normal,build"
TEST_EDGES = "normal,build,dev"
TREE_LINE = re.compile(r"(?P<depth>\d+)(?P<name>\S+) v(?P<version>[^ |]+)[^|]*\|(?P<features>\S*)")


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str

    def is_datafusion(self) -> bool:
        return self.name.split("-")[0] == "datafusion"


@dataclass(frozen=True)
class Build:
    """A package with its features. Cargo may build one for the program and another for macros."""

    package: Package
    features: frozenset[str]


Graph = dict[Build, set[Build]]


def dependency_graph(edges: str, *selection: str) -> Graph:
    """Asks `cargo tree`, which builds nothing, for each build and its direct dependencies."""
    command = ["cargo", "tree", "--locked", "--edges", edges, "--prefix", "depth", "--format", "{p}|{f}", *selection]
    tree = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True, check=True).stdout
    graph: Graph = {}
    ancestors: list[Build] = []
    for line in filter(None, tree.splitlines()):
        match = TREE_LINE.match(line)
        if not match:
            sys.exit(f"`cargo tree` printed a line of an unknown form: {line}")
        features = frozenset(filter(None, match["features"].split(",")))
        build = Build(Package(match["name"], match["version"]), features)
        graph.setdefault(build, set())
        del ancestors[int(match["depth"]) :]
        if ancestors:
            graph[ancestors[-1]].add(build)
        ancestors.append(build)
    return graph


def features_beneath_datafusion(graph: Graph) -> dict[Package, set[frozenset[str]]]:
    """Returns the sets of features with which DataFusion and each crate beneath it are built."""
    pending = [build for build in graph if build.package.is_datafusion()]
    if not pending:
        sys.exit("`cargo tree` shows no DataFusion")
    features: dict[Package, set[frozenset[str]]] = defaultdict(set)
    while pending:
        build = pending.pop()
        if build.features not in features[build.package]:
            features[build.package].add(build.features)
            pending += graph[build]
    return features


def added_features(in_run: set[frozenset[str]], in_test: set[frozenset[str]]) -> set[str]:
    """Pairs each build that only one command has with the other's nearest, and returns what tests add."""
    added: set[str] = set()
    for tested in in_test - in_run:
        added |= min((tested - run for run in in_run if run <= tested), key=len, default=tested)
    for run in in_run - in_test:
        added |= min((tested - run for tested in in_test if run <= tested), key=len, default=frozenset())
    return added


def feature_problems() -> list[str]:
    in_run = features_beneath_datafusion(dependency_graph(RUN_EDGES, "--workspace"))
    in_test = features_beneath_datafusion(dependency_graph(TEST_EDGES, "--workspace"))
    problems = []
    # A package that only the tests have was brought in by a feature of one that both have.
    for package in sorted(in_run.keys() & in_test.keys()):
        if extra := added_features(in_run[package], in_test[package]):
            names = ", ".join(f'"{feature}"' for feature in sorted(extra))
            problems.append(
                f"`cargo test` gives {package.name} more features than `cargo run`. Add to the list in "
                f"crates/flumen/Cargo.toml:\n"
                f'    {package.name} = {{ version = "{package.version}", features = [{names}] }}'
            )
    return problems


def layering_problems() -> list[str]:
    problems = []
    for crate in WITHOUT_DATAFUSION:
        if not (REPOSITORY / "crates" / crate / "Cargo.toml").exists():
            continue
        graph = dependency_graph(TEST_EDGES, "--package", crate, "--all-features")
        if found := sorted(build.package.name for build in graph if build.package.is_datafusion()):
            problems.append(
                f"{crate} must not depend on DataFusion. To see how it does:\n"
                f"    cargo tree --package {crate} --all-features --invert {found[0]}"
            )
    return problems


def main() -> None:
    if problems := feature_problems() + layering_problems():
        sys.exit("\n".join(problems))
    print("DataFusion is built once, and the lower crates do not depend on it.")


if __name__ == "__main__":
    main()
