"""Time Flumen beside the peers, and check its answers: python compare.py FLUMEN DATA [JOB ...].

Flumen is timed as a whole process from an empty folder; a peer without its start-up.
The job `append` adds one file to the hundred of `daily`: the peers have to read them all again.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from chart import chart
from measure import Measured, agree, measure
from peers import SHAPES

HERE = Path(__file__).parent
MAIN_JOBS = ["spread", "cities", "fanout", "daily", "wordcount", "weblog", "join", "sort", "convert"]
FLOWS = {"fanout": ["spread", "cities", "weather"], "append": ["daily"]}
PEERS = ["polars", "datafusion", "duckdb"]


def pipeline(flows: list[str]) -> str:
    """flumen.yaml with these flows only, so that a job does not depend on the steps of another."""
    head, _, body = (HERE / "flumen.yaml").read_text().partition("\nflows:\n")
    blocks = re.split(r"(?m)^(?=  \w+:)", body)
    return f"{head}\nflows:\n" + "".join(block for block in blocks if block.strip().partition(":")[0] in flows)


def run_flumen(flumen: Path, job: str, data: Path, out: Path) -> Measured:
    (out / "flumen.yaml").write_text(pipeline(FLOWS.get(job, [job])))
    parameters = ["-p", f"data={data}"]
    if job != "append":
        return measure([flumen, "run", *parameters], out)
    measure([flumen, "run", *parameters], out)
    added = Path(shutil.copy(data / "one-more-day.csv", data / "daily/100.csv"))
    try:
        measured = measure([flumen, "run", *parameters], out)
        measure([flumen, "verify", *parameters], out)
        return measured
    finally:
        added.unlink()


def run_peer(peer: str, job: str, data: Path, out: Path) -> Measured:
    measured = measure([sys.executable, HERE / "peers.py", peer, "daily" if job == "append" else job, data, out])
    measured.seconds = float(measured.printed.split()[-1])
    return measured


def run_job(flumen: Path, job: str, data: Path, runs: int) -> dict[str, Measured]:
    """Each engine's median run."""
    measured: dict[str, list[Measured]] = {name: [] for name in ["flumen", *PEERS]}
    for run in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            ours = Path(scratch)
            for peer in PEERS:
                measured[peer].append(run_peer(peer, job, data, ours / peer))
            measured["flumen"].append(run_flumen(flumen, job, data, ours))
            for theirs in (ours / PEERS[0]).iterdir() if run == 0 and job != "append" else ():
                if not agree(ours / theirs.name, theirs):
                    sys.exit(f"{job}: {theirs.name} differs from what {PEERS[0]} wrote")
    return {name: sorted(each, key=lambda one: one.seconds)[runs // 2] for name, each in measured.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flumen", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=[*MAIN_JOBS, *SHAPES, "append"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    args = parser.parse_args()

    print("| Job | Flumen | Polars | DataFusion | DuckDB | Against the fastest | Flumen's MB | Polars' MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ratios = {}
    for job in args.jobs:
        medians = run_job(args.flumen.resolve(), job, args.data.resolve(), args.runs)
        ratios[job] = min(medians[peer].seconds for peer in PEERS) / medians["flumen"].seconds
        times = [f"{median.seconds:.2f}" for median in medians.values()]
        peaks = [f"{medians[name].megabytes:.0f}" for name in ("flumen", "polars")]
        print("|", " | ".join([job, *times, f"{ratios[job]:.2f}×", *peaks]), "|", flush=True)
    if set(MAIN_JOBS) <= set(ratios):
        print(f"\nGeometric mean of the main jobs: {statistics.geometric_mean(ratios[job] for job in MAIN_JOBS):.2f}×")
    if args.chart:
        args.chart.write_text(chart({job: ratio for job, ratio in ratios.items() if job != "append"}))


if __name__ == "__main__":
    main()
