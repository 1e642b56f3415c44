//! Where DataFusion alone would give another answer than SQL's.

use crate::project::Project;

fn project() -> Project {
    let project = Project::new();
    project
        .put("a.csv", "id,k\n1,1\n2,1\n3,\n4,2\n")
        .put("b.csv", "id,k\n1,1\n2,\n3,4\n")
        .put("c.csv", "k\n1\n");
    project.put(
        "d.csv",
        "d,x,t\n0.05,-0e0,2024-03-30T23:30:00Z\n0.14,0e0,2024-03-28T00:00:00Z\n9.99,1e0,2024-03-28T01:00:00Z\n",
    );
    project
}

/// Each query over the tables `a` to `d`, with its rows.
#[track_caller]
fn give(cases: &[(&str, &str)]) {
    let project = project();
    for (query, expected) in cases {
        let ended = project.attempt(&["sql", &on_files(query), "--parallelism", "3"]);
        assert_eq!(
            ended.stdout.lines().skip(1).collect::<Vec<_>>().join(" "),
            *expected,
            "{query}\n{}",
            ended.stderr
        );
    }
}

#[track_caller]
fn refuse(cases: &[(&str, i32, &str)]) {
    let project = project();
    cases.iter().for_each(|(query, status, words)| {
        project.refuses(&["sql", &on_files(query)], *status, &[words])
    });
}

fn on_files(query: &str) -> String {
    let tables = ["a", "b", "c", "d"].map(|name| format!("{name} AS (SELECT * FROM '{name}.csv')"));
    format!("WITH {} {query}", tables.join(", "))
}

#[test]
fn the_key_of_using_is_that_of_either_side() {
    give(&[
        (
            "SELECT k, a.id FROM a FULL JOIN b USING (k) WHERE b.id = 3",
            "4,",
        ),
        (
            "SELECT k, count(*) FROM c NATURAL RIGHT JOIN b GROUP BY k",
            "1,1 4,1 ,1",
        ),
        ("SELECT * FROM c RIGHT JOIN b USING (k) WHERE id = 3", "3,4"),
    ]);
    let one_sided = "SELECT x.k, y.k FROM 'c.csv' x FULL JOIN 'b.csv' y USING (k) WHERE y.id = 3";
    assert_eq!(project().flumen(&["sql", one_sided]), "k,k_2\n,4\n");
    refuse(&[(
        "SELECT k FROM a FULL JOIN b USING (k) WHERE a.k IS NULL",
        2,
        "coalesce",
    )]);
}

#[test]
fn all_counts_equal_rows() {
    give(&[
        (
            "SELECT k FROM a EXCEPT ALL SELECT k FROM c ORDER BY 1",
            "1 2 ",
        ),
        (
            "SELECT k FROM a INTERSECT ALL SELECT k FROM b ORDER BY 1",
            "1 ",
        ),
        ("SELECT k FROM a EXCEPT SELECT k FROM b", "2"),
    ]);
}

#[test]
fn subqueries_follow_the_logic_of_three_values() {
    let cases = [
        ("k NOT IN (SELECT k FROM c) OR id = 1", "1 4"),
        ("k NOT IN (SELECT k FROM b)", ""),
        ("id = 1 OR id IN (SELECT k + 1 FROM b)", "1 2"),
        (
            "id NOT IN (SELECT * FROM c UNION SELECT max(k) FROM b)",
            "2 3",
        ),
        (
            "id NOT IN (SELECT k FROM a WHERE k > 0 GROUP BY k ORDER BY k LIMIT 1)",
            "2 3 4",
        ),
        ("k NOT IN (SELECT k FROM b WHERE id > 9)", "1 2 3 4"),
        ("7 NOT IN (SELECT k FROM b)", ""),
        ("NOT (k IN (SELECT k FROM b) AND id < 3)", "3 4"),
        ("(k IN (SELECT k FROM b)) IS NULL", "3 4"),
        ("k NOT IN (SELECT k FROM b WHERE b.id = a.id)", "4"),
        ("k > ALL (SELECT k FROM c)", "4"),
        ("k < ANY (SELECT k FROM b)", "1 2 4"),
        ("k >= ALL (SELECT k FROM b WHERE id > 9)", "1 2 3 4"),
        ("k <> ANY (SELECT k FROM c)", "4"),
        ("EXISTS (SELECT count(*) FROM b WHERE b.k = a.k)", "1 2 3 4"),
        ("EXISTS (SELECT 1 FROM b WHERE b.k = a.k LIMIT 1)", "1 2"),
        ("k = (SELECT k FROM c)", "1 2"),
        ("(SELECT k FROM b WHERE b.id = a.id) = 4", "3"),
    ];
    for (condition, ids) in cases {
        give(&[(
            &format!("SELECT id FROM a WHERE {condition} ORDER BY id"),
            ids,
        )]);
    }
    refuse(&[("SELECT id, (SELECT k FROM b) FROM a", 1, "several rows")]);
}

#[test]
fn is_distinct_from_binds_tighter_than_logic() {
    give(&[
        (
            "SELECT id FROM a WHERE k IS NOT DISTINCT FROM 1 AND id = 1",
            "1",
        ),
        (
            "SELECT id FROM a WHERE id > 3 AND k IS DISTINCT FROM 1 AND id > 0 OR id = 1",
            "1 4",
        ),
        (
            "SELECT id FROM a WHERE NOT k IS DISTINCT FROM 1 AND id > 1 OR id = 3",
            "2 3",
        ),
    ]);
}

#[test]
fn a_cast_rounds_and_has_the_types_of_the_steps() {
    give(&[
        (
            "SELECT d::int, d::int = 0 AS e FROM d",
            "0,true 0,true 10,false",
        ),
        (
            "SELECT count(*) FROM d WHERE CAST(d AS decimal(5,1)) = 0.1",
            "2",
        ),
        (
            "SELECT 1234567.89::float, 3000000000::int, 2.7e0::int, 1.5e300 > 1 AS e",
            "1234567.89,3000000000,3,true",
        ),
        (
            "SELECT ceil(d) = 10 AS a, floor(-9.9) = -10 AS b, trunc(9007199254740993) AS c FROM d WHERE d > 1",
            "true,true,9007199254740993",
        ),
        (
            "SELECT lag(k, 1, 0.5) OVER (ORDER BY id) FROM a LIMIT 2",
            "0.5 1.0",
        ),
    ]);
    refuse(&[
        ("SELECT t::int FROM d", 2, "to_unixtime"),
        ("SELECT 2 ^ 3", 2, "power"),
        ("SELECT 1 << 64", 2, "overflow"),
        ("SELECT power(10, id * 200) FROM a", 1, "overflow"),
        ("SELECT * FROM a TABLESAMPLE (10 PERCENT)", 2, "`sample`"),
    ]);
}

#[test]
fn times_keep_their_hours_and_their_zone() {
    give(&[
        (
            "SELECT date '2024-01-31' + interval '36 hours' AS a, date '2024-01-31' + interval '1 month' AS b",
            "2024-02-01T12:00:00,2024-02-29",
        ),
        (
            "SELECT t - timestamptz '2024-03-27T00:30:00Z' > interval '1 day' FROM d",
            "true false true",
        ),
        (
            "SELECT interval '1 day' = interval '24 hours' AS a, count(*) FROM d WHERE t < date '9999-12-31'",
            "true,3",
        ),
        (
            "SELECT year(t), strftime(t, '%d.%m.'), sign(-d), mod(7, 2), if(d > 1, 'x', 'y') FROM d LIMIT 1",
            "2024,30.03.,-1,1,y",
        ),
    ]);
    refuse(&[(
        "SELECT t - t > interval '1 month' FROM d",
        2,
        "no fixed length",
    )]);

    let project = project();
    project.flow(&[
        "read: d.csv",
        "filter: t >= date '2024-03-31'",
        "derive: {t: 't::timestamp'}",
        "select: [t]",
        "write: out.csv",
    ]);
    project
        .put(
            "flumen.yaml",
            format!("timezone: Europe/Berlin\n{}", project.text("flumen.yaml")),
        )
        .flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "t\n2024-03-31T00:30:00\n");
}

#[test]
fn zero_has_no_sign_as_a_key() {
    give(&[
        (
            "SELECT count(*) OVER (PARTITION BY x) AS n, rank() OVER (ORDER BY x) AS r FROM d",
            "2,1 2,1 1,3",
        ),
        ("SELECT count(*) FROM d WHERE x IN (0, 7, 8, 9)", "2"),
    ]);
}

#[test]
fn subtotals_and_quantiles() {
    give(&[
        (
            "SELECT k, grouping(k), count(*) FROM a GROUP BY ROLLUP (k)",
            "1,0,2 2,0,1 ,0,1 ,1,4",
        ),
        (
            "SELECT approx_median(d), round(percentile_cont(0.25) WITHIN GROUP (ORDER BY d), 3) FROM d",
            "0.14,0.095",
        ),
    ]);
}

#[test]
fn a_with_query_is_drawn_once() {
    let drawn =
        |query| format!("SELECT * FROM (WITH s AS (SELECT id, random() AS r FROM a) {query})");
    give(&[
        (
            &drawn("SELECT count(*) FROM s AS x JOIN s AS y ON x.r = y.r"),
            "4",
        ),
        (
            &drawn("SELECT count(DISTINCT r) FROM (SELECT r FROM s UNION ALL SELECT r FROM s)"),
            "4",
        ),
        (
            &drawn("SELECT count(*) FROM s WHERE r IN (SELECT r FROM s)"),
            "4",
        ),
        (
            "SELECT count(DISTINCT r) FROM (SELECT r FROM (SELECT random() r) s UNION ALL SELECT r FROM (SELECT random() r) s)",
            "2",
        ),
    ]);
}

#[test]
fn a_long_whole_number_is_not_rounded_among_floats() {
    let project = project();
    project.put(
        "ids.csv",
        "id,x\n7,1e0\n9007199254740993,9007199254740992e0\n",
    );
    let both =
        "SELECT id FROM 'ids.csv' WHERE id < 8 UNION ALL SELECT x FROM 'ids.csv' WHERE id < 8";
    assert_eq!(project.flumen(&["sql", both]), "id\n7.0\n1.0\n");
    project.refuses(&["sql", &both.replace("<", ">")], 1, &["would lose digits"]);
    for step in [
        "unpivot: {fields: [id, x]}",
        "join: {with: [{read: ids.csv}], on: {id: x}}",
    ] {
        project
            .flow(&["read: ids.csv", step, "write: out.csv"])
            .refuses(&["run"], 1, &["would lose digits", "`id` needs a `cast`"]);
    }
}
