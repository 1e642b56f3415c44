//! `docs/functions.md`, whose sections are made from the table of functions by running each row's
//! example. With `FLUMEN_BLESS=1` the page is rewritten. Review the diff.

use std::fmt::Write;
use std::fs;
use std::io::Cursor;

use flumen::arrow::array::{Array, ArrayRef, RecordBatch};
use flumen::arrow::datatypes::DataType;
use flumen::arrow::ipc::reader::FileReader;
use flumen::arrow::util::display::{ArrayFormatter, FormatOptions};
use flumen_plan::{FUNCTION_FAMILIES, FunctionFamily, FunctionKind, FunctionProperties};

use crate::project::{TestProject, is_blessing, repository_path};

const MARKER: &str = "FLUMEN_BLESS=1 rewrites it. -->\n";
const SALES: &str = "id,shop,amount\n1,north,10\n2,south,40\n3,north,20\n4,south,20\n5,south,\n";

#[test]
fn the_page_shows_what_each_example_gives() {
    let path = repository_path("docs/functions.md");
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, sections) = page.split_once(MARKER).unwrap();
    let project = TestProject::new();
    project.put("sales.csv", SALES);
    let expected: String = FUNCTION_FAMILIES
        .iter()
        .map(|family| section(&project, family))
        .collect();
    if is_blessing() {
        fs::write(path, format!("{introduction}{MARKER}{expected}")).unwrap();
        return;
    }
    for (line, expected) in sections.lines().zip(expected.lines()) {
        assert_eq!(line, expected, "FLUMEN_BLESS=1 rewrites the page");
    }
    assert_eq!(sections.lines().count(), expected.lines().count());
}

fn section(project: &TestProject, family: &FunctionFamily) -> String {
    let heading = "| Function | Gives | Example | Result |\n|---|---|---|---|";
    let mut text = format!("\n## {}\n\n{heading}\n", family.title);
    let functions = family.functions.iter().filter(|row| row.is_available());
    let functions: Vec<&FunctionProperties> = functions.collect();
    // Each run of the program takes a while, so neighbours share a query if they give as many rows.
    for neighbours in functions.chunk_by(|a, b| !has_own_rows(a) && !has_own_rows(b)) {
        for (function, result) in neighbours.iter().zip(results(project, neighbours)) {
            let mut usage = format!("`{}`", function.usage);
            if !function.aliases.is_empty() {
                write!(usage, "<br>also `{}`", function.aliases.join("`, `")).unwrap();
            }
            let example = format!("`{}`", function.example);
            let cells = [usage, function.summary.into(), example, result];
            let cells = cells.map(|cell| cell.replace('|', "\\|"));
            writeln!(text, "| {} |", cells.join(" | ")).unwrap();
        }
    }
    text
}

fn has_own_rows(function: &FunctionProperties) -> bool {
    function.example.contains("FROM sales") || function.name.ends_with("_to_table")
}

/// The values of each example, one for each row that it gives.
fn results(project: &TestProject, functions: &[&FunctionProperties]) -> Vec<String> {
    let from = match functions[0].kind {
        _ if has_own_rows(functions[0]) => "",
        FunctionKind::Scalar | FunctionKind::HigherOrder => "",
        _ => "FROM sales",
    };
    let examples: Vec<&str> = functions.iter().map(|function| function.example).collect();
    let query = format!(
        "WITH sales AS (FROM 'sales.csv') SELECT {} {from}",
        examples.join(", ")
    );
    let output = project
        .command(&["sql", &query, "--format", "arrow"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let reader = FileReader::try_new(Cursor::new(output.stdout), None).unwrap();
    let batches: Vec<RecordBatch> = reader.map(Result::unwrap).collect();
    let result = |position| {
        let columns = batches.iter().map(|batch| batch.column(position));
        Vec::from_iter(columns.flat_map(shown_values)).join(", ")
    };
    (0..functions.len()).map(result).collect()
}

fn shown_values(values: &ArrayRef) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let formatter = ArrayFormatter::try_new(values, &options).unwrap();
    let show = |row| match values.data_type() {
        DataType::Utf8 if values.is_valid(row) => format!("`'{}'`", formatter.value(row)),
        _ => format!("`{}`", formatter.value(row)),
    };
    (0..values.len()).map(show).collect()
}
