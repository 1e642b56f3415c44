"""How pipes and cascades are run."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from . import _flumen
from ._progress import ProgressBar, is_watched
from ._values import options


class Engine:
    """The settings with which pipes run. All but `timezone` and `progress` are those of the command line.

    `memory` is a number of bytes, or text such as `"4GiB"`. `cluster` is `"local:N"` or a scheduler's `"HOST:PORT"`.
    `timezone` is the zone whose days instants fall on, UTC by default; a pipeline file has its own. `progress` shows or
    hides the progress bar, which by default a terminal and a notebook get.
    """

    def __init__(
        self,
        *,
        parallelism: int | None = None,
        memory: int | str | None = None,
        cluster: str | None = None,
        scratch: str | os.PathLike[str] | None = None,
        certificates: str | os.PathLike[str] | None = None,
        timezone: str | None = None,
        progress: bool | None = None,
    ) -> None:
        declare_program()
        flags = options(
            parallelism=parallelism, memory=memory, cluster=cluster, scratch=scratch, certificates=certificates
        )
        self._start = functools.partial(
            _flumen.Engine, [f"--{name}={value}" for name, value in flags.items()], timezone
        )
        self._environment = dict(os.environ)
        self._native = self._start()
        self._progress = progress

    def _current(self) -> _flumen.Engine:
        """The native engine. Its taps and its local workers keep the environment that they started with."""
        environment = dict(os.environ)
        if environment != self._environment:
            self._native, self._environment = self._start(), environment
        return self._native


_default: Engine | None = None


def set_engine(engine: Engine | None) -> None:
    """Makes this the engine of whatever is given none. `None` restores the default settings."""
    global _default
    _default = engine


@contextmanager
def running(engine: Engine | None) -> Iterator[tuple[_flumen.Engine, ProgressBar]]:
    """The native engine and the progress bar for one action."""
    engine = engine or _default or Engine()
    bar = ProgressBar(is_watched() if engine._progress is None else engine._progress)
    try:
        yield engine._current(), bar
    finally:
        bar.erase()


@functools.cache
def declare_program() -> None:
    """Tells the native module how to start copies of the program, which a local cluster's workers are."""
    # The folder of this package takes the place of the current one, in which a file could hide it.
    parent = os.path.dirname(os.path.dirname(__file__))
    start = f"import sys; sys.path = [*filter(None, sys.path), {parent!r}]; from flumen.__main__ import main; main()"
    _flumen.set_program(sys.executable, ["-c", start], _flumen.__file__)
