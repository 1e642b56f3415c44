params:
  from: 2025-01-01 # override it with `-p from=2025-02-01`

flows:
  # Drop another file into sales/ and run again: only that file is read.
  revenue:
    - read: sales/*.csv
    - filter: date >= $from
    - group:
        by: [shop, item]
        aggregate:
          revenue: sum(quantity * price)
    - write: out/revenue.csv

  # It reads what `revenue` writes, so it runs after it.
  best_sellers:
    - read: out/revenue.csv
    - top: {count: 1, by: [shop], order: [revenue desc]}
    - write: out/best_sellers.csv
