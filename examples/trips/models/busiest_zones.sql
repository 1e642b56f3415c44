SELECT month, name, count(*) AS trips
FROM trips JOIN zones USING (zone)
GROUP BY month, name
QUALIFY row_number() OVER (PARTITION BY month ORDER BY count(*) DESC, name) <= 3
ORDER BY month, trips DESC, name
