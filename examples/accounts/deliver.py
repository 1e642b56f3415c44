"""Makes up a ledger's changes and a bank's export on one night of a week: python3 deliver.py NIGHT [CHANGES_PER_DAY]."""

import sqlite3
import sys
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

FIRST_DAY = datetime(2025, 3, 1)
FIRST_DAYS = 30
TABLE = """
    CREATE TABLE account_changes (
        version INTEGER PRIMARY KEY, account INTEGER, kind TEXT, holder TEXT, balance DECIMAL(12, 2), changed TIMESTAMP)"""


def file_of(day: int) -> Path:
    return Path(f"bank/{FIRST_DAY + timedelta(day):%Y-%m-%d}.csv")


def payments_of(day: int, count: int) -> list[tuple[int, int]]:
    """The account and the cents of each payment. An account is most often one of the last few days'."""
    random = Random(day)
    versions = range(day * count, (day + 1) * count)
    accounts = [1000 + max(0, version - int(random.expovariate(1 / count))) // 4 for version in versions]
    return [(account, random.randrange(-50_000, 200_000)) for account in accounts]


def record(ledger: sqlite3.Connection, days: range, count: int) -> None:
    """Adds the changes of some days. One in a thousand closes its account, until the next opens it again."""
    balances: dict[int, int] = {}
    for day in range(days.stop):
        changes = []
        for number, (account, cents) in enumerate(payments_of(day, count)):
            balances[account] = balances.get(account, 0) + cents
            version = day * count + number
            changed = FIRST_DAY + timedelta(day, seconds=number * 86400 // count)
            kind = "close" if version % 1000 == 999 else "update"
            changes.append((version, account, kind, f"Holder {account}", balances[account] / 100, str(changed)))
        if day in days:
            ledger.executemany("INSERT INTO account_changes VALUES (?, ?, ?, ?, ?, ?)", changes)
    ledger.commit()


def euros(cents: int) -> str:
    return f"{cents / 100:_.2f}".replace(".", ",").replace("_", ".")


def send(day: int, count: int, fee: int = 0, has_references: bool = False, lacks_account: bool = False) -> None:
    """Writes the bank's file for a day. A `fee` is taken from its first payment."""
    payments = payments_of(day, count)
    payments[0] = (payments[0][0], payments[0][1] - fee)
    date = f"{FIRST_DAY + timedelta(day):%d.%m.%Y}"
    rows = [[date, str(account), euros(cents), f"R{day}-{number}"] for number, (account, cents) in enumerate(payments)]
    if lacks_account:
        rows[1][1] = ""
    total = ["Summe", "", euros(sum(cents for _, cents in payments)), ""]
    table = [["Datum", "Konto", "Betrag", "Referenz"], *rows, total]
    lines = [f"Kontoauszug vom {date}", "", *(";".join(row if has_references else row[:-1]) for row in table)]
    file_of(day).parent.mkdir(exist_ok=True)
    file_of(day).write_bytes("".join(line + "\r\n" for line in lines).encode())


def deliver(ledger: sqlite3.Connection, night: int, count: int) -> None:
    day = FIRST_DAYS + night - 2
    late_day = FIRST_DAYS - 3
    if night == 1:
        ledger.execute(TABLE)
    record(ledger, range(0 if night == 1 else day, day + 1), count)
    match night:
        case 1:
            for earlier in set(range(FIRST_DAYS)) - {late_day}:
                send(earlier, count)
        case 2:
            send(day, count)
        case 3:
            send(day, count)
            send(late_day, count)
        case 4:
            send(day, count)
            send(5, count, fee=250)
        case 5:
            send(day, count, has_references=True)
        case 6:
            send(day, count, has_references=True, lacks_account=True)
        case 7:
            send(day - 1, count, has_references=True)
            send(day, count, has_references=True)
            Path("expired").mkdir(exist_ok=True)
            file_of(0).rename(Path("expired", file_of(0).name))


if __name__ == "__main__":
    if sys.argv[1] not in list("1234567"):
        sys.exit("the nights are 1 to 7")
    with closing(sqlite3.connect("ledger.sqlite")) as connection:
        deliver(connection, int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 500)
