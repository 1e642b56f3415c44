pipes:
  zones: [{read: zones.csv}]

flows:
  # The only copy of a month once its file has expired.
  staging:
    - sql: {file: models/staging.sql}
    - write: {path: lake/staging/, format: parquet, partition_by: [month], old: keep}

  trips:
    - sql: {file: models/trips.sql}
    - write: {path: lake/trips/, format: parquet, partition_by: [month], old: drop}

  trips_are_sound:
    - use: trips
    - assert: fare >= 0
    - assert: {in: zones, on: [zone]}

  boroughs:
    - sql: {file: models/boroughs.sql}
    - write: marts/boroughs.csv

  busiest_zones:
    - sql: {file: models/busiest_zones.sql}
    - write: marts/busiest_zones.csv
