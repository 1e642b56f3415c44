//! What each step of a pipeline file gives.

use crate::project::TestProject;

const ORDERS: &str = "\
id,Shop,amount,day,tags
1,north,9.50,2024-01-31,a b
2,south,3.00,2024-02-01,b
3,north,,2024-02-03,
4,,7.25,2024-02-03,c  a
5,north,9.50,2024-03-01,a
";

fn project() -> TestProject {
    let project = TestProject::new();
    project
        .put("orders.csv", ORDERS)
        .put("shops.csv", "shop,id,town\nnorth,10,Ashby\nwest,11,Corvo\n");
    project
}

/// Runs `steps` on the orders, at two parallelisms, and compares the file that they end in.
/// `expected` has ` | ` between its lines.
#[track_caller]
fn gives(steps: &[&str], expected: &str) {
    for parallelism in ["1", "3"] {
        let project = project();
        project.flow(&[&["read: orders.csv"], steps, &["write: out.csv"]].concat());
        project.flumen(&["run", "--parallelism", parallelism]);
        assert_eq!(
            project.text("out.csv").trim_end().replace('\n', " | "),
            expected,
            "at parallelism {parallelism}"
        );
    }
}

#[test]
fn derive_appends_or_replaces_in_place_and_sees_earlier_fields() {
    let steps = [
        "derive: {amount: amount * 2, half: amount / 4, ID: -id}",
        "drop: [day, tags, shop]",
        "filter: id > -3",
    ];
    gives(&steps, "ID,amount,half | -1,19.00,4.75 | -2,6.00,1.5");
}

#[test]
fn windows_keep_input_order_and_break_ties_by_it() {
    let steps = [
        "derive:
           n: row_number() over (order by amount desc)
           share: amount / sum(amount) over (partition by shop)",
        "select: [n, share]",
    ];
    gives(&steps, "n,share | 1,0.5 | 4,1.0 | 5, | 3,1.0 | 2,0.5");
}

#[test]
fn ties_of_float_keys_stay_in_input_order_in_a_window_that_spills() {
    let query = "SELECT DISTINCT \
            last_value(i) OVER (PARTITION BY (i % 2)::float ORDER BY (i % 3)::float) AS id \
        FROM range(400000) t(i) ORDER BY 1";
    let arguments = ["sql", query, "--parallelism", "2", "--memory", "16MiB"];
    assert_eq!(
        TestProject::new().flumen(&arguments),
        "id\n399994\n399995\n399996\n399997\n399998\n399999\n"
    );
}

#[test]
fn rename_may_swap() {
    gives(
        &["rename: {id: day, day: id}", "select: [day]", "limit: 1"],
        "day | 1",
    );
}

#[test]
fn cast_finds_a_decimals_scale() {
    let steps = [
        "derive: {x: \"CASE WHEN id = 4 THEN '0.125' ELSE '2' END\"}",
        "cast: {x: decimal, id: float, day: timestamp}",
        "select: [x, id]",
    ];
    gives(
        &steps,
        "x,id | 2.000,1.0 | 2.000,2.0 | 2.000,3.0 | 0.125,4.0 | 2.000,5.0",
    );
}

#[test]
fn parse_types_its_groups() {
    let parse = r"parse:
        field: day
        pattern: '^(?<year>\d+)-0?(?<month>\d+)(?<first>-01$)?'
        types: {month: int}";
    gives(
        &[
            parse,
            "filter: month < 3 and id < 3",
            "select: [year, month, first]",
        ],
        "year,month,first | 2024,1, | 2024,2,-01",
    );
}

#[test]
fn split_and_explode() {
    let expected = "id,tag | 1,a | 1,b | 2,b | 4,c | 4,a | 5,a";
    gives(
        &[
            "split: {field: tags, on: ' ', as: tag}",
            "select: [id, tag]",
        ],
        expected,
    );
    gives(
        &[
            r"split: {field: tags, pattern: '\s+|$', as: tag}",
            "select: [id, tag]",
        ],
        expected,
    );
    gives(
        &[
            "derive:\n        tag: string_to_array(tags, ' ')",
            "explode: tag",
            "filter: tag <> ''",
            "select: [id, tag]",
        ],
        expected,
    );
}

#[test]
fn unpivot_meets_in_one_type() {
    let steps = [
        "limit: 2",
        "select: [shop, id, amount]",
        "unpivot: {except: [shop], name: what}",
    ];
    gives(
        &steps,
        "Shop,what,value | north,id,1.00 | north,amount,9.50 | south,id,2.00 | south,amount,3.00",
    );
}

#[test]
fn group_is_sorted_by_key_with_nulls_last() {
    let group = "group:
        by: [shop]
        aggregate:
          mean: sum(amount) / count(*)
          ids: string_agg(cast(id as text), '+')";
    gives(
        &[group],
        "Shop,mean,ids | north,6.333333333333333,1+3+5 | south,3.0,2 | ,7.25,4",
    );
    gives(
        &[
            "filter: id > 9",
            "group: {aggregate: {n: count(*), total: sum(amount)}}",
        ],
        "n,total | 0,",
    );
}

#[test]
fn top_distinct_and_sort_break_ties_by_input_order() {
    gives(
        &[
            "top: {count: 1, by: [shop], order: [amount desc]}",
            "select: [id]",
        ],
        "id | 1 | 2 | 4",
    );
    gives(
        &[
            "sort: [id desc]",
            "distinct: [shop]",
            "sort: [id]",
            "select: [id]",
        ],
        "id | 2 | 4 | 5",
    );
    gives(
        &[
            "select: [day]",
            "distinct: []",
            "group: {aggregate: {n: count(*)}}",
        ],
        "n | 4",
    );
    gives(
        &["sort: [amount desc]", "select: [id]"],
        "id | 1 | 5 | 4 | 2 | 3",
    );
}

#[test]
fn crosstab_leaves_empty_cells_null() {
    let steps = [
        "derive: {month: extract(month from day)}",
        "crosstab: {by: [month], column: shop, value: count(*)}",
    ];
    gives(&steps, "month,north,south,null | 1,1,, | 2,1,1,1 | 3,1,,");
}

#[test]
fn join_merges_keys_and_suffixes_other_clashes() {
    let join = "join: {with: [{read: shops.csv}], on: [shop], how: right, suffix: _of_shop}";
    gives(
        &["select: [id, shop]", "filter: id < 3", join, "sort: [shop]"],
        "id,Shop,id_of_shop,town | 1,north,10,Ashby | ,west,11,Corvo",
    );
}

#[test]
fn merge_matches_fields_by_name() {
    gives(
        &[
            "select: [id, shop]",
            "limit: 1",
            "merge: [[{read: shops.csv}]]",
        ],
        "id,Shop,town | 1,north, | 10,north,Ashby | 11,west,Corvo",
    );
    let renamed = [
        "read: orders.csv",
        "merge: [[{read: shops.csv}]]",
        "write: out.csv",
    ];
    project()
        .flow(&renamed)
        .refuses(&["run"], 1, &["`amount`", "`town`", "missing: allow"]);
    gives(
        &[
            "merge: [[{read: shops.csv}]]",
            "group: {aggregate: {most: max(id)}}",
        ],
        "most | 11",
    );
    gives(
        &[
            "merge: {pipes: [[{read: shops.csv}]], missing: allow}",
            "group: {aggregate: {n: count(town)}}",
        ],
        "n | 2",
    );
}

#[test]
fn sample_draws_the_same_rows_at_any_parallelism() {
    let drawn = |seed: u8, parallelism: &str| {
        let project = TestProject::new();
        let lines: String = (0..4000).map(|row| format!("row {row}\n")).collect();
        project.put("in.txt", lines);
        project.flow(&[
            "read: in.txt",
            &format!("sample: {{fraction: 0.25, seed: {seed}}}"),
            "write: out.csv",
        ]);
        project.flumen(&["run", "--parallelism", parallelism]);
        project.text("out.csv")
    };
    let rows = drawn(1, "1");
    assert!((900..1100).contains(&rows.lines().count()));
    assert_eq!(rows, drawn(1, "5"));
    assert_ne!(rows, drawn(2, "1"));
}

#[test]
fn partition_gives_a_folder_its_parts() {
    let project = project();
    project
        .flow(&[
            "read: orders.csv",
            "partition: {count: 7}",
            "write: {path: out/, format: jsonl}",
        ])
        .flumen(&["run"]);
    let parts = project.parts("out");
    assert_eq!(parts.len(), 7);
    let rows = |part| std::fs::read_to_string(part).unwrap().lines().count();
    assert_eq!(parts.iter().map(rows).sum::<usize>(), 5);
}

#[test]
fn command_gets_no_shell_and_its_output_gets_types() {
    gives(
        &[
            "select: [id, shop]",
            "command: {run: [sed, 's/north/$$(id);x/']}",
            "filter: id + 1 = 2",
        ],
        "id,Shop | 1,$(id);x",
    );
    let failing = [
        "read: orders.csv",
        "command: {run: [sh, -c, 'echo out of cheese >&2; exit 3']}",
        "write: out.csv",
    ];
    project()
        .flow(&failing)
        .refuses(&["run"], 1, &["flumen.yaml:4", "out of cheese", "3"]);
    project()
        .flow(&[
            "read: orders.csv",
            "command: {run: [./absent]}",
            "write: out.csv",
        ])
        .refuses(&["run"], 1, &["cannot be started"]);
}

#[test]
fn pipes_take_parameters_and_files_include_others() {
    let project = project();
    project.put(
        "flumen.yaml",
        "params: {out: out, least: 3}\ninclude: [parts/*.yaml]\n",
    );
    project.put(
        "parts/pipes.yaml",
        "pipes:
           large: [{filter: amount > $least}, {select: [$field]}]
           orders: [{read: orders.csv}]",
    );
    project.put(
        "parts/flows.yaml",
        "flows:
           ids:
             - use: orders
             - use: {pipe: large, with: {field: id}}
             - write: '${out}_ids.csv'
           both:
             - use: orders
             - use: {pipe: large, with: {field: day, least: 9}}
             - write: $out/days.csv
             - sql: SELECT count(*) AS n FROM input JOIN orders USING (day)
             - write: $out/count.csv
             - read: shops.csv
             - write: $out/shops.csv",
    );
    assert_eq!(
        project.json(&["run", "--json", "-p", "out=o"])["flows"][1]["rows_written"],
        5
    );
    assert_eq!(project.text("o_ids.csv"), "id\n1\n4\n5\n");
    assert_eq!(project.text("o/days.csv"), "day\n2024-01-31\n2024-03-01\n");
    assert_eq!(project.text("o/count.csv"), "n\n2\n");
}

#[test]
fn days_are_the_timezones_and_instants_are_written_in_utc() {
    let project = TestProject::new();
    project
        .put("in.csv", "seen\n2024-06-30T23:30:00Z\n")
        .flow(&[
            "read: in.csv",
            "derive: {day: cast(seen as date)}",
            "write: out.csv",
        ]);
    project.flumen(&["run"]);
    let in_utc = project.text("out.csv");
    assert!(in_utc.ends_with(",2024-06-30\n"), "{in_utc}");
    project
        .edit("flumen.yaml", "flows:", "timezone: Europe/Berlin\nflows:")
        .flumen(&["run"]);
    assert_eq!(
        project.text("out.csv"),
        in_utc.replace(",2024-06-30", ",2024-07-01")
    );
}
