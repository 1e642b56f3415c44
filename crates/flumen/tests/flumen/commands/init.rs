//! `flumen init`.

use crate::project::TestProject;

#[test]
fn the_starter_project_runs() {
    let project = TestProject::new();
    project.flumen(&["init"]);
    project.flumen(&["run"]);
    assert_eq!(
        project.text("out/best_sellers.csv"),
        "shop,item,revenue\nHarbour,coffee,87.90\nMarket,cake,62.10\n"
    );
    assert_eq!(
        project.text(".flumen.schema.json"),
        project.flumen(&["schema"])
    );
}

#[test]
fn init_overwrites_nothing() {
    for name in ["flumen.yaml", "sales/2025-02.csv"] {
        let project = TestProject::new();
        project.put(name, "mine");
        project.refuses(&["init"], 2, &[name, "exists"]);
        assert_eq!(project.text(name), "mine");
        assert_eq!(project.parts("").len(), 1);
    }
}

#[test]
fn a_project_for_a_file_sums_it_up() {
    let project = TestProject::new();
    project.put(
        "orders.csv",
        "order id;note;city;amount\n1;a;Ashby;1,50\n2;b;Corvo;4,00\n3;c;Ashby;2,50\n",
    );
    project.flumen(&["init", "orders.csv"]);
    project.flumen(&["run"]);
    assert_eq!(
        project.text("out/summary.csv"),
        "city,rows,mean_amount\nAshby,2,2.0\nCorvo,1,4.0\n"
    );
    assert_eq!(
        project.flumen(&["sql", "select sum(amount) as total from 'out/rows.parquet'"]),
        "total\n8.00\n"
    );
}

#[test]
fn odd_names_stay_text() {
    let fields = [
        "rows",
        "a: b, [c] #d",
        "$cost 'in' \"US\"",
        "null",
        "two\nlines\u{1b}[2J",
        "order",
        "é\u{2028}x",
    ];
    // Each name is once that of the text to group by, and once that of the number to average.
    for (key, number) in fields.iter().zip(fields.iter().cycle().skip(1)) {
        let row = serde_json::json!({ *key: "x", *number: 2 });
        let project = TestProject::new();
        project.put("it's $5, #1: a.jsonl", format!("{row}\n{row}\n"));
        project.flumen(&["init", "it's $5, #1: a.jsonl"]);
        project.flumen(&["run"]);
        let summary = project.json(&[
            "sql",
            "select * from 'out/summary.csv'",
            "--format",
            "jsonl",
        ]);
        assert_eq!(
            summary.as_object().unwrap().values().collect::<Vec<_>>(),
            [&row[key], &2.into(), &2.0.into()]
        );
    }
}

#[test]
fn a_project_does_not_read_its_own_output() {
    let project = TestProject::new();
    project.put("a/in.csv", "n\n1\n");
    project.refuses(&["init", "."], 2, &["cannot be the source"]);
    project.refuses(
        &["init", "missing.csv"],
        1,
        &["no file matches `missing.csv`"],
    );
    project.flumen(&["init", "**/*.csv"]);
    project.flumen(&["run"]);
    assert_eq!(project.text("_out/summary.csv"), "rows,mean_n\n1,1.0\n");
}
