timezone: Europe/Berlin

pipes:
  plain:
    - read: in/
  typed:
    - read: in/
    - sql: |
        SELECT
          id,
          name,
          price,
          CAST(price AS decimal(38, 10)) AS wide_decimal,
          arrow_cast(price, 'Decimal256(50, 2)') AS huge_decimal,
          id / 4 AS ratio,
          arrow_cast(id / 4, 'Float32') AS short_float,
          arrow_cast(id, 'Int8') AS int_8,
          arrow_cast(id, 'Int16') AS int_16,
          arrow_cast(id, 'Int32') AS int_32,
          arrow_cast(id, 'UInt8') AS unsigned_8,
          arrow_cast(id, 'UInt32') AS unsigned_32,
          arrow_cast(id, 'UInt64') AS unsigned_64,
          id > 1 AS flag,
          day,
          clock,
          instant,
          arrow_cast(clock, 'Timestamp(Second, None)') AS seconds,
          arrow_cast(clock, 'Timestamp(Millisecond, None)') AS millis,
          arrow_cast(clock, 'Timestamp(Nanosecond, None)') AS nanos,
          arrow_cast(instant, 'Timestamp(Nanosecond, Some("+05:30"))') AS offset_instant,
          CAST(clock AS time) AS time_of_day,
          clock - CAST(day AS timestamp) AS duration,
          interval '1 month 2 days' AS span,
          arrow_cast(name, 'Binary') AS bytes,
          arrow_cast(name, 'LargeUtf8') AS large_text,
          arrow_cast(name, 'Utf8View') AS text_view,
          arrow_cast(name, 'Dictionary(Int32, Utf8)') AS dictionary,
          NULL AS nothing,
          [id, id + 1] AS list,
          arrow_cast([id, id + 1], 'FixedSizeList(2, Int64)') AS pair,
          named_struct('price', price, 'at', instant, 'tags', [name]) AS struct,
          [named_struct('day', day, 'grid', [[id]])] AS list_of_structs,
          map(['key'], [id]) AS map
        FROM input

flows:
  typed:
    - use: typed
    - write: {path: out/typed_parquet/, format: parquet}
    - write: {path: out/typed_arrow/, format: arrow}
    - write: {path: out/typed_csv/, format: csv}
    - write: {path: out/typed_jsonl/, format: jsonl}
  plain:
    - use: plain
    - write: {path: out/csv_gzip_semicolon/, format: csv.gz, delimiter: ';'}
    - write: {path: out/tsv_zstd/, format: tsv.zst}
    - write: {path: out/json_bzip2/, format: json.bz2}
    - write: {path: out/partitioned/, format: parquet, partition_by: [day, name]}
    - rename: {name: line}
    - select: [line]
    - write: {path: out/lines_xz/, format: lines.xz}
  sheet:
    - use: plain
    - write: {path: out/xlsx/, format: xlsx, sheet: Prices}
  empty:
    - use: plain
    - filter: id > 100
    - write: {path: out/empty/, format: csv, partition_by: [day]}
  file:
    - use: plain
    - derive: {code: "lpad(id::text, 3, '0')", digits: 'id::text'}
    - write: {path: out/file.csv, delimiter: '|'}
  from_file:
    - read: out/file.csv
    - select: [code, digits]
    - write: {path: out/from_file/, format: csv}
