"""A project folder, and the programs that tests run in it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flumen as fl

CLUSTER = os.environ.get("FLUMEN_TEST_CLUSTER")
PLAIN_PROGRAM = os.environ.get("FLUMEN_TEST_PROGRAM")
PROGRAM = [PLAIN_PROGRAM] if PLAIN_PROGRAM else [sys.executable, "-m", "flumen"]
# Far longer than anything here takes, even in a debug build on a busy machine.
TIMEOUT_SECONDS = 300


def column(pipe: fl.Pipe, name: str) -> list[Any]:
    return [row[name] for row in pipe.rows()]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process_id: int) -> bool:
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@dataclass
class Folder:
    root: Path

    def put(self, name: str, text: str) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))

    def lines(self, name: str) -> list[str]:
        path = self.root / name
        return path.read_text().splitlines() if path.exists() else []

    def take_lines(self, name: str) -> list[str]:
        """The lines of a log, which is then removed."""
        lines = self.lines(name)
        (self.root / name).unlink(missing_ok=True)
        return lines

    def flow(self, *steps: str) -> None:
        self.put("flumen.yaml", "flows:\n  main:\n" + "".join(f"    - {step}\n" for step in steps))

    def environment(self) -> dict[str, str]:
        """The plain program finds this interpreter on `PATH`."""
        return {**os.environ, "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}

    def command(self, *arguments: str) -> list[str]:
        return [*PROGRAM, *arguments, *(["--cluster", CLUSTER] if CLUSTER and arguments[0] == "run" else [])]

    def execute(self, command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        environment = self.environment() | variables
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )

    def run(self, *arguments: str, **variables: str) -> dict[str, Any]:
        """Runs the pipeline file, and returns the report on its first flow."""
        done = self.execute(self.command("run", "--json", *arguments), **variables)
        assert done.returncode == 0, done.stderr
        report: dict[str, Any] = json.loads(done.stdout)["flows"][0]
        return report

    def fail(self, **variables: str) -> str:
        """Runs a pipeline file that must fail, and returns the message."""
        done = self.execute(self.command("run"), **variables)
        assert done.returncode in (1, 2), done.stderr
        return done.stderr

    def script(self, text: str) -> list[str]:
        """Runs a Python program that has imported `fl`, and returns the lines that it printed."""
        prelude = f"import flumen as fl; fl.set_engine(fl.Engine(cluster={CLUSTER!r}))\n"
        self.put("script.py", prelude + textwrap.dedent(text))
        done = self.execute([sys.executable, "-B", "script.py"])
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()
