params:
  pause_minutes: 30

flows:
  # `with_device` gets each file's rows once, until its code changes.
  events:
    - read: inbox/*.jsonl.gz
    - select: [event, visitor, seen, page, agent]
    - python: steps:with_device
    - derive: {day: seen::date}
    - write: {path: lake/events/, format: parquet, partition_by: [day], old: keep}

  events_are_sound:
    - use: events
    - assert: visitor is not null
    - assert: {unique: [event]}

  sessions:
    - use: events
    - derive:
        before: lag(seen) over (partition by visitor order by seen, event)
        is_start: before is null or seen > before + to_minutes($pause_minutes)
        session: count(*) filter (is_start) over (partition by visitor order by seen, event)
    - group:
        by: [visitor, session]
        aggregate:
          started: min(seen)
          seconds: date_diff('second', min(seen), max(seen))
          pages: count(*)
          device: arg_min(device, event)
    - derive: {day: started::date}
    - write: {path: lake/sessions/, format: delta, partition_by: [day], old: drop}
