//! The methods of [`Pipe`] that add a step.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::arguments::{sort_keys, strings};
use crate::operation::closures::{FlatMap, Keep, Reduce, Unpack};
use crate::{
    Command, Expr, FieldType, GroupBy, IntoCode, Join, Location, MemoryRows, Missing, Op, Parse,
    PersistCache, Pipe, Query, Sink, SortKey, Source, Split, Step, TableRef, Trap, Unpivot,
    to_batch,
};

/// Sources.
impl Pipe {
    /// Reads a file, a folder, a glob or a URL. Pass a [`Source`] for several paths or for options.
    ///
    /// ```
    /// use flumen_graph::{Pipe, ReadOptions, Source};
    ///
    /// let logs = Pipe::read("logs/*.jsonl.gz");
    /// let options = ReadOptions { delimiter: Some(";".into()), ..Default::default() };
    /// let sales = Pipe::read(Source::new(["north.csv", "south.csv"], options));
    /// ```
    #[track_caller]
    pub fn read(source: impl Into<Source>) -> Self {
        Self::read_at(source.into(), Location::caller())
    }

    fn read_at(source: Source, location: Location) -> Self {
        Self::new(Step::Read(Box::new(source)), Vec::new(), location)
    }

    /// Makes a row of each struct, with a field for each of the struct's fields.
    #[track_caller]
    pub fn from_rows<T: Serialize + DeserializeOwned + 'static>(
        rows: impl IntoIterator<Item = T>,
    ) -> Self {
        let rows: Vec<T> = rows.into_iter().collect();
        let batches = to_batch(&rows).map(|batch| (batch.schema(), vec![batch]));
        let memory = MemoryRows(Arc::new(batches));
        Self::new(Step::Rows(memory), Vec::new(), Location::caller())
    }

    /// Reads Arrow batches that are in memory.
    #[track_caller]
    pub fn from_batches(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        let memory = MemoryRows(Arc::new(Ok((schema, batches.into_iter().collect()))));
        Self::new(Step::Rows(memory), Vec::new(), Location::caller())
    }

    /// Runs an SQL `SELECT` over named pipes. The query may also read files, as in `FROM
    /// 'data/*.csv'`.
    ///
    /// ```
    /// use flumen_graph::Pipe;
    ///
    /// let orders = Pipe::read("orders.csv");
    /// let refunds = Pipe::read("refunds.csv");
    /// let kept = Pipe::query(
    ///     "SELECT * FROM orders WHERE id NOT IN (SELECT id FROM refunds)",
    ///     [("orders", &orders), ("refunds", &refunds)],
    /// );
    /// assert_eq!(kept.inputs(), [orders, refunds]);
    /// ```
    #[track_caller]
    pub fn query<'a>(
        query: impl Into<Query>,
        pipes: impl IntoIterator<Item = (&'a str, &'a Pipe)>,
    ) -> Self {
        let query = query.into();
        let location = query.text().location().clone();
        let pipes: Vec<_> = pipes.into_iter().collect();
        let mut tables = Vec::new();
        let mut inputs = Vec::new();
        // Syntax errors and unknown tables are skipped here, and reported when the query is bound.
        for table in query.tables().unwrap_or_default() {
            match table {
                TableRef::Path(path) => {
                    inputs.push(Self::read_at(Source::from(&path), location.clone()));
                    tables.push(path);
                }
                TableRef::Call(name, source) => {
                    inputs.push(Self::read_at(*source, location.clone()));
                    tables.push(name);
                }
                TableRef::Named(name) => {
                    let found = pipes
                        .iter()
                        .find(|(known, _)| known.eq_ignore_ascii_case(&name));
                    if let Some(&(_, pipe)) = found {
                        inputs.push(pipe.clone());
                        tables.push(name);
                    }
                }
            }
        }
        Self::new(Step::Sql { query, tables }, inputs, location)
    }
}

/// Narrow steps: each row is handled where it is, and input order is kept.
impl Pipe {
    #[track_caller]
    fn add_step(&self, step: Step) -> Self {
        Self::new(step, vec![self.clone()], Location::caller())
    }

    /// Keeps the rows for which `condition` is true.
    #[track_caller]
    pub fn filter(&self, condition: impl Into<Expr>) -> Self {
        self.add_step(Step::Filter(condition.into()))
    }

    /// Computes a field. A new field is appended, and an existing one is replaced in place. The
    /// expression may use window functions.
    #[track_caller]
    pub fn derive(&self, field: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.add_step(Step::Derive(vec![(field.into(), value.into())]))
    }

    /// Keeps these fields, in this order.
    #[track_caller]
    pub fn select(&self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.add_step(Step::Select(strings(fields)))
    }

    /// Removes these fields.
    #[track_caller]
    pub fn drop(&self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.add_step(Step::Drop(strings(fields)))
    }

    /// Renames a field.
    #[track_caller]
    pub fn rename(&self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.add_step(Step::Rename(vec![(old.into(), new.into())]))
    }

    /// Converts a field to another type. A value that does not convert exactly makes a bad row.
    #[track_caller]
    pub fn cast(&self, field: impl Into<String>, to: FieldType) -> Self {
        self.add_step(Step::Cast(vec![(field.into(), to)]))
    }

    /// Matches a text field against a regular expression, and appends a field for each named group.
    /// A row that does not match is a bad row.
    ///
    /// ```
    /// use flumen_graph::{FieldType, Parse, Pipe};
    ///
    /// let request = Parse::new("line", r"(?<path>\S+) (?<status>\d+)");
    /// let requests = Pipe::read("access.log").parse(request.typed("status", FieldType::Int));
    /// ```
    #[track_caller]
    pub fn parse(&self, parse: Parse) -> Self {
        self.add_step(Step::Parse(parse))
    }

    /// Splits a text field, and makes a row for each token that is not empty.
    #[track_caller]
    pub fn split(&self, split: Split) -> Self {
        self.add_step(Step::Split(split))
    }

    /// Makes a row for each element of a list field. The element takes the list's place.
    #[track_caller]
    pub fn explode(&self, field: impl Into<String>) -> Self {
        self.add_step(Step::Explode(field.into()))
    }

    /// Turns fields into rows. Each chosen field, in order, gives one row with the field's name and
    /// its value.
    #[track_caller]
    pub fn unpivot(&self, unpivot: Unpivot) -> Self {
        self.add_step(Step::Unpivot(unpivot))
    }

    /// Keeps about `fraction` of the rows. The same seed and input give the same rows.
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Self {
        self.add_step(Step::Sample { fraction, seed })
    }

    /// Checks a condition. Each row for which it is false or null is a bad row.
    #[track_caller]
    pub fn assert(&self, condition: impl Into<Expr>) -> Self {
        self.add_step(Step::Assert(condition.into()))
    }

    /// Streams each partition through an external program, which reads and writes CSV with a
    /// header.
    #[track_caller]
    pub fn command(&self, command: Command) -> Self {
        self.add_step(Step::Command(command))
    }

    /// Applies a [`Function`](crate::Function), a [`Filter`](crate::Filter) or a
    /// [`Generator`](crate::Generator).
    #[track_caller]
    pub fn each<Kind>(&self, code: impl IntoCode<Kind>) -> Self {
        self.apply(Op::unnamed(code))
    }

    /// Applies an operation from [`Operations::get`](crate::Operations::get).
    #[track_caller]
    pub fn apply(&self, op: Op) -> Self {
        self.add_step(Step::Each(op))
    }

    /// Replaces each row with the struct that `map` returns.
    ///
    /// `In` names the fields to read, and a row that does not fit it is a bad row. The result has
    /// only the fields of `Out`.
    ///
    /// ```
    /// use flumen_graph::Pipe;
    /// use serde::{Deserialize, Serialize};
    ///
    /// #[derive(Deserialize)]
    /// struct Line {
    ///     text: String,
    /// }
    ///
    /// #[derive(Serialize, Deserialize)]
    /// struct Length {
    ///     bytes: i64,
    /// }
    ///
    /// let lines = Pipe::read("lines.csv");
    /// let lengths = lines.map(|line: Line| Length { bytes: line.text.len() as i64 });
    /// ```
    #[track_caller]
    pub fn map<In, Out>(&self, map: impl Fn(In) -> Out + Send + Sync + 'static) -> Self
    where
        In: DeserializeOwned + 'static,
        Out: Serialize + DeserializeOwned + 'static,
    {
        self.flat_map(move |row| [map(row)])
    }

    /// Like [`map`](Self::map), but the closure may fail. An error makes a bad row.
    #[track_caller]
    pub fn try_map<In, Out, E: Display>(
        &self,
        map: impl Fn(In) -> Result<Out, E> + Send + Sync + 'static,
    ) -> Self
    where
        In: DeserializeOwned + 'static,
        Out: Serialize + DeserializeOwned + 'static,
    {
        self.each(FlatMap::new(move |row, out: &mut Vec<Out>| {
            out.push(map(row).map_err(|error| error.to_string())?);
            Ok(())
        }))
    }

    /// Like [`map`](Self::map), but the closure returns any number of structs for each row.
    #[track_caller]
    pub fn flat_map<In, Out, Outputs>(
        &self,
        map: impl Fn(In) -> Outputs + Send + Sync + 'static,
    ) -> Self
    where
        In: DeserializeOwned + 'static,
        Out: Serialize + DeserializeOwned + 'static,
        Outputs: IntoIterator<Item = Out>,
    {
        self.each(FlatMap::new(move |row, out: &mut Vec<Out>| {
            out.extend(map(row));
            Ok(())
        }))
    }

    /// Keeps the rows for which `keep` returns true. `In` names the fields that the closure reads,
    /// and the rows keep all their fields.
    #[track_caller]
    pub fn filter_with<In: DeserializeOwned + 'static>(
        &self,
        keep: impl Fn(In) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.each(Keep::new(keep))
    }
}

/// Steps that look at several rows together.
impl Pipe {
    /// Groups the rows by these fields. With no fields, all rows form one group.
    ///
    /// ```
    /// use flumen_graph::{Pipe, count};
    ///
    /// let orders = Pipe::read("orders.csv").group_by(["customer"]);
    /// let totals = orders.every("orders", count()).every("total", "sum(amount)");
    /// let largest = orders.top(3, ["amount desc"]);
    /// ```
    #[track_caller]
    pub fn group_by(&self, fields: impl IntoIterator<Item: Into<String>>) -> GroupBy {
        GroupBy::new(self, strings(fields))
    }

    /// Treats all rows as one group.
    #[track_caller]
    pub fn group_all(&self) -> GroupBy {
        GroupBy::new(self, Vec::new())
    }

    /// Combines the rows of each key into one struct. Pairs are combined in no fixed order, so
    /// `reduce` must be associative and commutative.
    #[track_caller]
    pub fn reduce_by_key<T>(
        &self,
        key: impl IntoIterator<Item: Into<String>>,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        // An aggregate is one field, so the struct is reduced as a whole and then spread out.
        let reduced = self.group_by(key).every(Unpack::FIELD, Reduce::new(reduce));
        let unpacked = reduced.each(Unpack);
        Self::drop(&unpacked, [Unpack::FIELD])
    }

    /// Keeps the first `count` rows in `order`. [`GroupBy::top`] does the same for each group.
    #[track_caller]
    pub fn top(&self, count: usize, order: impl IntoIterator<Item: Into<SortKey>>) -> Self {
        self.group_all().top(count, order)
    }

    /// Keeps the first row for each combination of values in these fields. With no fields, whole
    /// rows are compared.
    #[track_caller]
    pub fn distinct(&self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.add_step(Step::Distinct(strings(fields)))
    }

    /// Checks that no two rows have the same key. Each repeat is a bad row.
    #[track_caller]
    pub fn assert_unique(&self, key: impl IntoIterator<Item: Into<String>>) -> Self {
        self.add_step(Step::Unique(strings(key)))
    }

    /// Checks that each row's key is among the keys of `other`, as a foreign key must be. `on` has
    /// pairs of a field of this pipe and one of `other`. A row whose key is not found is a bad row,
    /// unless a field of its key is null.
    ///
    /// ```
    /// use flumen_graph::Pipe;
    ///
    /// let customers = Pipe::read("customers.csv");
    /// let orders = Pipe::read("orders.csv").assert_in(&customers, [("customer", "id")]);
    /// ```
    #[track_caller]
    pub fn assert_in<L: Into<String>, R: Into<String>>(
        &self,
        other: &Pipe,
        on: impl IntoIterator<Item = (L, R)>,
    ) -> Self {
        Self::new(
            Step::References(Join::on_pairs(on).on),
            vec![self.clone(), other.clone()],
            Location::caller(),
        )
    }

    /// Joins this pipe, as the left side, with `right`. Keys of the same name become one field.
    ///
    /// ```
    /// use flumen_graph::{How, Join, Pipe};
    ///
    /// let on = Join::on_pairs([("customer", "id")]).how(How::Left);
    /// let orders = Pipe::read("orders.csv").join(&Pipe::read("customers.csv"), on);
    /// ```
    #[track_caller]
    pub fn join(&self, right: &Pipe, join: Join) -> Self {
        Self::new(
            Step::Join(join),
            vec![self.clone(), right.clone()],
            Location::caller(),
        )
    }

    /// Appends the rows of other pipes, matching fields by name, like SQL's `UNION ALL BY NAME`.
    #[track_caller]
    pub fn merge<'a>(&'a self, others: impl IntoIterator<Item = &'a Pipe>) -> Self {
        self.merge_with(others, Missing::Refuse)
    }

    /// Like [`merge`](Self::merge), with a choice of what happens when two pipes each have a field
    /// that the other lacks.
    #[track_caller]
    pub fn merge_with<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a Pipe>,
        missing: Missing,
    ) -> Self {
        let mut inputs = vec![self.clone()];
        inputs.extend(others.into_iter().cloned());
        Self::new(Step::Merge(missing), inputs, Location::caller())
    }

    /// Sorts by keys such as `["amount desc", "id"]`. The sort is stable, text is compared by its
    /// bytes, and nulls come last.
    #[track_caller]
    pub fn sort(&self, order: impl IntoIterator<Item: Into<SortKey>>) -> Self {
        self.add_step(Step::Sort(sort_keys(order)))
    }

    /// Keeps the first `count` rows.
    #[track_caller]
    pub fn limit(&self, count: usize) -> Self {
        self.add_step(Step::Limit(count))
    }

    /// Repartitions the rows into `count` partitions by these fields. With no fields, the rows are
    /// spread evenly.
    #[track_caller]
    pub fn partition(&self, by: impl IntoIterator<Item: Into<String>>, count: usize) -> Self {
        self.add_step(Step::Partition {
            by: strings(by),
            count: Some(count),
        })
    }

    /// Runs an SQL `SELECT` in which this pipe is the table `input`. See [`query`](Self::query) for
    /// several pipes.
    #[track_caller]
    pub fn sql(&self, query: impl Into<Query>) -> Self {
        Self::query(query, [("input", self)])
    }
}

/// Steps that store rows as well as passing them on.
impl Pipe {
    /// Catches the bad rows of the earlier steps in a file, so that they do not fail the flow.
    ///
    /// The file has the fields `file`, `line`, `step`, `error` and `record`. See [`Trap::max`] for
    /// how many bad rows are tolerated.
    #[track_caller]
    pub fn trap(&self, trap: impl Into<Trap>) -> Self {
        self.add_step(Step::Trap(trap.into()))
    }

    /// Writes the rows to a file or a folder when an action or a flow runs this pipe. A path that
    /// ends in `/` is a folder.
    #[track_caller]
    pub fn write(&self, sink: impl Into<Sink>) -> Self {
        self.add_step(Step::Write(sink.into()))
    }

    /// Caches the rows on disk. The first action that needs them computes them, and later actions
    /// read the cache until the pipe is dropped.
    #[track_caller]
    pub fn persist(&self) -> Self {
        self.add_step(Step::Persist(PersistCache::default()))
    }
}
