//! Groups, and what may follow one.

use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::operation::closures::{Reduce, Unpack};
use crate::verbs::{sort_keys, strings};
use crate::{Aggregate, Aggregator, Buffer, Expr, How, Join, Location, Op, Pipe, SortKey, Step};

/// Rows gathered by key. It becomes a pipe again through an Every: an aggregate or a [`Buffer`].
///
/// An Every follows nothing else:
///
/// ```compile_fail,E0599
/// flumen_graph::Pipe::read("in.csv").every("n", flumen_graph::count());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupBy {
    input: Pipe,
    by: Vec<String>,
    location: Location,
}

impl GroupBy {
    #[track_caller]
    pub(crate) fn new(input: &Pipe, by: Vec<String>) -> Self {
        Self {
            input: input.clone(),
            by,
            location: Location::caller(),
        }
    }

    fn then(&self, step: Step) -> Pipe {
        Pipe::new(step, vec![self.input.clone()], self.location.clone())
    }

    /// A row per group: its keys, then `field`, from an expression such as `max(high)` or from an [`Aggregator`].
    #[track_caller]
    pub fn every<Kind>(
        &self,
        field: impl Into<String>,
        aggregate: impl IntoAggregate<Kind>,
    ) -> Grouped {
        let aggregates = vec![(field.into(), aggregate.into_aggregate())];
        Grouped(self.then(Step::Group {
            by: self.by.clone(),
            aggregates,
        }))
    }

    /// Hands each group, in `order` and then in input order, to a [`Buffer`].
    #[track_caller]
    pub fn buffer(
        &self,
        order: impl IntoIterator<Item: Into<SortKey>>,
        buffer: impl Buffer,
    ) -> Pipe {
        self.then(Step::Buffer {
            by: self.by.clone(),
            order: sort_keys(order),
            op: Op::unnamed::<&dyn Buffer, _>(buffer),
        })
    }

    /// The first `count` rows of each group in `order`. Ties follow input order.
    pub fn top(&self, count: usize, order: impl IntoIterator<Item: Into<SortKey>>) -> Pipe {
        self.then(Step::Top {
            count,
            by: self.by.clone(),
            order: sort_keys(order),
        })
    }

    /// A row per group, with a field per value of `column` that holds the aggregate `value` of those rows.
    #[track_caller]
    pub fn crosstab(&self, column: impl Into<String>, value: impl Into<Expr>) -> Pipe {
        self.then(Step::Crosstab {
            by: self.by.clone(),
            column: column.into(),
            value: value.into(),
        })
    }

    #[track_caller]
    pub(crate) fn reduce<T>(&self, reduce: impl Fn(T, T) -> T + Send + Sync + 'static) -> Pipe
    where
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        Pipe::drop(
            &self.every(Unpack::FIELD, Reduce::new(reduce)).each(Unpack),
            [Unpack::FIELD],
        )
    }
}

/// A pipe of a row per group, to which more aggregates can be added.
#[derive(Clone, Debug)]
#[must_use]
pub struct Grouped(Pipe);

impl Grouped {
    /// Appends another aggregate of the same groups.
    #[track_caller]
    pub fn every<Kind>(
        &self,
        field: impl Into<String>,
        aggregate: impl IntoAggregate<Kind>,
    ) -> Self {
        let (mut step, added) = (
            self.step().clone(),
            (field.into(), aggregate.into_aggregate()),
        );
        if let Step::Group { aggregates, .. } = &mut step {
            aggregates.push(added);
        }
        Self(Pipe::new(
            step,
            self.inputs().to_vec(),
            self.location().clone(),
        ))
    }
}

impl Deref for Grouped {
    type Target = Pipe;

    fn deref(&self) -> &Pipe {
        &self.0
    }
}

impl From<Grouped> for Pipe {
    fn from(grouped: Grouped) -> Self {
        grouped.0
    }
}

/// An expression or an [`Aggregator`]. `Kind` is inferred, and only keeps the two apart.
pub trait IntoAggregate<Kind> {
    /// It, as part of a step.
    #[track_caller]
    fn into_aggregate(self) -> Aggregate;
}

impl<E: Into<Expr>> IntoAggregate<Expr> for E {
    fn into_aggregate(self) -> Aggregate {
        Aggregate::Expr(self.into())
    }
}

impl<A: Aggregator> IntoAggregate<Op> for A {
    fn into_aggregate(self) -> Aggregate {
        Aggregate::Op(Op::unnamed::<&dyn Aggregator, A>(self))
    }
}

/// The rows of several pipes, gathered by fields that all of them have.
///
/// ```
/// use flumen_graph::{CoGroup, Pipe};
///
/// let (customers, orders) = (Pipe::read("customers.csv"), Pipe::read("orders.csv"));
/// let joined = CoGroup::by(["customer"], &customers).optional(&orders).join();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CoGroup {
    on: Join,
    first: Side,
    others: Vec<Side>,
    location: Location,
}

#[derive(Clone, Debug)]
struct Side {
    pipe: Pipe,
    required: bool,
}

impl CoGroup {
    /// Starts with a side that must have a key for it to be joined.
    #[track_caller]
    pub fn by(fields: impl IntoIterator<Item: Into<String>>, first: &Pipe) -> Self {
        let first = Side {
            pipe: first.clone(),
            required: true,
        };
        Self {
            on: Join::on(fields),
            first,
            others: Vec::new(),
            location: Location::caller(),
        }
    }

    /// Starts with a side that is null where it lacks a key.
    #[track_caller]
    pub fn by_optional(fields: impl IntoIterator<Item: Into<String>>, first: &Pipe) -> Self {
        Self {
            first: Side {
                pipe: first.clone(),
                required: false,
            },
            ..Self::by(fields, first)
        }
    }

    /// Adds a side that must have a key for it to be joined.
    pub fn required(mut self, pipe: &Pipe) -> Self {
        self.others.push(Side {
            pipe: pipe.clone(),
            required: true,
        });
        self
    }

    /// Adds a side that is null where it lacks a key.
    pub fn optional(mut self, pipe: &Pipe) -> Self {
        self.others.push(Side {
            pipe: pipe.clone(),
            required: false,
        });
        self
    }

    /// Lets null keys match in [`join`](Self::join).
    pub fn nulls_match(self) -> Self {
        Self {
            on: self.on.nulls_match(),
            ..self
        }
    }

    /// For each key, every combination of a row from each side. A name that clashes gets its side's number: `_2`.
    pub fn join(&self) -> Pipe {
        let joined =
            self.others
                .iter()
                .zip(2..)
                .fold(self.first.clone(), |left, (right, number)| {
                    let how = match (left.required, right.required) {
                        (true, true) => How::Inner,
                        (true, false) => How::Left,
                        (false, true) => How::Right,
                        (false, false) => How::Full,
                    };
                    let step = Step::Join(Join {
                        how,
                        suffix: format!("_{number}"),
                        ..self.on.clone()
                    });
                    let pipe = Pipe::new(
                        step,
                        vec![left.pipe, right.pipe.clone()],
                        self.location.clone(),
                    );
                    Side {
                        pipe,
                        required: left.required || right.required,
                    }
                });
        joined.pipe
    }

    /// Hands a [`Buffer`] each key that any side has, null too, with each side's rows in `order`.
    #[track_caller]
    pub fn buffer(
        &self,
        order: impl IntoIterator<Item: Into<SortKey>>,
        buffer: impl Buffer,
    ) -> Pipe {
        let by = strings(self.on.on.iter().map(|(field, _)| field));
        let inputs = [&self.first]
            .into_iter()
            .chain(&self.others)
            .map(|side| side.pipe.clone())
            .collect();
        Pipe::new(
            Step::Buffer {
                by,
                order: sort_keys(order),
                op: Op::unnamed::<&dyn Buffer, _>(buffer),
            },
            inputs,
            self.location.clone(),
        )
    }
}
