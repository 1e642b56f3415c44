//! Random flows give the interpreter's rows, however the work is cut.
//!
//! `FLUMEN_TEST_FLOWS=1000` tries more of them.

use std::collections::BTreeSet;

use flumen_exec::Settings;
use flumen_graph::{How, Join, Pipe, ReadOptions, Source, Split, Trap, Unpivot};
use rand::prelude::*;

use crate::interpreter::{AggregateCall, Datum, DatumRow, DatumTable};
use crate::support::TestEngine;

const FLOWS: u64 = 80;
/// Joins and generators multiply rows, and the interpreter is quadratic.
const MAX_ROWS: usize = 300;

// The name of a field starts with the letter of its type.
const INT: char = 'i';
const DECIMAL: char = 'n';
const FLOAT: char = 'r';
const DATE: char = 'd';
const TEXT: char = 't';
const NUMBERS: &[char] = &[INT, DECIMAL, FLOAT];
const ANY_TYPE: &[char] = &[INT, DECIMAL, FLOAT, DATE, TEXT];

fn type_of(field: &str) -> char {
    field.chars().next().unwrap()
}

/// A pipe beside the rows that it must give.
#[derive(Clone)]
struct FlowCase {
    pipe: Pipe,
    table: DatumTable,
    /// Whether the manual promises the order of these rows.
    is_ordered: bool,
}

impl FlowCase {
    /// The case after a step that keeps whatever order its input has.
    fn keeping_order(&self, pipe: Pipe, table: DatumTable) -> Option<Self> {
        Some(Self {
            pipe,
            table,
            is_ordered: self.is_ordered,
        })
    }

    fn ordered(pipe: Pipe, table: DatumTable) -> Option<Self> {
        Some(Self {
            pipe,
            table,
            is_ordered: true,
        })
    }

    fn unordered(pipe: Pipe, table: DatumTable) -> Option<Self> {
        Some(Self {
            pipe,
            table,
            is_ordered: false,
        })
    }

    /// The case itself, for a step whose rows depend on the order of its input.
    fn if_ordered(&self) -> Option<&Self> {
        self.is_ordered.then_some(self)
    }
}

/// Adds a step to a case, or returns `None` if the step does not fit its fields or its order.
type AddStep = fn(&mut FlowGenerator, &FlowCase) -> Option<FlowCase>;

type DatumComparison = fn(&Datum, &Datum) -> bool;

const STEPS: &[AddStep] = &[
    FlowGenerator::filter,
    FlowGenerator::filter_with_trap,
    FlowGenerator::derive_int,
    FlowGenerator::derive_sum,
    FlowGenerator::derive_date,
    FlowGenerator::select,
    FlowGenerator::split,
    FlowGenerator::unpivot,
    FlowGenerator::sort,
    FlowGenerator::sort_in_sql,
    FlowGenerator::limit,
    FlowGenerator::top,
    FlowGenerator::distinct,
    FlowGenerator::group,
    FlowGenerator::partition,
    FlowGenerator::merge_with_itself,
    FlowGenerator::row_number,
    FlowGenerator::rows_frame,
    FlowGenerator::range_frame,
    FlowGenerator::in_subquery,
    FlowGenerator::exists_subquery,
    FlowGenerator::scalar_subquery,
    FlowGenerator::join,
    FlowGenerator::join_with_its_groups,
];

struct FlowGenerator {
    random: StdRng,
    /// The name and content of each file that the flow reads.
    files: Vec<(String, String)>,
    names_made: usize,
    /// The most steps that the other side of a join may have.
    side_steps: usize,
    /// The indices in [`STEPS`] of those that were added to a case with rows.
    steps_used: BTreeSet<usize>,
}

/// Drawing names, fields and whole flows.
impl FlowGenerator {
    fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            files: Vec::new(),
            names_made: 0,
            side_steps: 0,
            steps_used: BTreeSet::new(),
        }
    }

    fn new_name(&mut self, letter: char) -> String {
        self.names_made += 1;
        format!("{letter}{}", self.names_made)
    }

    /// A field of one of these types, with its column.
    fn field(&mut self, case: &FlowCase, types: &[char]) -> Option<(String, usize)> {
        let fields = case.table.names.iter().cloned().zip(0..);
        let fitting = fields.filter(|(name, _)| types.contains(&type_of(name)));
        fitting.choose(&mut self.random)
    }

    /// A key to sort by: its text, its field, and whether it descends.
    fn sort_key(&mut self, case: &FlowCase) -> Option<(String, String, bool)> {
        let (field, _) = self.field(case, ANY_TYPE)?;
        let descending = self.random.random();
        let direction = if descending { "desc" } else { "asc" };
        Some((format!("{field} {direction}"), field, descending))
    }

    /// A count, a sum and a maximum, each with a new name of the right type.
    fn aggregates(&mut self, case: &FlowCase) -> Option<[(String, AggregateCall); 3]> {
        let (summed, _) = self.field(case, NUMBERS)?;
        let (any, _) = self.field(case, ANY_TYPE)?;
        Some([
            (self.new_name(INT), AggregateCall::CountRows),
            (self.new_name(type_of(&summed)), AggregateCall::Sum(summed)),
            (self.new_name(type_of(&any)), AggregateCall::Max(any)),
        ])
    }

    fn aggregate(&mut self, case: &FlowCase) -> Option<(String, AggregateCall)> {
        self.aggregates(case)?.choose(&mut self.random).cloned()
    }

    /// There are few different values, so that keys repeat and meet.
    fn value(&mut self, letter: char) -> Datum {
        if self.random.random_bool(0.1) {
            return Datum::Null;
        }
        let number = self.random.random_range(-3..6);
        match letter {
            INT => Datum::Int(number),
            DECIMAL => Datum::Decimal {
                hundredths: number * 35,
            },
            FLOAT => Datum::Float { quarters: number },
            // Around 29 February 2024.
            DATE => Datum::Date {
                days_since_1970: 19_782 + number,
            },
            _ => {
                let texts = ["a", "b c", "c", "a b a", "é"];
                Datum::Text(texts.choose(&mut self.random).unwrap().to_string())
            }
        }
    }

    fn source(&mut self) -> FlowCase {
        let fields = [
            (INT, "int"),
            (INT, "int"),
            (DECIMAL, "decimal(9,2)"),
            (FLOAT, "float"),
            (DATE, "date"),
            (TEXT, "text"),
        ];
        let mut options = ReadOptions::default();
        let mut names = Vec::new();
        for (letter, type_name) in fields {
            let name = self.new_name(letter);
            let field_type = type_name.parse().unwrap();
            options.types.insert(name.clone(), field_type);
            names.push(name);
        }
        let mut rows = Vec::new();
        for _ in 0..self.random.random_range(0..40) {
            let row = fields.map(|(letter, _)| self.value(letter));
            // A reader skips a row with no value.
            if !row.iter().all(Datum::is_null) {
                rows.push(row.to_vec());
            }
        }
        let table = DatumTable { names, rows };
        let file = self.new_name('f') + ".csv";
        let content = table.to_lines(",", "").join("\n") + "\n";
        self.files.push((file.clone(), content));
        FlowCase {
            pipe: Pipe::read(Source::new([file], options)),
            table,
            is_ordered: true,
        }
    }

    /// A source and up to so many steps.
    fn flow(&mut self, steps: usize) -> FlowCase {
        let mut case = self.source();
        for _ in 0..steps {
            self.side_steps = steps / 2;
            let step = self.random.random_range(0..STEPS.len());
            if let Some(next) = STEPS[step](self, &case)
                && next.table.rows.len() <= MAX_ROWS
            {
                if !case.table.rows.is_empty() {
                    self.steps_used.insert(step);
                }
                case = next;
            }
        }
        case
    }
}

/// The steps, each once for the engine and once for the interpreter.
impl FlowGenerator {
    fn filter(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (field, column) = self.field(case, ANY_TYPE)?;
        let bound = case.table.rows.choose(&mut self.random)?[column].clone();
        let comparisons: [(&str, DatumComparison); 3] =
            [("<>", Datum::ne), ("<=", Datum::le), (">=", Datum::ge)];
        let (operator, holds) = comparisons.choose(&mut self.random)?;
        let passes = |value: &Datum| !value.is_null() && !bound.is_null() && holds(value, &bound);
        case.keeping_order(
            case.pipe
                .filter(format!("{field} {operator} {}", bound.to_sql())),
            case.table.filter(|row| passes(&row[column])),
        )
    }

    /// The rows that divide by zero go to the trap.
    fn filter_with_trap(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (field, column) = self.field(case, &[INT])?;
        let trap = Trap {
            path: self.new_name('f') + ".csv",
            max: "100%".parse().ok(),
        };
        let passes = |row: &DatumRow| matches!(row[column].int(), Some(1..6));
        case.keeping_order(
            case.pipe.filter(format!("12 / {field} > 2")).trap(trap),
            case.table.filter(passes),
        )
    }

    fn derive_int(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (a, a_column) = self.field(case, &[INT])?;
        let (b, b_column) = self.field(case, &[INT])?;
        let name = self.new_name(INT);
        let value = |row: &DatumRow| Some((row[a_column].int()? * 2 - row[b_column].int()?) % 5);
        case.keeping_order(
            case.pipe.derive(&name, format!("({a} * 2 - {b}) % 5")),
            case.table.derive(&name, |row| value(row).into()),
        )
    }

    fn derive_sum(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (a, a_column) = self.field(case, &[DECIMAL, FLOAT])?;
        let (b, b_column) = self.field(case, &[type_of(&a), INT])?;
        let name = self.new_name(type_of(&a));
        let sum = |row: &DatumRow| row[a_column].plus(&row[b_column]);
        case.keeping_order(
            case.pipe.derive(&name, format!("{a} + {b}")),
            case.table.derive(&name, sum),
        )
    }

    fn derive_date(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (date, column) = self.field(case, &[DATE])?;
        let days = self.random.random_range(1..4);
        let name = self.new_name(DATE);
        let later = |row: &DatumRow| row[column].plus(&Datum::Int(days));
        case.keeping_order(
            case.pipe
                .derive(&name, format!("{date} + interval '{days} days'")),
            case.table.derive(&name, later),
        )
    }

    fn select(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (kept, _) = self.field(case, &[INT])?;
        let mut names = case.table.names.clone();
        names.retain(|name| *name == kept || self.random.random());
        names.shuffle(&mut self.random);
        case.keeping_order(case.pipe.select(&names), case.table.select(&names))
    }

    fn split(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (text, column) = self.field(case, &[TEXT])?;
        let name = self.new_name(TEXT);
        let tokens = |row: &DatumRow| {
            let text = row[column].to_text("");
            let words = text.split_whitespace();
            words.map(|word| Datum::Text(word.into())).collect()
        };
        case.keeping_order(
            case.pipe.split(Split::on(text, " ", &name)),
            case.table.generate(&name, tokens),
        )
    }

    fn unpivot(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (a, _) = self.field(case, &[INT])?;
        let (b, _) = self.field(case, &[INT])?;
        if a == b {
            return None;
        }
        let name = self.new_name(TEXT);
        let value = self.new_name(INT);
        let both_names = vec![Datum::Text(a.clone()), Datum::Text(b.clone())];
        let named = case.table.generate(&name, |_| both_names.clone());
        let long = named.derive(&value, |row| {
            let field = row[named.column(&name)].to_text("");
            row[named.column(&field)].clone()
        });
        let mut names = long.names.clone();
        names.retain(|name| *name != a && *name != b);
        case.keeping_order(
            case.pipe.unpivot(Unpivot::fields([a, b]).to(name, value)),
            long.select(&names),
        )
    }

    /// The ties of a sort follow the order of its input, so a sort promises no more than that did.
    fn sort(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (key, field, descending) = self.sort_key(case)?;
        case.keeping_order(case.pipe.sort([key]), case.table.sort(&field, descending))
    }

    fn sort_in_sql(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (tested, column) = self.field(case, ANY_TYPE)?;
        let (key, field, descending) = self.sort_key(case)?;
        let query = format!("SELECT * FROM input WHERE {tested} IS NOT NULL ORDER BY {key}");
        let present = case.table.filter(|row| !row[column].is_null());
        case.keeping_order(
            case.pipe.sql(query.as_str()),
            present.sort(&field, descending),
        )
    }

    fn limit(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let case = case.if_ordered()?;
        let count = self.random.random_range(0..17);
        FlowCase::ordered(case.pipe.limit(count), case.table.limit(count))
    }

    fn top(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (by, _) = self.field(case.if_ordered()?, ANY_TYPE)?;
        let (key, field, descending) = self.sort_key(case)?;
        let firsts = case.table.sort(&field, descending).first_of_each(&by, 2);
        FlowCase::ordered(
            case.pipe.group_by([&by]).top(2, [key]),
            firsts.sort(&by, false),
        )
    }

    fn distinct(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (key, _) = self.field(case.if_ordered()?, ANY_TYPE)?;
        FlowCase::unordered(
            case.pipe.distinct([&key]),
            case.table.first_of_each(&key, 1),
        )
    }

    fn group(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (key, _) = self.field(case, ANY_TYPE)?;
        let aggregates = self.aggregates(case)?;
        let [(first_name, first), others @ ..] = &aggregates;
        let mut groups = case.pipe.group_by([&key]).every(first_name, first.to_sql());
        for (name, call) in others {
            groups = groups.every(name, call.to_sql());
        }
        FlowCase::ordered(groups.into(), case.table.group(&key, &aggregates))
    }

    fn partition(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (key, _) = self.field(case, ANY_TYPE)?;
        let count = self.random.random_range(1..6);
        FlowCase::unordered(case.pipe.partition([key], count), case.table.clone())
    }

    fn merge_with_itself(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let filtered = self.filter(case)?;
        let more = self.sort(&filtered)?;
        case.keeping_order(case.pipe.merge([&more.pipe]), case.table.merge(&more.table))
    }

    fn row_number(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (by, _) = self.field(case.if_ordered()?, ANY_TYPE)?;
        let name = self.new_name(INT);
        let number = |_: &[&DatumRow], position: usize| Datum::Int(position as i64 + 1);
        FlowCase::ordered(
            case.pipe
                .derive(&name, format!("row_number() over (partition by {by})")),
            case.table.window(&name, &by, None, number),
        )
    }

    fn rows_frame(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (by, _) = self.field(case.if_ordered()?, ANY_TYPE)?;
        let (key, field, descending) = self.sort_key(case)?;
        let (name, call) = self.aggregate(case)?;
        let before = self.random.random_range(0..3);
        let after = self.random.random_range(0..3);
        let expression = format!(
            "{} over (partition by {by} order by {key} \
             rows between {before} preceding and {after} following)",
            call.to_sql()
        );
        let value = |rows: &[&DatumRow], position: usize| {
            let frame = position.saturating_sub(before)..rows.len().min(position + after + 1);
            case.table.aggregate(&call, rows[frame].iter().copied())
        };
        let order = Some((field.as_str(), descending));
        FlowCase::ordered(
            case.pipe.derive(&name, expression),
            case.table.window(&name, &by, order, value),
        )
    }

    /// The frame of a row whose key is null is the rows whose key is null.
    fn range_frame(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (by, _) = self.field(case, ANY_TYPE)?;
        let (key, column) = self.field(case, &[INT])?;
        let (name, call) = self.aggregate(case)?;
        let expression = format!(
            "{} over (partition by {by} order by {key} range between 2 preceding and current row)",
            call.to_sql()
        );
        let value = |rows: &[&DatumRow], position: usize| {
            let last = &rows[position][column];
            let frame = last.plus(&Datum::Int(-2))..=last.clone();
            let in_frame = rows.iter().filter(|row| frame.contains(&row[column]));
            case.table.aggregate(&call, in_frame.copied())
        };
        case.keeping_order(
            case.pipe.derive(&name, expression),
            case.table.window(&name, &by, None, value),
        )
    }

    /// `NOT IN` holds if there is no member, or if no member is equal and nothing is null.
    fn in_subquery(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let other = self.source();
        let other = self.filter(&other)?;
        let (field, column) = self.field(case, ANY_TYPE)?;
        let (member, member_column) = self.field(&other, &[type_of(&field)])?;
        let is_negated = self.random.random();
        let operator = if is_negated { "NOT IN" } else { "IN" };
        let query = format!("SELECT * FROM a WHERE {field} {operator} (SELECT {member} FROM b)");
        let holds = |row: &DatumRow| {
            let value = &row[column];
            let mut members = other.table.rows.iter().map(|row| &row[member_column]);
            if is_negated {
                members.all(|member| !member.is_null() && !value.is_null() && member != value)
            } else {
                members.any(|member| member.equals(value))
            }
        };
        FlowCase::unordered(
            Pipe::query(query.as_str(), [("a", &case.pipe), ("b", &other.pipe)]),
            case.table.filter(holds),
        )
    }

    fn exists_subquery(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let (key, key_column) = self.field(case, ANY_TYPE)?;
        let (field, column) = self.field(case, ANY_TYPE)?;
        let is_negated = self.random.random();
        let operator = if is_negated { "NOT EXISTS" } else { "EXISTS" };
        let query = format!(
            "SELECT * FROM input a WHERE {operator} \
             (SELECT 1 FROM input b WHERE b.{key} = a.{key} AND b.{field} > a.{field})"
        );
        let has_larger = |a: &DatumRow| {
            case.table.rows.iter().any(|b| {
                b[key_column].equals(&a[key_column])
                    && !b[column].is_null()
                    && b[column] > a[column]
            })
        };
        FlowCase::unordered(
            case.pipe.sql(query.as_str()),
            case.table.filter(|row| has_larger(row) != is_negated),
        )
    }

    fn scalar_subquery(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let other = self.source();
        let (outer_key, outer_column) = self.field(case, ANY_TYPE)?;
        let (inner_key, inner_column) = self.field(&other, &[type_of(&outer_key)])?;
        let (name, call) = self.aggregate(&other)?;
        let query = format!(
            "SELECT *, (SELECT {} FROM b WHERE {inner_key} = a.{outer_key}) AS {name} FROM a",
            call.to_sql()
        );
        let value = |outer: &DatumRow| {
            let rows = other.table.rows.iter();
            let tied = rows.filter(|inner| inner[inner_column].equals(&outer[outer_column]));
            other.table.aggregate(&call, tied)
        };
        FlowCase::unordered(
            Pipe::query(query.as_str(), [("a", &case.pipe), ("b", &other.pipe)]),
            case.table.derive(&name, value),
        )
    }

    fn join(&mut self, left: &FlowCase) -> Option<FlowCase> {
        let (key, _) = self.field(left, ANY_TYPE)?;
        let mut right = self.flow(self.side_steps);
        let (right_key, right_column) = self.field(&right, &[type_of(&key)])?;
        right.pipe = right.pipe.rename(right_key, &key);
        right.table.names[right_column] = key.clone();

        use How::*;
        let how = *[Inner, Left, Right, Full, Semi, Anti].choose(&mut self.random)?;
        let nulls_match = self.random.random();
        let mut join = Join::on([&key]).how(how);
        if nulls_match {
            join = join.nulls_match();
        }
        FlowCase::unordered(
            left.pipe.join(&right.pipe, join),
            left.table.join(&right.table, &key, how, nulls_match),
        )
    }

    fn join_with_its_groups(&mut self, case: &FlowCase) -> Option<FlowCase> {
        let groups = self.group(case)?;
        let key = &groups.table.names[0];
        FlowCase::unordered(
            case.pipe.join(&groups.pipe, Join::on([key]).how(How::Full)),
            case.table.join(&groups.table, key, How::Full, false),
        )
    }
}

#[test]
fn random_flows_give_the_interpreters_rows() {
    let flows = std::env::var("FLUMEN_TEST_FLOWS").map_or(FLOWS, |flows| flows.parse().unwrap());
    let engines = [(1, 8192), (2, 1), (5, 7)].map(|(parallelism, batch_size)| {
        TestEngine::with(Settings {
            parallelism,
            batch_size,
            ..Settings::default()
        })
    });
    let mut steps_used = BTreeSet::new();
    for seed in 0..flows {
        let mut generator = FlowGenerator::new(seed);
        let case = generator.flow(2 + seed as usize % 7);
        steps_used.extend(generator.steps_used);
        for engine in &engines {
            for (name, content) in &generator.files {
                engine.put(name, content);
            }
            assert_gives_its_rows(engine, &case, seed);
        }
    }
    if flows >= FLOWS {
        assert_eq!(steps_used, (0..STEPS.len()).collect(), "a step is untried");
    }
}

fn assert_gives_its_rows(engine: &TestEngine, case: &FlowCase, seed: u64) {
    let parallelism = engine.engine.settings().parallelism;
    let steps = Pipe::upstream([&case.pipe], |_| false);
    let context = format!("seed {seed} at parallelism {parallelism}: {steps:#?}");

    let mut expected = case.table.to_lines(" ", "-");
    let mut found = match engine.table(&case.pipe) {
        Ok(lines) => lines,
        Err(error) => panic!("{context}\n{error}"),
    };
    if !case.is_ordered {
        expected[1..].sort();
        found[1..].sort();
    }
    assert_eq!(found, expected, "{context}");
}
