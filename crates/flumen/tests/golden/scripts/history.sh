# Three nights of a project whose folders hold history in every way that a manifest can record.
. "$(dirname "$0")/common.sh"

cat >flumen.yaml <<'YAML'
params:
  day: 2024-01-01

flows:
  # Kept parts with their own content, since the format and a type change after the first night.
  archive:
    - read: inbox/
    - write: {path: out/archive/, format: csv, old: keep}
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
YAML

put shops.csv shop,city north,Oslo south,Rome
put standing.csv day,shop,amount 2024-01-01,north,9
put calendar.csv day,note 2024-01-01,first 2024-01-02,second 2024-01-03,third 2024-01-04,fourth

put inbox/1.csv day,shop,amount 2024-01-01,north,1 2024-01-01,south,2
put ledger/1.csv shop,amount north,1 too,many,values
put days/1.csv day,note 2024-01-01,first
put days/2.csv day,note 2024-01-02,second
run

rm inbox/1.csv days/1.csv
put days/3.csv day,note 2024-01-03,third
put inbox/2.csv day,shop,amount 2024-01-02,north,3.5
put ledger/2.csv shop,amount south,2
sed -i 's|out/archive/, format: csv|out/archive/, format: parquet|' flumen.yaml
run -p day=2024-01-02

# A correction moves the row of the second night to another partition of `recent`.
put inbox/2.csv day,shop,amount 2024-01-02,south,3.5
put inbox/3.csv day,shop,amount 2024-01-03,north,4.5
put ledger/3.csv shop,amount north,4
run -p day=2024-01-03

# After another correction only `recent` runs. Its manifest alone now tells `from_recent` that the
# part which has gone was superseded, and is not to be kept.
put inbox/3.csv day,shop,amount 2024-01-03,south,4.5
run -p day=2024-01-03 recent
