"""Makes up what a taxi firm sends on one night of a week: python3 deliver.py NIGHT [TRIPS_PER_MONTH]."""

import csv
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

FIRST_MONTHS = 24
ZONES = 260
BOROUGHS = ["Harbour", "Hills", "Old Town", "Riverside", "Airport"]
FIELDS = ["trip", "pickup", "zone", "metres", "fare", "updated"]

Trip = dict[str, object]


def start_of(month: int) -> datetime:
    return datetime(2022 + month // 12, month % 12 + 1, 1)


def file_of(month: int) -> Path:
    return Path(f"inbox/trips-{start_of(month):%Y-%m}.csv")


def trips_of(month: int, count: int) -> Iterator[Trip]:
    random = Random(month)
    for number in range(count):
        pickup = start_of(month) + timedelta(seconds=number * 28 * 86400 // count)
        metres = random.randrange(300, 20_000)
        yield {
            "trip": month * count + number,
            "pickup": pickup,
            "zone": int(ZONES * random.random() ** 2),
            "metres": metres,
            "fare": f"{3 + metres / 550:.2f}",
            "updated": pickup,
        }


def send(month: int, count: int, has_tips: bool = False, first_fare: str | None = None) -> None:
    """Writes a month's file, which also refunds one in a hundred trips of the month before."""
    trips = list(trips_of(month, count))
    if first_fare is not None:
        trips[1]["fare"] = first_fare
    if month > 0:
        earlier = list(trips_of(month - 1, count))[::100]
        trips += [{**trip, "fare": "0.00", "updated": start_of(month)} for trip in earlier]
    file_of(month).parent.mkdir(exist_ok=True)
    with file_of(month).open("w", newline="") as file:
        writer = csv.DictWriter(file, [*FIELDS, "tip"] if has_tips else FIELDS, restval="1.50")
        writer.writeheader()
        writer.writerows(trips)


def send_zones(moved: int | None = None) -> None:
    with open("zones.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["zone", "name", "borough"])
        for zone in range(ZONES):
            writer.writerow([zone, f"Zone {zone}", BOROUGHS[(zone + (zone == moved)) % len(BOROUGHS)]])


def deliver(night: int, count: int) -> None:
    month = FIRST_MONTHS + night - 2
    late_month = FIRST_MONTHS - 3
    match night:
        case 1:
            send_zones()
            for earlier in set(range(FIRST_MONTHS)) - {late_month}:
                send(earlier, count)
        case 2:
            send(month, count)
        case 3:
            send(month, count)
            send(late_month, count)
        case 4:
            send(month, count)
            send(5, count, first_fare="99.00")
            send_zones(moved=7)
        case 5:
            send(month, count, has_tips=True)
        case 6:
            send(month, count, has_tips=True, first_fare="-12.00")
        case 7:
            send(month - 1, count, has_tips=True)
            Path("expired").mkdir(exist_ok=True)
            file_of(0).rename(Path("expired", file_of(0).name))
        case _:
            sys.exit("the nights are 1 to 7")


if __name__ == "__main__":
    deliver(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 2000)
