# Add a file to reviews/ and run again: `score` gets only its rows.
flows:
  products:
    - read: reviews/*.csv
    - python: steps:score
    - trap: out/unscored.csv
    - group:
        by: [product]
        aggregate:
          stars: avg(stars)
          mood: sum(mood)
    - write: out/products.csv
