SELECT month, borough, count(*) AS trips, sum(fare) AS fares, avg(metres) AS mean_metres
FROM trips JOIN zones USING (zone)
GROUP BY month, borough
ORDER BY month, borough
