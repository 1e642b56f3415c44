"""The `flumen` program."""

import signal
import sys

from . import _flumen
from ._engine import declare_program


def main() -> None:
    # Python's own handler would act only once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    declare_program()
    sys.exit(_flumen.main(["flumen", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
