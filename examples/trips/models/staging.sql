SELECT *, strftime(pickup, '%Y-%m') AS month
FROM 'inbox/*.csv'
