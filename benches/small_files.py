"""Many small clean files, where working out each layout counts most: python small_files.py FLUMEN [EARLIER_FLUMEN].

Times a summary with each program, and with the first a check, from scratch and after one more file.
"""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from measure import measure

RUNS = 5
FILES = 4000
ROWS = 250

SUMMARY = """
flows:
  totals:
    - read: in/
    - group: {by: [shop], aggregate: {total: sum(amount)}}
    - write: totals.csv
"""
CHECK = """
flows:
  sound:
    - read: in/
    - assert: amount >= 0
    - assert: {unique: [id]}
    - assert: {in: [{read: shops.csv}], on: [shop]}
"""


def add_file(folder: Path, number: int) -> None:
    draw = random.Random(number)
    rows = (
        f"order {number * ROWS + row},shop {draw.randrange(50)},2025-03-{draw.randint(1, 28):02},{draw.expovariate(0.01):.2f}\n"
        for row in range(ROWS)
    )
    (folder / "in" / f"{number:05}.csv").write_text("id,shop,day,amount\n" + "".join(rows))


def main() -> None:
    programs = [Path(name).resolve() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        for number in range(FILES):
            add_file(folder, number)
        (folder / "shops.csv").write_text("shop\n" + "".join(f"shop {number}\n" for number in range(50)))
        (folder / "summary.yaml").write_text(SUMMARY)
        (folder / "check.yaml").write_text(CHECK)

        for program in programs:
            times = [measure([program, "run", "--force", "-f", "summary.yaml"], folder).seconds for _ in range(RUNS)]
            print(f"summary, {program}: {statistics.median(times):.2f} s")
        check: list[str | Path] = [programs[0], "run", "-f", "check.yaml"]
        print(f"check, from scratch: {measure(check, folder).seconds:.2f} s")
        add_file(folder, FILES)
        print(f"check, after one more file: {measure(check, folder).seconds:.2f} s")


if __name__ == "__main__":
    main()
