//! Three small tables with a field of each plain type, in which values repeat and are often null.

use flumen::prelude::*;
use rand::prelude::*;

use crate::project::TestProject;

pub const TABLES: [&str; 3] = ["t0", "t1", "t2"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlType {
    Int,
    Decimal,
    Float,
    Text,
    Bool,
    Date,
    Timestamp,
    /// A timestamp with a zone.
    Instant,
    /// A list of ints. Its elements are never null, since engines order those differently.
    List,
    /// An int `x` and a text `y`, which are never null either.
    Struct,
}

pub const FIELDS: [(&str, SqlType); 10] = [
    ("id", SqlType::Int),
    ("k", SqlType::Int),
    ("n", SqlType::Int),
    ("price", SqlType::Decimal),
    ("f", SqlType::Float),
    ("s", SqlType::Text),
    ("flag", SqlType::Bool),
    ("d", SqlType::Date),
    ("ts", SqlType::Timestamp),
    ("seen", SqlType::Instant),
];

impl SqlType {
    pub const ALL: [Self; 10] = [
        Self::Int,
        Self::Decimal,
        Self::Float,
        Self::Text,
        Self::Bool,
        Self::Date,
        Self::Timestamp,
        Self::Instant,
        Self::List,
        Self::Struct,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "BIGINT",
            Self::Decimal => "DECIMAL(12, 2)",
            Self::Float => "DOUBLE",
            Self::Text => "VARCHAR",
            Self::Bool => "BOOLEAN",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Instant => "TIMESTAMPTZ",
            Self::List => "BIGINT[]",
            Self::Struct => "STRUCT(x BIGINT, y VARCHAR)",
        }
    }

    /// A value as a CSV file has it, or else as SQL does. The floats are halves, so that their sums are exact in any
    /// order.
    pub fn value(self, random: &mut StdRng) -> &'static str {
        let values: &[&str] = match self {
            Self::Int => &["0", "1", "1", "2", "2", "3", "4", "-1", "7", "300"],
            Self::Decimal => &["0.00", "0.25", "1.00", "1.50", "2.75", "-2.50", "10.05"],
            Self::Float => &["0.5e0", "1.0e0", "2.0e0", "2.5e0", "-1.5e0", "6.4e1"],
            Self::Text => &["a", "a", "ab", "B", "abc", "b c", "é"],
            Self::Bool => &["true", "false"],
            Self::Date => &["2023-12-31", "2024-01-01", "2024-01-02", "2024-02-29"],
            Self::Timestamp => &[
                "2023-12-31 23:30:00",
                "2024-01-01 00:00:00",
                "2024-01-01 18:15:00",
                "2024-01-02 06:00:00",
                "2024-02-29 12:00:00",
            ],
            Self::Instant => &[
                "2023-12-31 23:30:00+00:00",
                "2024-01-01 01:00:00+01:00",
                "2024-01-01 00:00:00+00:00",
                "2024-03-31 03:30:00+02:00",
            ],
            Self::List => &["[1]", "[1, 2]", "[2, 1]", "[3, 0, 3]"],
            Self::Struct => &[
                "{'x': 1, 'y': 'a'}",
                "{'x': 1, 'y': 'B'}",
                "{'x': 2, 'y': 'a'}",
            ],
        };
        values.choose(random).unwrap()
    }
}

/// Writes each table as a folder of CSV files, and of Parquet files with the same rows.
pub fn write_tables(project: &TestProject, seed: u64, engine: &Engine) {
    let mut random = StdRng::seed_from_u64(seed);
    for table in TABLES {
        let mut id = 0;
        for file in 0..random.random_range(1..=3) {
            let mut csv = FIELDS.map(|(name, _)| name).join(",") + "\n";
            for row in 0..random.random_range(1..=5) {
                id += 1;
                // The first row of a file shows every field's type.
                let odd_share = if row == 0 { 0.0 } else { 0.3 };
                csv += &id.to_string();
                for (_, sql_type) in &FIELDS[1..] {
                    csv += ",";
                    if !random.random_bool(odd_share) {
                        csv += sql_type.value(&mut random);
                    } else if *sql_type == SqlType::Float && random.random_bool(0.3) {
                        csv += "NaN";
                    }
                }
                csv += "\n";
            }
            let path = format!("{table}/{file}.csv");
            project.put(&path, csv);
            let copy = Pipe::read(path.as_str()).write(format!("{table}/{file}.parquet").as_str());
            copy.run(engine).unwrap();
        }
    }
}
