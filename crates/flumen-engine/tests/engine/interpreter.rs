//! The steps as the manual describes them, on vectors: the plain twin of the whole engine.

use std::cmp::Ordering;

use flumen_graph::How;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Int(i64),
    Text(String),
    Null,
}

pub type Row = Vec<Cell>;

#[derive(Clone, Debug)]
pub struct Table {
    pub names: Vec<String>,
    pub rows: Vec<Row>,
}

impl Cell {
    pub fn int(&self) -> Option<i64> {
        if let Self::Int(value) = self {
            Some(*value)
        } else {
            None
        }
    }

    pub fn spelled(&self, null: &str) -> String {
        match self {
            Self::Int(value) => value.to_string(),
            Self::Text(text) => text.clone(),
            Self::Null => null.into(),
        }
    }
}

impl From<Option<i64>> for Cell {
    fn from(value: Option<i64>) -> Self {
        value.map_or(Self::Null, Self::Int)
    }
}

impl Table {
    pub fn place(&self, name: &str) -> usize {
        self.names.iter().position(|known| known == name).unwrap()
    }

    pub fn filter(mut self, keep: impl Fn(&Row) -> bool) -> Self {
        self.rows.retain(keep);
        self
    }

    /// Appends a field, with a row for each of its values.
    pub fn generate(mut self, name: &str, values: impl Fn(&Row) -> Vec<Cell>) -> Self {
        self.names.push(name.into());
        let grown = |row: &Row| {
            values(row)
                .into_iter()
                .map(|value| [row.clone(), vec![value]].concat())
                .collect::<Vec<_>>()
        };
        self.rows = self.rows.iter().flat_map(grown).collect();
        self
    }

    pub fn select(self, names: &[String]) -> Self {
        let rows = self
            .rows
            .iter()
            .map(|row| {
                names
                    .iter()
                    .map(|name| row[self.place(name)].clone())
                    .collect()
            })
            .collect();
        Self {
            names: names.to_vec(),
            rows,
        }
    }

    pub fn sort(mut self, name: &str, descending: bool) -> Self {
        let place = self.place(name);
        self.rows.sort_by(|a, b| match (&a[place], &b[place]) {
            (Cell::Null, Cell::Null) => Ordering::Equal,
            (a, b) if descending && *a != Cell::Null && *b != Cell::Null => b.cmp(a),
            (a, b) => a.cmp(b),
        });
        self
    }

    /// The first rows of each key, where they stand.
    pub fn firsts(self, key: &str, count: usize) -> Self {
        let place = self.place(key);
        let is_early = |at: usize| {
            self.rows[..at]
                .iter()
                .filter(|row| row[place] == self.rows[at][place])
                .count()
                < count
        };
        Self {
            rows: (0..self.rows.len())
                .filter(|&at| is_early(at))
                .map(|at| self.rows[at].clone())
                .collect(),
            ..self
        }
    }

    /// The key, then the count of rows and the sum and maximum of `value`.
    pub fn group(self, key: &str, value: &str, names: [String; 3]) -> Self {
        let (key_place, value) = (self.place(key), self.place(value));
        let sorted = self.sort(key, false);
        let rows = sorted
            .rows
            .chunk_by(|a, b| a[key_place] == b[key_place])
            .map(|rows| {
                let values = || rows.iter().filter_map(|row| row[value].int());
                vec![
                    rows[0][key_place].clone(),
                    Cell::Int(rows.len() as i64),
                    values().reduce(|a, b| a + b).into(),
                    values().max().into(),
                ]
            });
        Self {
            names: [key.to_owned()].into_iter().chain(names).collect(),
            rows: rows.collect(),
        }
    }

    /// On a key that both have, and nothing else of the same name.
    pub fn join(self, right: &Self, key: &str, how: How, nulls_match: bool) -> Self {
        let (on_left, on_right) = (self.place(key), right.place(key));
        let matches = |left: &Row, right: &Row| {
            left[on_left] == right[on_right] && (nulls_match || left[on_left] != Cell::Null)
        };
        if matches!(how, How::Semi | How::Anti) {
            return self.filter(|left| {
                right.rows.iter().any(|right| matches(left, right)) == (how == How::Semi)
            });
        }
        let pair = |left: &Row, right: &Row| {
            [&left[..], &right[..on_right], &right[on_right + 1..]].concat()
        };
        let mut rows = Vec::new();
        for left in &self.rows {
            let before = rows.len();
            rows.extend(
                right
                    .rows
                    .iter()
                    .filter(|right| matches(left, right))
                    .map(|right| pair(left, right)),
            );
            if rows.len() == before && matches!(how, How::Left | How::Full) {
                rows.push(pair(left, &vec![Cell::Null; right.names.len()]));
            }
        }
        for right in right
            .rows
            .iter()
            .filter(|_| matches!(how, How::Right | How::Full))
        {
            if !self.rows.iter().any(|left| matches(left, right)) {
                let mut left = vec![Cell::Null; self.names.len()];
                left[on_left] = right[on_right].clone();
                rows.push(pair(&left, right));
            }
        }
        let names = self
            .names
            .iter()
            .chain(right.names.iter().filter(|name| *name != key))
            .cloned()
            .collect();
        Self { names, rows }
    }
}
