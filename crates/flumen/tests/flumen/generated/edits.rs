//! Different plans get different keys: a query never takes the saved work of one that is nearly the
//! same.

use flumen::prelude::*;

use super::answer::{answer, rows_of_file};
use super::scope::{GeneratedQuery, QueryGenerator};
use super::seeds::{SEEDS_PER_DATA_SET, data_sets};
use super::tables::write_tables;
use crate::project::TestProject;

const EDITS_PER_QUERY: usize = 3;

/// Pieces of SQL, of which each can stand in the place of the other.
const SWAPS: [(&str, &str); 20] = [
    (" 1", " 2"),
    ("'a", "'b"),
    (" < ", " <= "),
    (" > ", " >= "),
    (" = ", " <> "),
    (" + ", " - "),
    (" AND (", " OR ("),
    (" IS NULL", " IS NOT NULL"),
    (" NOT IN ", " IN "),
    ("min(", "max("),
    ("count(DISTINCT ", "count("),
    ("lag(", "lead("),
    (" DESC", " ASC"),
    (" NULLS FIRST", " NULLS LAST"),
    (" LEFT JOIN '", " JOIN '"),
    (" SEMI ", " ANTI "),
    (" UNION ALL (", " UNION ("),
    ("ROLLUP", "CUBE"),
    (".k", ".n"),
    ("'t0/", "'t1/"),
];

#[test]
fn a_query_never_takes_the_saved_work_of_a_slightly_different_one() {
    let mut changed_answers = 0;
    let mut reuses = 0;
    for seeds in data_sets(0..25) {
        let project = TestProject::new();
        let engine = project.engine_with_parallelism(2);
        write_tables(&project, seeds.start / SEEDS_PER_DATA_SET, &engine);
        for seed in seeds {
            let mut generator = QueryGenerator::new(seed);
            let mut query = generator.statement();
            let mut last_rows = None;
            for _ in 0..=EDITS_PER_QUERY {
                let Ok(rows) = answer(&engine, &query) else {
                    break;
                };
                let flow = Flow::new("main").sink(&query.pipe(), "out.arrow");
                let report = Cascade::new([flow]).run(&engine).unwrap();
                let report = report.into_result().unwrap();
                let built = rows_of_file(&project.root().join("out.arrow"), query.is_ordered);
                assert_eq!(built, rows, "seed {seed}: {}", query.sql);
                reuses += usize::from(report.flows[0].workload.bytes_reused > 0);
                changed_answers += usize::from(last_rows.is_some_and(|last| last != rows));
                last_rows = Some(rows);
                generator.edit(&mut query);
            }
        }
    }
    eprintln!("{changed_answers} edits changed an answer, and {reuses} runs took saved work");
    assert!(changed_answers > 0 && reuses > 0);
}

impl QueryGenerator {
    fn edit(&mut self, query: &mut GeneratedQuery) {
        let swaps = SWAPS.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let mut edits = Vec::new();
        for (old, new) in swaps {
            let places = query.sql.match_indices(old);
            edits.extend(places.map(|(start, _)| (start..start + old.len(), new)));
        }
        if !edits.is_empty() {
            let (place, new) = self.pick(&edits);
            query.sql.replace_range(place, new);
        }
    }
}
