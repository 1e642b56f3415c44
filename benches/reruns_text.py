"""Nightly jobs whose keys are text in no order, timed after one day's change (about 1%), as in `reruns.py`."""

from workload import Change, Job, Table, one

# Half of a day's rows are new accounts. The others update any older one, so no range of keys or days is spared.
CHANGES = """
    SELECT substr(md5(number::TEXT), 1, 16) AS account, {n} * 100000 + i AS version,
           ['free', 'trial', 'basic', 'team'][1 + (hash(i, {n}, 2) % 4)::INT] AS plan,
           ((hash(i, {n}, 3) % 50000) / 100)::DECIMAL(6, 2) AS balance, md5((i + {n})::TEXT) AS request
    FROM (SELECT i, CASE WHEN i < 50000 THEN {n} * 50000 + i ELSE hash(i, {n}) % ({n} * 50000 + 1) END AS number FROM range(100000) t(i))"""
VISITS = """
    SELECT substr(md5((hash(i, {n}) % ({n} * 50000 + 50000))::TEXT), 1, 16) AS visitor,
           TIMESTAMP '2025-01-01' + to_days({n}) + to_seconds(i * 86400 // 100000) AS seen,
           (hash(i, {n}, 2) % 600)::BIGINT AS seconds, md5((i - {n})::TEXT) AS request
    FROM range(100000) t(i)"""
TABLES = {"changes": Table(CHANGES, files=100), "visits": Table(VISITS, files=100)}

CURRENT = """(SELECT account, plan, balance, row_number() OVER (PARTITION BY account ORDER BY version DESC) AS place
              FROM changes) t WHERE place = 1"""
JOBS: dict[str, Job] = {
    "accounts": one(f"SELECT account, plan, balance FROM {CURRENT}", Change("changes"), folder=True),
    "by_plan": one(f"SELECT plan, count(*) AS n, avg(balance) AS mean FROM {CURRENT} GROUP BY plan", Change("changes")),
    "loyalty": one(
        "SELECT n, count(*) AS visitors FROM (SELECT visitor, count(*) AS n FROM visits GROUP BY visitor) t GROUP BY n",
        Change("visits")),
    "upgrades": one(
        """SELECT before, plan, count(*) AS n FROM
           (SELECT plan, lag(plan) OVER (PARTITION BY account ORDER BY version) AS before FROM changes) t
           WHERE before <> plan GROUP BY before, plan""", Change("changes")),
    "usage": one(
        f"""SELECT plan, count(*) AS n, sum(seconds) AS seconds FROM (SELECT account, plan FROM {CURRENT}) a
            JOIN (SELECT visitor, sum(seconds) AS seconds FROM visits GROUP BY visitor) v ON account = visitor GROUP BY plan""",
        Change("changes"), Change("visits")),
}  # fmt: skip
