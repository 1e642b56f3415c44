//! Runs the queries of `tests/slt/*.slt` through `flumen sql`, and compares their answers.
//!
//! The files are in [sqllogictest](https://github.com/risinglightdb/sqllogictest-rs)'s format, and
//! read the files of `tests/slt/data`. Types are checked, by the letters of [`TypeLetter`]. An
//! error is matched as one line that starts with the exit status: `status 2: error: …`.
//!
//! `flumen sql` takes only queries, so the harness itself provides two statements:
//!
//! - `CREATE VIEW name AS query` puts that query in the `WITH` clause of all that follow.
//! - `DESCRIBE query` gives a row for each field, with its name and type.
//!
//! With `FLUMEN_BLESS=1` the files are rewritten with the answers found. Review the diff.

use std::io::{self, Cursor};

use flumen::arrow::array::{Array, RecordBatch};
use flumen::arrow::datatypes::{DataType, Schema};
use flumen::arrow::ipc::reader::FileReader;
use flumen::arrow::util::display::{ArrayFormatter, FormatOptions};
use sqllogictest::{
    ColumnType, DB, DBOutput, Runner, default_normalizer, default_validator,
    strict_column_validator,
};

use crate::project::{TestProject, is_blessing, test_data};

/// Declares a test for each file, so that they run in parallel and can be chosen by name.
macro_rules! slt_files {
    ($($name:ident),* $(,)?) => {
        const FILES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                run_file(stringify!($name));
            }
        )*
    };
}

slt_files![
    aggregates,
    asof_joins,
    conditions,
    dates,
    errors,
    joins,
    names,
    json,
    lists,
    numbers,
    order,
    pivots,
    recursion,
    set_operations,
    statistics,
    subqueries,
    table_functions,
    text_functions,
    time_functions,
    types,
    windows,
];

#[test]
fn every_file_is_listed() {
    for entry in test_data("slt").read_dir().unwrap() {
        let file_name = entry.unwrap().file_name();
        if let Some(name) = file_name.to_str().unwrap().strip_suffix(".slt") {
            assert!(FILES.contains(&name), "add `{name}` to `slt_files!`");
        }
    }
}

fn run_file(name: &str) {
    let path = test_data(&format!("slt/{name}.slt"));
    let mut runner = Runner::new(|| async { Ok(SqlCommand::new()) });
    if is_blessing() {
        let update = runner.update_test_file(
            path,
            " ",
            default_validator,
            default_normalizer,
            strict_column_validator,
        );
        futures::executor::block_on(update).unwrap();
        return;
    }
    runner.with_column_validator(strict_column_validator);
    // Every record runs, so that one failure does not hide the next.
    let records = sqllogictest::parse_file(path).unwrap();
    let failures: Vec<String> = records
        .into_iter()
        .filter_map(|record| runner.run(record).err())
        .map(|error| error.to_string())
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The type of a column, as written after `query`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct TypeLetter(char);

impl TypeLetter {
    fn of(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::Boolean => 'B',
            DataType::Date32 => 'D',
            DataType::Int64 => 'I',
            DataType::Decimal128(..) => 'N',
            DataType::Timestamp(..) => 'P',
            DataType::Float64 => 'R',
            DataType::Utf8 => 'T',
            _ => '?',
        })
    }
}

impl ColumnType for TypeLetter {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

/// `flumen sql`, as a database that sqllogictest can drive.
struct SqlCommand {
    project: TestProject,
    /// Each as `name AS (query)`.
    views: Vec<String>,
}

impl SqlCommand {
    fn new() -> Self {
        Self {
            project: TestProject::copy_of(&test_data("slt/data")),
            views: Vec::new(),
        }
    }

    fn with_views(&self, query: &str) -> String {
        let views = self.views.join(", ");
        match query.strip_prefix("WITH ") {
            _ if views.is_empty() => query.to_owned(),
            Some(rest) => format!("WITH {views}, {rest}"),
            None => format!("WITH {views} {query}"),
        }
    }

    fn query(&self, query: &str) -> io::Result<FileReader<Cursor<Vec<u8>>>> {
        let query = self.with_views(query);
        let arguments = ["sql", &query, "--format", "arrow", "--parallelism", "3"];
        let output = self.project.command(&arguments).output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!stderr.contains("panicked"), "{query}\n{stderr}");
        match output.status.code().unwrap() {
            0 => Ok(FileReader::try_new(Cursor::new(output.stdout), None).unwrap()),
            status => Err(io::Error::other(one_line(status, &stderr))),
        }
    }
}

impl DB for SqlCommand {
    type Error = io::Error;
    type ColumnType = TypeLetter;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<TypeLetter>> {
        if let Some(definition) = sql.strip_prefix("CREATE VIEW ") {
            let (name, query) = definition.split_once(" AS ").unwrap();
            self.views.push(format!("{name} AS ({query})"));
            return Ok(DBOutput::StatementComplete(0));
        }
        if let Some(query) = sql.strip_prefix("DESCRIBE ") {
            return Ok(describe(&self.query(query)?.schema()));
        }
        let batches = self.query(sql)?;
        let schema = batches.schema();
        let types = schema.fields().iter().map(|field| field.data_type());
        Ok(DBOutput::Rows {
            types: types.map(TypeLetter::of).collect(),
            rows: batches.flat_map(|batch| rows(&batch.unwrap())).collect(),
        })
    }
}

/// An error without its excerpt, so that a pattern cannot match the query's own words.
fn one_line(status: i32, stderr: &str) -> String {
    let lines = stderr.lines().map(str::trim);
    let message: Vec<&str> = lines
        .filter(|line| line.starts_with("error") || line.starts_with("= hint"))
        .collect();
    format!("status {status}: {}", message.join(" "))
}

fn describe(schema: &Schema) -> DBOutput<TypeLetter> {
    let fields = schema.fields().iter();
    DBOutput::Rows {
        types: vec![TypeLetter::of(&DataType::Utf8); 2],
        rows: fields
            .map(|field| vec![field.name().clone(), field.data_type().to_string()])
            .collect(),
    }
}

fn rows(batch: &RecordBatch) -> Vec<Vec<String>> {
    let row = |row| batch.columns().iter().map(move |column| cell(column, row));
    (0..batch.num_rows()).map(row).map(Vec::from_iter).collect()
}

fn cell(column: &dyn Array, row: usize) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let formatter = ArrayFormatter::try_new(column, &options).unwrap();
    let text = formatter.value(row).to_string();
    if text.is_empty() {
        "(empty)".to_owned()
    } else {
        text
    }
}
