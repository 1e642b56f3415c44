"""Times flows of many fields or steps over one row, so that nearly all the time is planning.

    python benches/planning.py target/release/flumen [COUNT...]

Twice the count should take about twice the time.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

Step = dict[str, object]


def flows(count: int) -> dict[str, list[Step]]:
    fields = [f"c{number}" for number in range(count)]
    derive: Step = {"derive": {field: f"{field} + 1" for field in fields}}
    chain: Step = {"derive": {"d0": "c0"} | {f"d{number}": f"d{number - 1} + 1" for number in range(1, count)}}
    trap: Step = {"trap": "bad.csv"}
    first: Step = {"select": ["c0"]}
    asserts: list[Step] = [{"assert": f"c0 > -{number + 1}"} for number in range(min(count, 900))]
    return {
        "derive": [derive],
        "trapped derive": [derive, trap],
        "chained derive": [first, chain],
        "cast": [{"cast": dict.fromkeys(fields, "float")}],
        "asserts": [first, *asserts],
        "query": [{"sql": f"SELECT {', '.join(f'{field} + 1 AS {field}' for field in fields)} FROM input"}],
    }


def cpu_seconds(program: Path, count: int, steps: list[Step]) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header = ",".join(f"c{number}" for number in range(count))
        (folder / "in.csv").write_text(f"{header}\n{','.join('1' * count)}\n")
        flow = [{"read": "in.csv"}, *steps, {"write": "out.csv"}]
        (folder / "flumen.yaml").write_text(json.dumps({"flows": {"main": flow}}))
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run([program, "run"], cwd=folder, check=True, capture_output=True)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    for count in map(int, sys.argv[2:] or ["250", "500", "1000"]):
        for name, steps in flows(count).items():
            print(f"{name:16}{count:6}{cpu_seconds(program, count, steps):8.2f} s", flush=True)


if __name__ == "__main__":
    main()
