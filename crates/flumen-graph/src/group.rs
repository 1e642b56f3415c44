//! Grouping the rows of one pipe or of several, and the steps that take groups.

use std::ops::Deref;

use crate::arguments::{sort_keys, strings};
use crate::{Aggregate, Aggregator, Buffer, Expr, How, Join, Location, Op, Pipe, SortKey, Step};

/// Rows that are grouped by key: the result of [`Pipe::group_by`].
///
/// To get a pipe again, aggregate the groups with [`every`](Self::every), or call
/// [`top`](Self::top), [`crosstab`](Self::crosstab) or [`buffer`](Self::buffer). A pipe that is not
/// grouped has no `every`:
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

    fn add_step(&self, step: Step) -> Pipe {
        Pipe::new(step, vec![self.input.clone()], self.location.clone())
    }

    /// Makes one row for each group: the keys, and then `field`. The aggregate is an expression
    /// such as `max(high)`, or an [`Aggregator`]. Call [`Grouped::every`] to add more fields.
    #[track_caller]
    pub fn every<Kind>(
        &self,
        field: impl Into<String>,
        aggregate: impl IntoAggregate<Kind>,
    ) -> Grouped {
        let aggregates = vec![(field.into(), aggregate.into_aggregate())];
        Grouped(self.add_step(Step::Group {
            by: self.by.clone(),
            aggregates,
        }))
    }

    /// Passes each group to a [`Buffer`], sorted by `order`. Ties keep their input order.
    #[track_caller]
    pub fn buffer(
        &self,
        order: impl IntoIterator<Item: Into<SortKey>>,
        buffer: impl Buffer,
    ) -> Pipe {
        self.add_step(Step::Buffer {
            by: self.by.clone(),
            order: sort_keys(order),
            op: Op::unnamed::<&dyn Buffer, _>(buffer),
        })
    }

    /// Keeps the first `count` rows of each group in `order`. Ties keep their input order.
    pub fn top(&self, count: usize, order: impl IntoIterator<Item: Into<SortKey>>) -> Pipe {
        self.add_step(Step::Top {
            count,
            by: self.by.clone(),
            order: sort_keys(order),
        })
    }

    /// Pivots the rows. Each group gives one row, with a field for each distinct value of `column`.
    /// The field holds the aggregate `value` of the group's rows that have that value.
    #[track_caller]
    pub fn crosstab(&self, column: impl Into<String>, value: impl Into<Expr>) -> Pipe {
        self.add_step(Step::Crosstab {
            by: self.by.clone(),
            column: column.into(),
            value: value.into(),
        })
    }
}

/// A pipe with one row for each group, to which more aggregates can be added. All methods of
/// [`Pipe`] are available through `Deref`.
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
        let mut step = self.step().clone();
        if let Step::Group { aggregates, .. } = &mut step {
            aggregates.push((field.into(), aggregate.into_aggregate()));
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

/// What [`GroupBy::every`] accepts: an expression or an [`Aggregator`]. The compiler infers `Kind`,
/// which only keeps the two blanket implementations from overlapping.
pub trait IntoAggregate<Kind> {
    /// Converts the value to the form that a step stores.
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

/// The rows of several pipes, grouped by fields that all of them have.
///
/// Each pipe is a *side*. Finish with [`join`](Self::join), or with [`buffer`](Self::buffer) to
/// combine the sides in your own code.
///
/// ```
/// use flumen_graph::{CoGroup, Pipe};
///
/// let customers = Pipe::read("customers.csv");
/// let orders = Pipe::read("orders.csv");
/// let joined = CoGroup::by(["customer"], &customers).optional(&orders).join();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CoGroup {
    on: Join,
    first: CoGroupSide,
    others: Vec<CoGroupSide>,
    location: Location,
}

#[derive(Clone, Debug)]
struct CoGroupSide {
    pipe: Pipe,
    required: bool,
}

impl CoGroup {
    /// Starts with a required side: a key that this side lacks is left out of the join.
    #[track_caller]
    pub fn by(fields: impl IntoIterator<Item: Into<String>>, first: &Pipe) -> Self {
        let first = CoGroupSide {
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

    /// Starts with an optional side: its fields are null for a key that it lacks.
    #[track_caller]
    pub fn by_optional(fields: impl IntoIterator<Item: Into<String>>, first: &Pipe) -> Self {
        let mut cogroup = Self::by(fields, first);
        cogroup.first.required = false;
        cogroup
    }

    /// Adds a required side: a key that this side lacks is left out of the join.
    pub fn required(mut self, pipe: &Pipe) -> Self {
        self.others.push(CoGroupSide {
            pipe: pipe.clone(),
            required: true,
        });
        self
    }

    /// Adds an optional side: its fields are null for a key that it lacks.
    pub fn optional(mut self, pipe: &Pipe) -> Self {
        self.others.push(CoGroupSide {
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

    /// For each key, makes every combination of one row from each side.
    ///
    /// A field whose name an earlier side has too gets its side's number as a suffix, such as `_2`.
    pub fn join(&self) -> Pipe {
        let mut left = self.first.clone();
        for (right, number) in self.others.iter().zip(2..) {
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
            let inputs = vec![left.pipe, right.pipe.clone()];
            left = CoGroupSide {
                pipe: Pipe::new(step, inputs, self.location.clone()),
                required: left.required || right.required,
            };
        }
        left.pipe
    }

    /// Calls a [`Buffer`] for each key that any side has, including null. Each side's rows are
    /// sorted by `order`.
    #[track_caller]
    pub fn buffer(
        &self,
        order: impl IntoIterator<Item: Into<SortKey>>,
        buffer: impl Buffer,
    ) -> Pipe {
        let step = Step::Buffer {
            by: strings(self.on.on.iter().map(|(field, _)| field)),
            order: sort_keys(order),
            op: Op::unnamed::<&dyn Buffer, _>(buffer),
        };
        let mut inputs = vec![self.first.pipe.clone()];
        inputs.extend(self.others.iter().map(|side| side.pipe.clone()));
        Pipe::new(step, inputs, self.location.clone())
    }
}
