-- A later file may send a trip again, with another fare.
SELECT *
FROM staging
QUALIFY row_number() OVER (PARTITION BY trip ORDER BY updated DESC) = 1
