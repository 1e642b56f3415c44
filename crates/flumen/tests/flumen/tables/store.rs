//! A project with a place for tables of one kind, and another client of that place.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::types::ValueRef;
use serde_json::{Value, json};

use crate::project::{ProgramOutput, TestProject};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TableKind {
    Delta,
    Postgres,
    Sqlite,
}

/// Declares a test of each case for each of the kinds.
macro_rules! for_kinds {
    ($kinds:tt; $($case:ident),* $(,)?) => {
        $(crate::tables::store::for_kinds!(@case $case $kinds);)*
    };
    (@case $case:ident [$($(#[$mark:meta])* $name:ident: $kind:ident),*]) => {
        mod $case {
            use crate::tables::store::{TableKind, TableStore};
            $(
                #[test]
                $(#[$mark])*
                fn $name() {
                    super::$case(&TableStore::new(TableKind::$kind));
                }
            )*
        }
    };
}
pub(super) use for_kinds;

pub struct TableStore {
    pub kind: TableKind,
    pub project: TestProject,
    /// The name of a PostgreSQL database of the test's own.
    pub database: String,
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("`{name}` is not set: see .ci/postgres"))
}

/// `psql` for a database, printing rows as `a|b`.
pub fn psql(database: &str) -> Command {
    let mut command = Command::new("psql");
    let server = variable("FLUMEN_TEST_POSTGRES");
    command
        .args([
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--set=ON_ERROR_STOP=1",
        ])
        .arg(format!("postgres://flumen@{server}/{database}"))
        .env("PGPASSWORD", variable("FLUMEN_TEST_POSTGRES_PASSWORD"))
        .env("PGTZ", "UTC");
    command
}

impl TableStore {
    pub fn new(kind: TableKind) -> Self {
        static DATABASES: AtomicUsize = AtomicUsize::new(0);
        let number = DATABASES.fetch_add(1, Ordering::Relaxed);
        let database = format!("test_{}_{number}", std::process::id());
        if kind == TableKind::Postgres {
            let create = format!("CREATE DATABASE {database}");
            ProgramOutput::of(psql("postgres").args(["-c", &create])).expect(0, &[]);
        }
        Self {
            kind,
            project: TestProject::new(),
            database,
        }
    }

    /// The path of the database.
    pub fn path(&self) -> String {
        match self.kind {
            TableKind::Postgres => format!(
                "postgres://flumen:${{env:FLUMEN_TEST_POSTGRES_PASSWORD}}@{}/{}",
                variable("FLUMEN_TEST_POSTGRES"),
                self.database
            ),
            _ => "shop.sqlite".into(),
        }
    }

    /// A table as one path.
    pub fn path_of(&self, table: &str) -> String {
        match self.kind {
            TableKind::Delta => format!("lake/{table}/"),
            _ => format!("{}#{table}", self.path()),
        }
    }

    /// The step that reads a table, with more `options`.
    pub fn read(&self, table: &str, options: &str) -> String {
        match self.kind {
            TableKind::Delta => format!("read: {{path: 'lake/{table}/', {options}}}"),
            _ => format!(
                "read: {{path: '{}', table: '{table}', {options}}}",
                self.path()
            ),
        }
    }

    /// The step that writes a table, with more `options`.
    pub fn write(&self, table: &str, options: &str) -> String {
        match self.kind {
            TableKind::Delta => {
                format!("write: {{path: 'lake/{table}/', format: delta, {options}}}")
            }
            _ => format!(
                "write: {{path: '{}', table: '{table}', {options}}}",
                self.path()
            ),
        }
    }

    /// Writes a pipeline file of these flows.
    pub fn flows(&self, flows: &[(&str, &[&str])]) {
        let mut text = "flows:\n".to_owned();
        for (name, steps) in flows {
            text += &format!("  {name}:\n");
            text.extend(steps.iter().map(|step| format!("    - {step}\n")));
        }
        self.project.put("flumen.yaml", text);
    }

    /// Runs the pipeline, and returns `name=state` for each flow in the order in which they ended.
    #[track_caller]
    pub fn states(&self) -> Vec<String> {
        let report = self.project.json(&["run", "--json"]);
        let state = |flow: &Value| format!("{}={}", flow["name"], flow["state"]).replace('"', "");
        report["flows"]
            .as_array()
            .unwrap()
            .iter()
            .map(state)
            .collect()
    }

    /// The result of a query of Flumen's as CSV, in which `TABLE` stands for the table.
    #[track_caller]
    pub fn query(&self, table: &str, query: &str) -> String {
        let query = query.replace("TABLE", &format!("'{}'", self.path_of(table)));
        self.project.flumen(&["sql", &query])
    }

    /// Runs statements with the database's own client, and returns the last one's rows as `a|b`.
    #[track_caller]
    pub fn sql(&self, statements: &[&str]) -> Vec<String> {
        let (last, earlier) = statements.split_last().unwrap();
        if self.kind == TableKind::Postgres {
            let mut command = psql(&self.database);
            command.args(statements.iter().flat_map(|statement| ["-c", statement]));
            let printed = ProgramOutput::of(&mut command).expect(0, &[]);
            return printed.lines().map(String::from).collect();
        }
        let connection = rusqlite::Connection::open(self.project.root().join(self.path())).unwrap();
        connection.execute_batch(&earlier.join(";")).unwrap();
        let mut statement = connection.prepare(last).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            let text = |index| match row.get_ref_unwrap(index) {
                ValueRef::Null => String::new(),
                ValueRef::Integer(int) => int.to_string(),
                ValueRef::Real(float) => float.to_string(),
                ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into(),
            };
            Ok((0..width).map(text).collect::<Vec<_>>().join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// Adds the row `id` to a table with the fields `id` and `name`, as another program would.
    pub fn add_foreign_row(&self, table: &str, id: i64) {
        if self.kind != TableKind::Delta {
            self.sql(&[&format!(
                "INSERT INTO {table} (id, name) VALUES ({id}, 'theirs')"
            )]);
            return;
        }
        let file = format!("theirs-{id}.parquet");
        let add = self.delta_file(
            table,
            &file,
            &format!("SELECT {id} AS id, 'theirs' AS name"),
        );
        self.delta_commit(table, &[json!({"add": add})]);
    }

    /// Writes a query's rows to a file in a Delta table, and returns the action that would add it.
    pub fn delta_file(&self, table: &str, file: &str, query: &str) -> Value {
        let path = format!("lake/{table}/{file}");
        self.project.flumen(&["sql", query, "-o", &path]);
        let size = self.project.root().join(path).metadata().unwrap().len();
        json!({"path": file, "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": true})
    }

    /// The number of commits in a Delta table's log.
    pub fn delta_commits(&self, table: &str) -> usize {
        let is_taken = |version: &usize| self.project.has(&delta_entry(table, *version));
        (0..).take_while(is_taken).count()
    }

    /// Appends a commit to a Delta table's log.
    pub fn delta_commit(&self, table: &str, actions: &[Value]) {
        let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
        self.project
            .put(&delta_entry(table, self.delta_commits(table)), lines);
    }
}

/// The path of a commit in a Delta table's log.
pub fn delta_entry(table: &str, version: usize) -> String {
    format!("lake/{table}/_delta_log/{version:020}.json")
}

impl Drop for TableStore {
    fn drop(&mut self) {
        if self.kind == TableKind::Postgres {
            let drop = format!("DROP DATABASE {} WITH (FORCE)", self.database);
            let _ = psql("postgres").args(["-c", &drop]).output();
        }
    }
}

/// The rows `id,name` for these ids, with a header.
pub fn numbered_csv(ids: impl Iterator<Item = usize>) -> String {
    let rows: String = ids.map(|id| format!("{id},name {id}\n")).collect();
    format!("id,name\n{rows}")
}
