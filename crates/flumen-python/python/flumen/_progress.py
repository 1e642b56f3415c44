"""A progress bar on standard error, for a terminal or a notebook."""

import shutil
import sys

# A run that ends sooner than this shows nothing.
DELAY_SECONDS = 0.5
BAR_WIDTH = 24


def is_watched() -> bool:
    """Whether a person is likely to see standard error."""
    return "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()


class ProgressBar:
    """Draws one line again and again."""

    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.width = 0

    def erase(self) -> None:
        if self.width:
            self._draw("")
            sys.stderr.write("\r")
            sys.stderr.flush()

    def __call__(self, seconds: float, is_waiting: bool, flows: list[tuple[str, int, int, int]]) -> None:
        if not self.is_shown or seconds < DELAY_SECONDS:
            return
        if is_waiting:
            self._draw("waiting for another run of this cascade to end")
            return
        names = ", ".join(name for name, _, _, _ in flows)
        read = sum(read for _, read, _, _ in flows)
        total = sum(total for _, _, total, _ in flows)
        rows = sum(rows for _, _, _, rows in flows)
        filled = min(BAR_WIDTH * read // max(total, 1), BAR_WIDTH)
        bar = "━" * filled + "─" * (BAR_WIDTH - filled)
        self._draw(f"{bar}  {read / 1e6:,.1f} of {total / 1e6:,.1f} MB  {rows:,} rows  {seconds:.0f} s  {names}")

    def _draw(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]
        sys.stderr.write("\r" + line.ljust(self.width))
        sys.stderr.flush()
        self.width = max(self.width, len(line))
