//! Random flows give the interpreter's rows, however the work is cut.

use flumen_engine::Settings;
use flumen_graph::{FieldType, How, Join, Pipe, ReadOptions, Source, Split, Unpivot, count};
use rand::prelude::*;

use crate::interpreter::{Cell, Row, Table};
use crate::support::Bench;

const FLOWS: u64 = 60;
/// Joins and generators multiply rows, and the interpreter is quadratic.
const MAX_ROWS: usize = 300;

/// A pipe beside the rows that it must give. Fields named `t…` are text, and the others ints.
#[derive(Clone)]
struct Twin {
    pipe: Pipe,
    table: Table,
    /// Whether the manual promises the order of these rows.
    ordered: bool,
}

struct Maker {
    random: StdRng,
    files: Vec<(String, String)>,
    names: usize,
}

impl Maker {
    fn name(&mut self, kind: char) -> String {
        self.names += 1;
        format!("{kind}{}", self.names)
    }

    fn field(&mut self, table: &Table, kind: char) -> Option<String> {
        table
            .names
            .iter()
            .filter(|name| name.starts_with(kind))
            .choose(&mut self.random)
            .cloned()
    }

    fn source(&mut self) -> Twin {
        let (names, file) = (
            vec![self.name('i'), self.name('i'), self.name('t')],
            self.name('f') + ".csv",
        );
        let random = &mut self.random;
        let rows: Vec<Row> = (0..random.random_range(0..40))
            .map(|_| {
                let text = ["a", "b c", "c", "a b a", "é"]
                    .choose(random)
                    .unwrap()
                    .to_string();
                let text = if random.random_bool(0.1) {
                    Cell::Null
                } else {
                    Cell::Text(text)
                };
                vec![
                    random
                        .random_bool(0.85)
                        .then(|| random.random_range(0..6))
                        .into(),
                    Cell::Int(random.random_range(-9..9)),
                    text,
                ]
            })
            .collect();
        let lines: String = rows
            .iter()
            .map(|row| {
                row.iter()
                    .map(|cell| cell.spelled(""))
                    .collect::<Vec<_>>()
                    .join(",")
                    + "\n"
            })
            .collect();
        self.files
            .push((file.clone(), format!("{}\n{lines}", names.join(","))));
        let types = names
            .iter()
            .cloned()
            .zip([FieldType::Int, FieldType::Int, FieldType::Text])
            .collect();
        Twin {
            pipe: Pipe::read(Source::new(
                [file],
                ReadOptions {
                    types,
                    ..ReadOptions::default()
                },
            )),
            table: Table { names, rows },
            ordered: true,
        }
    }

    fn flow(&mut self, steps: usize) -> Twin {
        let mut twin = self.source();
        for _ in 0..steps {
            twin = self
                .step(twin.clone(), steps / 2)
                .filter(|next| next.table.rows.len() <= MAX_ROWS)
                .unwrap_or(twin);
        }
        twin
    }

    /// None if the step that was drawn does not fit these rows.
    fn step(&mut self, twin: Twin, depth: usize) -> Option<Twin> {
        let Twin {
            pipe,
            table,
            ordered,
        } = twin.clone();
        let (a, b) = (self.field(&table, 'i')?, self.field(&table, 'i')?);
        let (at_a, at_b, any) = (
            table.place(&a),
            table.place(&b),
            table.names.choose(&mut self.random)?.clone(),
        );
        let (number, descending) = (self.random.random_range(0..5), self.random.random());
        let order = |name: &str| format!("{name} {}", if descending { "desc" } else { "asc" });
        let (pipe, table, ordered) = match self.random.random_range(0..17) {
            0 => (
                pipe.filter(format!("{a} <> {number}")),
                table.filter(|row| row[at_a].int().is_some_and(|a| a != number)),
                ordered,
            ),
            1 => {
                let name = self.name('i');
                let value = |row: &Row| {
                    vec![
                        row[at_a]
                            .int()
                            .zip(row[at_b].int())
                            .map(|(a, b)| (a * 2 - b) % 5)
                            .into(),
                    ]
                };
                (
                    pipe.derive(&name, format!("({a} * 2 - {b}) % 5")),
                    table.generate(&name, value),
                    ordered,
                )
            }
            2 => {
                let mut names = table.names.clone();
                names.retain(|name| *name == a || self.random.random());
                names.shuffle(&mut self.random);
                (pipe.select(&names), table.select(&names), ordered)
            }
            3 => {
                let (text, name) = (self.field(&table, 't')?, self.name('t'));
                let place = table.place(&text);
                let tokens = |row: &Row| {
                    row[place]
                        .spelled("")
                        .split_whitespace()
                        .map(|token| Cell::Text(token.into()))
                        .collect()
                };
                (
                    pipe.split(Split::on(text, " ", &name)),
                    table.generate(&name, tokens),
                    ordered,
                )
            }
            4 if a != b => {
                let (name, value) = (self.name('t'), self.name('i'));
                let named = table.generate(&name, |_| {
                    vec![Cell::Text(a.clone()), Cell::Text(b.clone())]
                });
                let long = named.generate(&value, |row| {
                    vec![
                        row[if row.last() == Some(&Cell::Text(a.clone())) {
                            at_a
                        } else {
                            at_b
                        }]
                        .clone(),
                    ]
                });
                let names: Vec<String> = long
                    .names
                    .iter()
                    .filter(|name| **name != a && **name != b)
                    .cloned()
                    .collect();
                (
                    pipe.unpivot(Unpivot::fields([&a, &b]).to(name, value)),
                    long.select(&names),
                    ordered,
                )
            }
            5 => (
                pipe.sort([order(&any)]),
                table.sort(&any, descending),
                ordered,
            ),
            6 if ordered => {
                let rows = table
                    .rows
                    .iter()
                    .take(number as usize * 4)
                    .cloned()
                    .collect();
                (
                    pipe.limit(number as usize * 4),
                    Table { rows, ..table },
                    true,
                )
            }
            7 if ordered => {
                let firsts = table.sort(&any, descending).firsts(&a, 2).sort(&a, false);
                (pipe.group_by([&a]).top(2, [order(&any)]), firsts, true)
            }
            8 if ordered => (pipe.distinct([&any]), table.firsts(&any, 1), false),
            9 => {
                let names = [self.name('i'), self.name('i'), self.name('i')];
                let groups = pipe
                    .group_by([&any])
                    .every(&names[0], count())
                    .every(&names[1], format!("sum({b})"));
                (
                    groups.every(&names[2], format!("max({b})")).into(),
                    table.group(&any, &b, names),
                    true,
                )
            }
            10 => (pipe.partition([&a], number as usize + 1), table, false),
            11 => {
                let again = pipe.filter(format!("{a} > 1")).sort([order(&b)]);
                let more = table
                    .clone()
                    .filter(|row| row[at_a].int() > Some(1))
                    .sort(&b, descending);
                (
                    pipe.merge([&again]),
                    Table {
                        rows: [table.rows, more.rows].concat(),
                        ..table
                    },
                    ordered,
                )
            }
            12 if ordered => {
                let (name, mut rows) = (self.name('i'), table.rows.clone());
                for (at, row) in rows.iter_mut().enumerate() {
                    row.push(Cell::Int(
                        table.rows[..=at]
                            .iter()
                            .filter(|earlier| earlier[at_a] == table.rows[at][at_a])
                            .count() as i64,
                    ));
                }
                (
                    pipe.derive(&name, format!("row_number() over (partition by {a})")),
                    Table {
                        names: [table.names, vec![name]].concat(),
                        rows,
                    },
                    true,
                )
            }
            13 => {
                let query = format!(
                    "SELECT * FROM input WHERE {a} IS NOT NULL ORDER BY {}",
                    order(&any)
                );
                (
                    pipe.sql(query.as_str()),
                    table
                        .filter(|row| row[at_a] != Cell::Null)
                        .sort(&any, descending),
                    ordered,
                )
            }
            14 => {
                let trapped = pipe
                    .filter(format!("12 / {a} > 2"))
                    .trap(flumen_graph::Trap {
                        path: self.name('f') + ".csv",
                        max: "100%".parse().ok(),
                    });
                (
                    trapped,
                    table.filter(|row| row[at_a].int().is_some_and(|a| (1..6).contains(&a))),
                    ordered,
                )
            }
            15 => {
                let other = self.flow(depth);
                return self.join(twin, &a, other);
            }
            16 => {
                let names = [self.name('i'), self.name('i'), self.name('i')];
                let groups = pipe
                    .group_by([&a])
                    .every(&names[0], count())
                    .every(&names[1], format!("sum({b})"))
                    .every(&names[2], format!("max({b})"));
                let table =
                    twin.table
                        .clone()
                        .join(&table.group(&a, &b, names), &a, How::Full, false);
                (
                    pipe.join(&groups, Join::on([&a]).how(How::Full)),
                    table,
                    false,
                )
            }
            _ => return None,
        };
        Some(Twin {
            pipe,
            table,
            ordered,
        })
    }

    fn join(&mut self, left: Twin, key: &str, mut right: Twin) -> Option<Twin> {
        let other = self.field(&right.table, 'i')?;
        let place = right.table.place(&other);
        right.table.names[place] = key.into();
        let how = *[
            How::Inner,
            How::Left,
            How::Right,
            How::Full,
            How::Semi,
            How::Anti,
        ]
        .choose(&mut self.random)?;
        let (join, nulls_match) = (Join::on([key]).how(how), self.random.random());
        let pipe = left.pipe.join(
            &right.pipe.rename(other, key),
            if nulls_match {
                join.nulls_match()
            } else {
                join
            },
        );
        Some(Twin {
            pipe,
            table: left.table.join(&right.table, key, how, nulls_match),
            ordered: false,
        })
    }
}

#[test]
fn random_flows_give_the_interpreters_rows() {
    let flows = std::env::var("FLUMEN_TEST_FLOWS").map_or(FLOWS, |flows| flows.parse().unwrap());
    let benches = [(1, 8192), (2, 1), (5, 7)].map(|(parallelism, batch_size)| {
        Bench::with(Settings {
            parallelism,
            batch_size,
            ..Settings::default()
        })
    });
    for seed in 0..flows {
        let mut maker = Maker {
            random: StdRng::seed_from_u64(seed),
            files: Vec::new(),
            names: 0,
        };
        let Twin {
            pipe,
            table,
            ordered,
        } = maker.flow(2 + seed as usize % 7);
        let rows = table.rows.iter().map(|row| {
            row.iter()
                .map(|cell| cell.spelled("-"))
                .collect::<Vec<_>>()
                .join(" ")
        });
        let mut expected: Vec<String> = [table.names.join(" ")].into_iter().chain(rows).collect();
        for bench in &benches {
            for (name, content) in &maker.files {
                drop(bench.file(name, content));
            }
            let case = format!(
                "seed {seed} at {}: {:#?}",
                bench.engine.settings().parallelism,
                Pipe::upstream([&pipe], |_| false)
            );
            let mut found = bench
                .table(&pipe)
                .unwrap_or_else(|error| panic!("{case}\n{error}"));
            if !ordered {
                found[1..].sort();
                expected[1..].sort();
            }
            assert_eq!(found, expected, "{case}");
        }
    }
}
