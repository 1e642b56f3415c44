pipes:
  # Each row of this table is an account as a change left it.
  changes: [{read: {path: ledger.sqlite, table: account_changes}}]

flows:
  accounts:
    - use: changes
    - top: {count: 1, by: [account], order: [version desc]}
    - filter: kind <> 'close'
    - select: [account, holder, balance]
    - write: {path: lake/accounts/, format: parquet, old: drop}

  history:
    - use: changes
    - derive: {valid_to: lead(changed) over (partition by account order by version)}
    - filter: kind <> 'close'
    - rename: {changed: valid_from}
    - select: [account, version, holder, balance, valid_from, valid_to]
    - write: {path: lake/history/, format: parquet, old: drop}

  # The bank's files have a title, a total and German numbers. Only their dates need an option.
  movements:
    - read: {path: bank/*.csv, date_format: '%d.%m.%Y'}
    - rename: {Datum: day, Konto: account, Betrag: amount}
    - write: {path: lake/movements/, format: parquet, partition_by: [day], old: keep}

  movements_are_sound:
    - use: movements
    - assert: account is not null

  report:
    - sql: |
        SELECT account, holder, balance, at_bank, coalesce(balance, 0) - coalesce(at_bank, 0) AS difference
        FROM accounts
        FULL JOIN (SELECT account, sum(amount) AS at_bank FROM movements GROUP BY account) USING (account)
        WHERE difference <> 0
        ORDER BY account
    - write: {path: report.xlsx, sheet: Differences}
    - use: accounts
    - top: {count: 100, order: [balance desc, account]}
    - write: {path: report.xlsx, sheet: Largest}
    - use: movements
    - group: {by: [day], aggregate: {movements: count(*), amount: sum(amount)}}
    - write: {path: report.xlsx, sheet: Days}
