//! The steps, as methods of a pipe.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::operation::closures::{FlatMap, Keep};
use crate::{
    Command, Expr, FieldType, GroupBy, IntoCode, Join, Kept, Location, Memory, Missing, Op, Parse,
    Pipe, Query, Sink, SortKey, Source, Split, Step, Table, Trap, Unpivot, to_batch,
};

pub(crate) fn strings(items: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

pub(crate) fn sort_keys(order: impl IntoIterator<Item: Into<SortKey>>) -> Vec<SortKey> {
    order.into_iter().map(Into::into).collect()
}

/// Sources.
impl Pipe {
    /// The rows of a file, a folder, a glob or a URL.
    #[track_caller]
    pub fn read(source: impl Into<Source>) -> Self {
        Self::new(
            Step::Read(Box::new(source.into())),
            Vec::new(),
            Location::caller(),
        )
    }

    /// A row for each of the program's structs.
    #[track_caller]
    pub fn from_rows<T: Serialize + DeserializeOwned + 'static>(
        rows: impl IntoIterator<Item = T>,
    ) -> Self {
        let batch = to_batch(&rows.into_iter().collect::<Vec<T>>());
        let memory = Memory(Arc::new(batch.map(|batch| (batch.schema(), vec![batch]))));
        Self::new(Step::Rows(memory), Vec::new(), Location::caller())
    }

    /// The rows of Arrow batches.
    #[track_caller]
    pub fn from_batches(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        let memory = Memory(Arc::new(Ok((schema, batches.into_iter().collect()))));
        Self::new(Step::Rows(memory), Vec::new(), Location::caller())
    }

    /// A SELECT over the named pipes, and over files as in `FROM 'data/*.csv'`.
    #[track_caller]
    pub fn query<'a>(
        query: impl Into<Query>,
        pipes: impl IntoIterator<Item = (&'a str, &'a Pipe)>,
    ) -> Self {
        let query = query.into();
        let location = query.text().location().clone();
        let pipes: Vec<_> = pipes.into_iter().collect();
        // A query that does not parse, or names an unknown table, is reported when it is bound.
        let inputs =
            query
                .tables()
                .unwrap_or_default()
                .into_iter()
                .filter_map(|table| match table {
                    Table::Path(path) => Some((
                        path.clone(),
                        Self::new(
                            Step::Read(Box::new(path.into())),
                            Vec::new(),
                            location.clone(),
                        ),
                    )),
                    Table::Named(name) => {
                        let (_, pipe) = pipes
                            .iter()
                            .find(|(known, _)| known.eq_ignore_ascii_case(&name))?;
                        Some((name, (*pipe).clone()))
                    }
                });
        let (tables, inputs) = inputs.unzip();
        Self::new(Step::Sql { query, tables }, inputs, location)
    }
}

/// Narrow steps: each row is handled where it is, and input order is kept.
impl Pipe {
    #[track_caller]
    fn then(&self, step: Step) -> Self {
        Self::new(step, vec![self.clone()], Location::caller())
    }

    /// Keeps the rows for which `condition` is true.
    #[track_caller]
    pub fn filter(&self, condition: impl Into<Expr>) -> Self {
        self.then(Step::Filter(condition.into()))
    }

    /// Appends a field, or replaces it in place. Window functions work.
    #[track_caller]
    pub fn derive(&self, field: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.then(Step::Derive(vec![(field.into(), value.into())]))
    }

    /// Keeps these fields, in this order.
    #[track_caller]
    pub fn select(&self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.then(Step::Select(strings(fields)))
    }

    /// Leaves these fields out.
    #[track_caller]
    pub fn drop(&self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.then(Step::Drop(strings(fields)))
    }

    /// Gives a field another name.
    #[track_caller]
    pub fn rename(&self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.then(Step::Rename(vec![(old.into(), new.into())]))
    }

    /// Gives a field another type. A value that does not fit it exactly is a bad row.
    #[track_caller]
    pub fn cast(&self, field: impl Into<String>, to: FieldType) -> Self {
        self.then(Step::Cast(vec![(field.into(), to)]))
    }

    /// Appends a field per named group of a regular expression. No match is a bad row.
    #[track_caller]
    pub fn parse(&self, parse: Parse) -> Self {
        self.then(Step::Parse(parse))
    }

    /// A row for each non-empty token of a text field.
    #[track_caller]
    pub fn split(&self, split: Split) -> Self {
        self.then(Step::Split(split))
    }

    /// A row for each element of a list field, which the element replaces.
    #[track_caller]
    pub fn explode(&self, field: impl Into<String>) -> Self {
        self.then(Step::Explode(field.into()))
    }

    /// Replaces some fields with a name and a value: one row for each, in order.
    #[track_caller]
    pub fn unpivot(&self, unpivot: Unpivot) -> Self {
        self.then(Step::Unpivot(unpivot))
    }

    /// Keeps about `fraction` of the rows: the same ones for the same seed and input.
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Self {
        self.then(Step::Sample { fraction, seed })
    }

    /// Makes a bad row of each for which `condition` is false or null.
    #[track_caller]
    pub fn assert(&self, condition: impl Into<Expr>) -> Self {
        self.then(Step::Assert(condition.into()))
    }

    /// Streams each partition through a program, as CSV with a header both ways.
    #[track_caller]
    pub fn command(&self, command: Command) -> Self {
        self.then(Step::Command(command))
    }

    /// Applies a [`Function`](crate::Function), a [`Filter`](crate::Filter) or a [`Generator`](crate::Generator).
    #[track_caller]
    pub fn each<Kind>(&self, code: impl IntoCode<Kind>) -> Self {
        self.apply(Op::unnamed(code))
    }

    /// Applies an operation from [`Operations::get`](crate::Operations::get).
    #[track_caller]
    pub fn apply(&self, op: Op) -> Self {
        self.then(Step::Each(op))
    }

    /// Replaces each row with the struct that `map` makes of it. A row that does not fit `In` is a bad row.
    #[track_caller]
    pub fn map<In, Out>(&self, map: impl Fn(In) -> Out + Send + Sync + 'static) -> Self
    where
        In: DeserializeOwned + 'static,
        Out: Serialize + DeserializeOwned + 'static,
    {
        self.flat_map(move |row| [map(row)])
    }

    /// As [`map`](Self::map); an error makes a bad row.
    #[track_caller]
    pub fn try_map<In, Out, Why: Display>(
        &self,
        map: impl Fn(In) -> Result<Out, Why> + Send + Sync + 'static,
    ) -> Self
    where
        In: DeserializeOwned + 'static,
        Out: Serialize + DeserializeOwned + 'static,
    {
        self.each(FlatMap::new(move |row, out: &mut Vec<Out>| {
            map(row)
                .map(|made| out.push(made))
                .map_err(|why| why.to_string())
        }))
    }

    /// Replaces each row with any number of structs.
    #[track_caller]
    pub fn flat_map<In, Out, Many>(&self, map: impl Fn(In) -> Many + Send + Sync + 'static) -> Self
    where
        In: DeserializeOwned + 'static,
        Out: Serialize + DeserializeOwned + 'static,
        Many: IntoIterator<Item = Out>,
    {
        self.each(FlatMap::new(move |row, out: &mut Vec<Out>| {
            out.extend(map(row));
            Ok(())
        }))
    }

    /// Keeps, with all their fields, the rows for which `keep` is true.
    #[track_caller]
    pub fn filter_with<In: DeserializeOwned + 'static>(
        &self,
        keep: impl Fn(In) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.each(Keep::new(keep))
    }
}

/// Steps that gather rows.
impl Pipe {
    /// Gathers the rows by these fields; with none, into one group.
    #[track_caller]
    pub fn group_by(&self, fields: impl IntoIterator<Item: Into<String>>) -> GroupBy {
        GroupBy::new(self, strings(fields))
    }

    /// All rows as one group.
    #[track_caller]
    pub fn group_all(&self) -> GroupBy {
        GroupBy::new(self, Vec::new())
    }

    /// One struct per key, made by combining pairs in no fixed order: `reduce` must be associative and commutative.
    #[track_caller]
    pub fn reduce_by_key<T>(
        &self,
        key: impl IntoIterator<Item: Into<String>>,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        self.group_by(key).reduce(reduce)
    }

    /// The first `count` rows in `order`. See [`GroupBy::top`] for those of each group.
    #[track_caller]
    pub fn top(&self, count: usize, order: impl IntoIterator<Item: Into<SortKey>>) -> Self {
        self.group_all().top(count, order)
    }

    /// The first row for each value of these fields; with none, of all fields.
    #[track_caller]
    pub fn distinct(&self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.then(Step::Distinct(strings(fields)))
    }

    /// Makes a bad row of each repeat of a key.
    #[track_caller]
    pub fn assert_unique(&self, key: impl IntoIterator<Item: Into<String>>) -> Self {
        self.then(Step::Unique(strings(key)))
    }

    /// Joins this pipe, on the left, with another. Keys of the same name become one field.
    #[track_caller]
    pub fn join(&self, right: &Pipe, join: Join) -> Self {
        Self::new(
            Step::Join(join),
            vec![self.clone(), right.clone()],
            Location::caller(),
        )
    }

    /// Appends the rows of other pipes, matching fields by name.
    #[track_caller]
    pub fn merge<'a>(&'a self, others: impl IntoIterator<Item = &'a Pipe>) -> Self {
        self.merge_with(others, Missing::Refuse)
    }

    /// As [`merge`](Self::merge), saying what to do where pipes each have a field that another lacks.
    #[track_caller]
    pub fn merge_with<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a Pipe>,
        missing: Missing,
    ) -> Self {
        Self::new(
            Step::Merge(missing),
            [self].into_iter().chain(others).cloned().collect(),
            Location::caller(),
        )
    }

    /// Sorts stably, by bytes for text, with nulls last.
    #[track_caller]
    pub fn sort(&self, order: impl IntoIterator<Item: Into<SortKey>>) -> Self {
        self.then(Step::Sort(sort_keys(order)))
    }

    /// The first `count` rows.
    #[track_caller]
    pub fn limit(&self, count: usize) -> Self {
        self.then(Step::Limit(count))
    }

    /// Spreads the rows over `count` partitions by these fields; with none, evenly.
    #[track_caller]
    pub fn partition(&self, by: impl IntoIterator<Item: Into<String>>, count: usize) -> Self {
        self.then(Step::Partition {
            by: strings(by),
            count: Some(count),
        })
    }

    /// A SELECT in which this pipe is `input`. See [`query`](Self::query) for several pipes.
    #[track_caller]
    pub fn sql(&self, query: impl Into<Query>) -> Self {
        Self::query(query, [("input", self)])
    }
}

/// Steps that keep rows somewhere, and pass them on.
impl Pipe {
    /// Catches the bad rows of the steps above, as `file, line, step, error, record`.
    #[track_caller]
    pub fn trap(&self, trap: impl Into<Trap>) -> Self {
        self.then(Step::Trap(trap.into()))
    }

    /// Writes the rows to a file or a folder, once an action or a flow runs this pipe.
    #[track_caller]
    pub fn write(&self, sink: impl Into<Sink>) -> Self {
        self.then(Step::Write(sink.into()))
    }

    /// Keeps the rows on disk from the first action that needs them until the pipe is dropped.
    #[track_caller]
    pub fn persist(&self) -> Self {
        self.then(Step::Persist(Kept::default()))
    }
}
