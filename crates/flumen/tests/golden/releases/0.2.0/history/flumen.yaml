params:
  day: 2024-01-01

flows:
  # Kept parts with their own content, since the format and a type change after the first night.
  archive:
    - read: inbox/
    - write: {path: out/archive/, format: parquet, old: keep}
  # Inputs with parts of their own, and one that all parts share.
  named:
    - read: inbox/
    - join: {with: [{read: shops.csv}], on: [shop]}
    - write: {path: out/named/, format: csv, old: keep}
  # A summary, whose kept partitions came from shared inputs.
  daily:
    - read: inbox/
    - group: {by: [day], aggregate: {total: sum(amount)}}
    - write: {path: out/daily/, format: csv, partition_by: [day], old: keep}
  # Partitions that were written under other parameters.
  by_parameter:
    - read: calendar.csv
    - filter: day = $day
    - write: {path: out/by_parameter/, format: csv, partition_by: [day], old: keep}
  # A kept partition that may mix rows of a file that has gone with those of one that has not.
  mixed:
    - read: [inbox/, standing.csv]
    - filter: day = $day
    - group: {by: [day], aggregate: {rows: count(*)}}
    - write: {path: out/mixed/, format: csv, partition_by: [day], old: keep}
  # A folder that lets rows go and supersedes parts, and a folder that is made from it.
  recent:
    - read: inbox/
    - write: {path: out/recent/, format: csv, partition_by: [shop], old: drop}
  from_recent:
    - read: out/recent/
    - write: {path: out/from_recent/, format: csv, old: keep}
  # Saved partial results and bad rows, and a single file.
  totals:
    - read: ledger/
    - trap: out/bad.csv
    - group: {by: [shop], aggregate: {total: sum(amount)}}
    - write: out/totals.csv
  # An archive that is made from a single file, which has its origins beside it.
  flat:
    - read: days/
    - write: work/flat.csv
  from_flat:
    - read: work/flat.csv
    - write: {path: out/from_flat/, format: csv, partition_by: [day], old: keep}
