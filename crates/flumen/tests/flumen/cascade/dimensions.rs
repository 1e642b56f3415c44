//! A summary of facts that are joined to a dimension is made again from their totals by key, and no
//! file of facts is read when the dimension changes.

use std::fmt::Write;

use rand::prelude::*;

use crate::project::TestProject;

const DAYS: u64 = 3;

/// Some sales are of no item or of an unknown one, and any value may be null.
fn sales(day: u64) -> String {
    let mut random = StdRng::seed_from_u64(day);
    let mut text = "item,shop,units,price\n".to_owned();
    for _ in 0..100 {
        let mut maybe = |range: std::ops::Range<i32>, form: fn(i32) -> String| {
            let value = form(random.random_range(range));
            if random.random_ratio(1, 9) {
                String::new()
            } else {
                value
            }
        };
        let item = maybe(1..8, |it| it.to_string());
        let shop = maybe(0..3, |it| format!("s{it}"));
        let units = maybe(-2..9, |it| it.to_string());
        let price = maybe(1..90, |it| format!("{it}.25"));
        writeln!(text, "{item},{shop},{units},{price}").unwrap();
    }
    text
}

/// Item 2 is there twice, and nothing is sold of item 9.
const ITEMS: &str =
    "item,kind,weight,rate\n1,a,3,0.5\n2,a,,1.5\n2,b,7,\n3,,2,2.5\n4,b,5,0.1\n9,c,1,1.0\n";

fn project(query: &str) -> TestProject {
    let project = TestProject::new();
    for day in 1..=DAYS {
        project.put(&format!("sales/{day}.csv"), sales(day));
    }
    let pipes = "pipes: {sales: [{read: sales/}], items: [{read: items.csv}]}";
    let flow = format!("flows:\n  main:\n    - sql: {query}\n    - write: out.csv\n");
    project
        .put("items.csv", ITEMS)
        .put("flumen.yaml", format!("{pipes}\n{flow}"));
    project
}

#[test]
fn a_dimension_that_changes_reads_no_facts() {
    let calls = "count(*) AS n, count(price) AS priced, count(weight) AS weighed, \
        sum(units) AS units, sum(weight) AS weights, sum(rate) AS rates, \
        sum(units * weight) AS load, sum(rate * price) AS tax, avg(price * weight) AS mean, \
        min(shop) AS shop1, max(rate) AS top, sum(weight) FILTER (WHERE units > 100) AS none";
    for query in [
        format!("SELECT kind, {calls} FROM sales JOIN items USING (item) GROUP BY kind"),
        format!("SELECT shop, kind, {calls} FROM sales LEFT JOIN items USING (item) GROUP BY ALL"),
        format!("SELECT {calls} FROM items RIGHT JOIN sales USING (item)"),
        format!("SELECT {calls} FROM items JOIN sales USING (item) WHERE kind = 'z'"),
        "SELECT DISTINCT kind, upper(shop) AS shop FROM sales JOIN items USING (item)".into(),
    ] {
        let project = project(&query);
        project.flumen(&["run"]);
        project.flumen(&["verify"]);

        let new_day = sales(DAYS + 1);
        project
            .put("sales/new.csv", &new_day)
            .edit("items.csv", "1,a,3", "1,b,4");
        let flow = project.run_one(&[]);
        assert_eq!(
            flow["bytes_to_read"],
            new_day.len() + ITEMS.len(),
            "{query}"
        );
        project.flumen(&["verify"]);

        project.remove("sales/1.csv");
        assert_eq!(
            project.run_one(&[])["bytes_to_read"],
            ITEMS.len(),
            "{query}"
        );
        project.flumen(&["verify"]);
    }
}

#[test]
fn a_fact_that_the_join_drops_cannot_fail_the_flow() {
    let query = "SELECT kind, sum(100 // units) AS share FROM sales JOIN items USING (item) \
        WHERE units <> 0 OR item = 77 GROUP BY kind";
    let sums = "SELECT kind, sum(units) AS units FROM sales JOIN items USING (item) GROUP BY kind";
    let largest = format!("77,s1,{},1.25\n", i64::MAX);
    for query in [query, sums] {
        let project = project(query);
        let unknown = format!("item,shop,units,price\n77,s1,0,1.25\n{largest}{largest}");
        project.put("sales/unknown.csv", unknown).flumen(&["run"]);
        project.flumen(&["verify"]);
    }
}
