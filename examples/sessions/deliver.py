"""Makes up what a web site logs on one night of a week: python3 deliver.py NIGHT [VISITS_PER_DAY]."""

import gzip
import json
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

FIRST_DAY = datetime(2025, 3, 1)
FIRST_DAYS = 30
MAX_PAGES = 8
PAGES = ["/", "/search", "/item", "/cart", "/help"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Firefox/135.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_3) Mobile Safari",
    "Mozilla/5.0 (iPad; CPU OS 18_3) Mobile Safari",
    "ExampleBot/2.1",
]

Event = dict[str, Any]


def file_of(day: int) -> Path:
    return Path(f"inbox/{FIRST_DAY + timedelta(day):%Y-%m-%d}.jsonl.gz")


def events_of(day: int, visits: int) -> Iterator[Event]:
    """A visit may go on past midnight. Its visitor is most often one of the last few days'."""
    random = Random(day)
    for visit in range(day * visits, (day + 1) * visits):
        visitor = max(0, visit - int(random.expovariate(1 / visits))) // 2
        seen = FIRST_DAY + timedelta(day, seconds=random.randrange(86400))
        for page in range(random.randint(1, MAX_PAGES)):
            yield {
                "event": visit * MAX_PAGES + page,
                "visitor": f"v{visitor}",
                "seen": seen.isoformat(),
                "page": random.choice(PAGES),
                "agent": AGENTS[visitor % len(AGENTS)],
            }
            seen += timedelta(seconds=int(random.expovariate(1 / 600)))


def send(day: int, visits: int, changed: Event | None = None, added: Event | None = None) -> None:
    """Writes a day's file. Its first event has the `changed` values, and every event the `added` fields."""
    events = [event | (added or {}) for event in events_of(day, visits)]
    events[0] |= changed or {}
    file_of(day).parent.mkdir(exist_ok=True)
    lines = "".join(json.dumps(event) + "\n" for event in events)
    file_of(day).write_bytes(gzip.compress(lines.encode(), compresslevel=6, mtime=0))


def deliver(night: int, visits: int) -> None:
    day = FIRST_DAYS + night - 2
    late_day = FIRST_DAYS - 3
    screen = {"screen": {"width": 390, "height": 844}}
    match night:
        case 1:
            for earlier in set(range(FIRST_DAYS)) - {late_day}:
                send(earlier, visits)
        case 2:
            send(day, visits)
        case 3:
            send(day, visits)
            send(late_day, visits)
        case 4:
            send(day, visits)
            send(5, visits, changed={"visitor": "v1"})
        case 5:
            send(day, visits, added=screen)
        case 6:
            send(day, visits, changed={"visitor": None}, added=screen)
        case 7:
            send(day - 1, visits, added=screen)
            Path("expired").mkdir(exist_ok=True)
            file_of(0).rename(Path("expired", file_of(0).name))
        case _:
            sys.exit("the nights are 1 to 7")


if __name__ == "__main__":
    deliver(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 200)
