//! The columns of the table of functions, and the constructors that its rows are written with.

use arrow::datatypes::TimeUnit;
use datafusion::logical_expr::Volatility;
use flumen_exec::FunctionKey;

/// One row of [`FUNCTIONS`](crate::FUNCTIONS).
#[derive(Clone, Copy, Debug)]
pub struct FunctionProperties {
    /// The name that DataFusion gives the function, in lower case.
    pub name: &'static str,
    /// The other names by which SQL can call the function.
    pub aliases: &'static [&'static str],
    /// How the function is called.
    pub kind: FunctionKind,
    /// Anything but `Immutable` may differ from run to run: `now()` is stable only within one.
    pub volatility: Volatility,
    pub(crate) implementation: Implementation,
    pub(crate) type_rule: Option<TypeRule>,
    /// Whether the value depends on the order of the rows in the group or the frame.
    pub(crate) is_order_sensitive: bool,
    /// Whether, as a window function, the value depends on the order of tied rows in any frame.
    pub(crate) is_tie_sensitive: bool,
    /// Whether the aggregate returns a value of its first argument, with that field's ambiguity.
    pub(crate) picks_a_value: bool,
    /// Whether the aggregate is a percentile, whose second argument is the fraction.
    pub(crate) takes_a_fraction: bool,
    /// Whether the function returns the member of a struct that its last argument names.
    pub(crate) gets_a_member: bool,
    /// Whether the aggregate tells grouping sets apart, and so belongs to the order of the groups.
    pub(crate) identifies_grouping_set: bool,
}

/// How a function is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// On each row.
    Scalar,
    /// On each row, with a lambda among its arguments.
    HigherOrder,
    /// On a group, or with `OVER` on a frame.
    Aggregate,
    /// Only with `OVER`.
    Window,
    /// DataFusion has both an aggregate and a window function of this name.
    AggregateAndWindow,
    /// On each row. The call is replaced by other SQL.
    Shorthand,
}

/// What computes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Implementation {
    /// DataFusion's function of the same name.
    DataFusion,
    /// Flumen's own function, which hides any of DataFusion's by the same name.
    Flumen(&'static FunctionKey),
    /// DataFusion's exact aggregate of this name, in place of an estimate that would depend on how
    /// the work is cut.
    Exact(&'static str),
    /// Nothing: the function is such an estimate, and has no exact form.
    Unavailable,
    /// In a group, `first_value` with `IGNORE NULLS`, so that every run picks the same value.
    FirstNonNull,
    /// This SQL, in which `$0`, `$1` and so on stand for the arguments.
    Template { arity: usize, sql: &'static str },
}

/// What the binder checks or converts in a call, before DataFusion coerces the arguments.
/// `bind/expr/calls.rs` applies these rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeRule {
    /// The arguments are alternatives for one value, so they are given one type.
    SameType,
    /// The arguments are ordered against each other, as by `<`.
    OrdersArguments,
    /// The values of the rows are ordered against each other, so they must not be ambiguous.
    OrdersRows,
    /// A date or a timestamp is cut without going through nanoseconds, which end in the year 2262.
    TruncatesTime,
    /// The last argument is a date if it has no type, and a length of time is split into days and
    /// the rest.
    TakesPart,
    /// The function ignores the time zone, so it refuses an instant if one is set. It gives null
    /// beyond the range of nanoseconds, which makes a bad row.
    Bins,
    /// The result is cut to microseconds, so that it can meet any date.
    GivesMicroseconds,
    /// A result that is an instant is moved to the engine's time zone.
    GivesEngineZone,
    /// A number is so many of these units since 1970 in UTC. DataFusion would count from 1970 in
    /// the engine's time zone.
    CountsFromEpoch(TimeUnit),
    /// The second argument is a format, which must have a `%` code.
    TakesFormat,
    /// The third argument replaces matches, and a `$` in it that names no group is text.
    TakesReplacement,
    /// The function is a cast, so between numbers it follows the rules of `CAST`.
    Casts { or_null: bool },
    /// A float is rounded by its shortest decimal form.
    Rounds,
    /// An int is its own result, and a decimal may need one more digit: 9.5 becomes 10.
    RoundsToWhole,
    /// An int stays an int, and a float is cut by its shortest decimal form.
    Truncates,
    /// An infinite float is an overflow, and makes a bad row.
    MayOverflow,
    /// The result may lie between two decimals, so it is a float, like an average.
    Interpolates,
    /// The third argument is a default for the first, so they are given one type.
    TakesDefault,
}

pub(super) const fn scalar(name: &'static str) -> FunctionProperties {
    FunctionProperties::new(name, FunctionKind::Scalar)
}

pub(super) const fn higher_order(name: &'static str) -> FunctionProperties {
    FunctionProperties::new(name, FunctionKind::HigherOrder)
}

pub(super) const fn aggregate(name: &'static str) -> FunctionProperties {
    FunctionProperties::new(name, FunctionKind::Aggregate)
}

pub(super) const fn window(name: &'static str) -> FunctionProperties {
    FunctionProperties::new(name, FunctionKind::Window)
}

pub(super) const fn aggregate_and_window(name: &'static str) -> FunctionProperties {
    FunctionProperties::new(name, FunctionKind::AggregateAndWindow)
}

pub(super) const fn shorthand(
    name: &'static str,
    arity: usize,
    sql: &'static str,
) -> FunctionProperties {
    FunctionProperties::new(name, FunctionKind::Shorthand)
        .computed_by(Implementation::Template { arity, sql })
}

impl FunctionProperties {
    /// The function's name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    const fn new(name: &'static str, kind: FunctionKind) -> Self {
        Self {
            name,
            aliases: &[],
            kind,
            volatility: Volatility::Immutable,
            implementation: Implementation::DataFusion,
            type_rule: None,
            is_order_sensitive: false,
            is_tie_sensitive: false,
            picks_a_value: false,
            takes_a_fraction: false,
            gets_a_member: false,
            identifies_grouping_set: false,
        }
    }

    pub(super) const fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    pub(super) const fn stable(mut self) -> Self {
        self.volatility = Volatility::Stable;
        self
    }

    pub(super) const fn volatile(mut self) -> Self {
        self.volatility = Volatility::Volatile;
        self
    }

    /// The function's key, if Flumen has code of its own for it.
    pub fn key(&self) -> Option<&'static FunctionKey> {
        match self.implementation {
            Implementation::Flumen(key) => Some(key),
            _ => None,
        }
    }

    /// Whether the function needs one of DataFusion's by the same name.
    pub fn is_datafusions(&self) -> bool {
        !matches!(
            self.implementation,
            Implementation::Flumen(_) | Implementation::Template { .. }
        )
    }

    pub(super) const fn computed_by(mut self, implementation: Implementation) -> Self {
        self.implementation = implementation;
        self
    }

    pub(super) const fn rule(mut self, rule: TypeRule) -> Self {
        self.type_rule = Some(rule);
        self
    }

    pub(super) const fn order_sensitive(mut self) -> Self {
        self.is_order_sensitive = true;
        self
    }

    pub(super) const fn tie_sensitive(mut self) -> Self {
        self.is_tie_sensitive = true;
        self
    }

    pub(super) const fn picks_a_value(mut self) -> Self {
        self.picks_a_value = true;
        self
    }

    pub(super) const fn takes_a_fraction(mut self) -> Self {
        self.takes_a_fraction = true;
        self
    }

    pub(super) const fn gets_a_member(mut self) -> Self {
        self.gets_a_member = true;
        self
    }

    pub(super) const fn identifies_grouping_set(mut self) -> Self {
        self.identifies_grouping_set = true;
        self
    }
}
