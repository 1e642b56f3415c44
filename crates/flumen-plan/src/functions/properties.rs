//! The columns of the table of functions, and the constructors that its rows are written with.

use arrow::datatypes::TimeUnit;
use datafusion::logical_expr::Volatility;
use flumen_exec::FunctionKey;

/// One row of the table of functions.
#[derive(Clone, Copy, Debug)]
pub struct FunctionProperties {
    /// The name that a planned call has, in lower case.
    pub name: &'static str,
    /// The name with the parameters, such as `round(x[, digits])`.
    pub usage: &'static str,
    /// What the function gives, for the manual.
    pub summary: &'static str,
    /// An expression that uses the function.
    pub example: &'static str,
    /// The other names by which SQL can call the function.
    pub aliases: &'static [&'static str],
    /// How the function is called.
    pub kind: FunctionKind,
    /// Anything but `Immutable` may differ from run to run: `now()` is stable only within one.
    pub volatility: Volatility,
    pub(crate) implementation: Implementation,
    /// SQL that stands for a call, in which `$0`, `$1` and so on stand for the arguments. A call is
    /// replaced by the one that has its number of arguments, if any has. The aggregates in it are
    /// given the call's `DISTINCT`, `ORDER BY`, `FILTER` and `OVER`.
    pub(crate) shorthands: &'static [&'static str],
    pub(crate) syntax_rule: Option<SyntaxRule>,
    pub(crate) type_rule: Option<TypeRule>,
    /// Whether a result that is text is JSON, so that other JSON takes it in with no quotes.
    pub(crate) gives_json: bool,
    /// Whether the function gives a hash as text, where DataFusion's of that name gives its bytes.
    pub(crate) hides_a_digest: bool,
    /// For a function that makes a list or a struct, the one that makes JSON of the same arguments,
    /// with its rule.
    pub(crate) json_counterpart: Option<(&'static str, TypeRule)>,
    /// Whether the value depends on the order of the rows in the group or the frame.
    pub(crate) is_order_sensitive: bool,
    /// Whether, as a window function, the value depends on the order of tied rows in any frame.
    pub(crate) is_tie_sensitive: bool,
    /// The arguments whose values the function returns unchanged, and whose ambiguity it keeps.
    pub(crate) hands_on: Option<HandsOn>,
    /// Whether `DISTINCT` is refused, since the aggregate would ignore it or get it wrong.
    pub(crate) refuses_distinct: bool,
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
}

/// What computes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Implementation {
    /// DataFusion's function of the same name.
    DataFusion,
    /// Flumen's own function, which hides any of DataFusion's by the same name.
    Flumen(&'static FunctionKey),
    /// Flumen's `NativeFunction` or `LambdaFunction` of the same name, which hides DataFusion's
    /// too.
    Native,
    /// Nothing: DataFusion's function is an estimate that would depend on how the work is cut, or
    /// needs DataFusion's own readers of files.
    Unavailable,
    /// `first_value` with `IGNORE NULLS`, so that every run picks the same value.
    FirstNonNull,
    /// Only the function's shorthands.
    Shorthand,
}

/// Which arguments have their values in a function's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HandsOn {
    /// The first, alone or in a list.
    First,
    /// Any of them, alone or in a list.
    Any,
    /// Each, as the members `c0`, `c1` and so on of a struct.
    NumberedMembers,
    /// Every second one, as the member that the argument before it names.
    NamedMembers,
}

/// What is rewritten in the syntax of a call, before it is planned. `bind/expr/rewrite/calls.rs`
/// applies these rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyntaxRule {
    /// The first argument may be a bare word, such as `day`.
    NamesPart,
    /// A list as the last of two arguments makes a list of calls, one for each item.
    MapsOverList,
    /// The second argument may be a list of formats, which are tried in turn.
    TriesFormats,
    /// The third argument may be a list of names, which makes a struct of the pattern's groups.
    NamesGroups,
    /// The second argument names an aggregate, whose function for lists is called.
    NamesAggregate,
    /// The arguments from this position on may be `name := value`, and then make one struct.
    GathersMembers { first: usize },
    /// The argument becomes a lambda, so that the function itself computes it.
    DefersArgument,
}

/// What the binder checks or converts in a call, before DataFusion coerces the arguments.
/// `bind/expr/calls.rs` applies these rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeRule {
    /// The arguments are alternatives for one value, so they are given one type.
    SameType,
    /// The arguments are ordered against each other, as by `<`.
    OrdersArguments { is_max: bool },
    /// The arguments are given one type, and are compared as by `=`.
    EquatesArguments,
    /// The items of lists are compared as by `=`, with each other or with a further argument.
    EquatesItems,
    /// The items of lists are given one type, with each other or with a further argument. A whole
    /// number that would lose digits as a float makes a bad row.
    MixesItems,
    /// The keys of maps are given one type, and so are their values, as for `MixesItems`.
    JoinsMaps,
    /// The values of the rows are ordered against each other, so they must not be ambiguous.
    OrdersRows { is_max: bool },
    /// The items of a list are ordered against each other, so they must not be ambiguous.
    OrdersItems,
    /// A quoted time that has an offset is an instant, and not a clock time.
    TakesTimes,
    /// An infinite date or timestamp makes a bad row.
    TakesFiniteTime,
    /// A series that starts with a date is of timestamps if its step may have a part of a day.
    Steps,
    /// The result is cut to microseconds, so that it can meet any date.
    GivesMicroseconds,
    /// A result that is an instant is moved to the engine's time zone.
    GivesEngineZone,
    /// A number is so many of these units since 1970 in UTC. DataFusion would count from 1970 in
    /// the engine's time zone.
    CountsFromEpoch(TimeUnit),
    /// The second argument is a format, which must have a `%` code or be one of PostgreSQL's.
    TakesFormat,
    /// The arguments after the first are such formats, for reading.
    ParsesTime,
    /// Lists are joined into a list, and not into a text.
    JoinsLists,
    /// A hash that is given as hexadecimal text is encoded as its bytes.
    EncodesDigest,
    /// A first argument that is a list, a struct or a map is written as JSON.
    ReadsJson,
    /// The argument is written as JSON, unless it is that already.
    WritesJson,
    /// Each argument is written as JSON.
    WritesJsonArray,
    /// Every second argument is written as JSON.
    WritesJsonObject,
    /// The third argument replaces matches. In it, `\\` is a backslash, and a `$` that names no
    /// group is text.
    TakesReplacement,
    /// The second argument is a length, of which a negative one is 0. DataFusion would panic.
    Pads,
    /// The second argument is a length, of which a negative one makes a bad row.
    Resizes,
    /// The function is a cast, so between numbers it follows the rules of `CAST`.
    Casts { or_null: bool },
    /// A float is rounded by its shortest decimal form.
    Rounds,
    /// An int is its own result, and a decimal may need one more digit: 9.5 becomes 10.
    RoundsToWhole,
    /// An int stays an int, and a float is cut by its shortest decimal form.
    Truncates,
    /// An infinite float is an overflow, and makes a bad row. A NaN is as for `MayGiveNan`.
    MayOverflow,
    /// A NaN that DataFusion's function makes may have its sign bit set, so it is replaced.
    MayGiveNan,
    /// Intervals, and for an average also dates and times, have an aggregate of their own.
    AddsUp,
    /// DataFusion's aggregate, which is quicker, finds the median of floats.
    TakesMedian,
    /// The second argument is a constant fraction, which becomes part of the aggregate.
    TakesFraction,
    /// The second argument orders the rows, so in a group the call is one of `first_value`.
    PicksByKey,
    /// The third argument is a default for the first, so they are given one type.
    TakesDefault,
}

pub(super) const fn scalar(usage: &'static str) -> FunctionProperties {
    FunctionProperties::new(usage, FunctionKind::Scalar)
}

pub(super) const fn higher_order(usage: &'static str) -> FunctionProperties {
    FunctionProperties::new(usage, FunctionKind::HigherOrder)
}

pub(super) const fn aggregate(usage: &'static str) -> FunctionProperties {
    FunctionProperties::new(usage, FunctionKind::Aggregate)
}

pub(super) const fn window(usage: &'static str) -> FunctionProperties {
    FunctionProperties::new(usage, FunctionKind::Window)
}

pub(super) const fn aggregate_and_window(usage: &'static str) -> FunctionProperties {
    FunctionProperties::new(usage, FunctionKind::AggregateAndWindow)
}

pub(super) const fn native(usage: &'static str) -> FunctionProperties {
    scalar(usage).computed_by(Implementation::Native)
}

pub(super) const fn shorthand(
    usage: &'static str,
    sql: &'static [&'static str],
) -> FunctionProperties {
    scalar(usage)
        .shorthands(sql)
        .computed_by(Implementation::Shorthand)
}

pub(super) const fn aggregate_shorthand(
    usage: &'static str,
    sql: &'static [&'static str],
) -> FunctionProperties {
    aggregate(usage)
        .shorthands(sql)
        .computed_by(Implementation::Shorthand)
}

impl FunctionProperties {
    /// The function's name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    const fn new(usage: &'static str, kind: FunctionKind) -> Self {
        let mut length = 0;
        while usage.as_bytes()[length] != b'(' {
            length += 1;
        }
        Self {
            name: usage.split_at(length).0,
            usage,
            summary: "",
            example: "",
            shorthands: &[],
            syntax_rule: None,
            gives_json: false,
            hides_a_digest: false,
            json_counterpart: None,
            aliases: &[],
            kind,
            volatility: Volatility::Immutable,
            implementation: Implementation::DataFusion,
            type_rule: None,
            is_order_sensitive: false,
            is_tie_sensitive: false,
            hands_on: None,
            refuses_distinct: false,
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

    /// The function's key, if Flumen has code of its own for it and it takes no lambda.
    pub fn key(&self) -> Option<FunctionKey> {
        match (self.implementation, self.kind) {
            (Implementation::Flumen(key), _) => Some(key.clone()),
            (Implementation::Native, FunctionKind::Scalar) => {
                Some(FunctionKey::Native(self.name.into()))
            }
            _ => None,
        }
    }

    /// Whether the function needs one of DataFusion's by the same name.
    pub fn is_datafusions(&self) -> bool {
        matches!(
            self.implementation,
            Implementation::DataFusion | Implementation::FirstNonNull
        )
    }

    /// Whether SQL can call the function.
    pub fn is_available(&self) -> bool {
        self.implementation != Implementation::Unavailable
    }

    /// How to call the function, for an error about a call.
    pub(crate) fn usage_hint(&self) -> String {
        format!("it is `{}`, as in `{}`", self.usage, self.example)
    }

    pub(super) const fn about(mut self, summary: &'static str, example: &'static str) -> Self {
        self.summary = summary;
        self.example = example;
        self
    }

    pub(super) const fn shorthands(mut self, sql: &'static [&'static str]) -> Self {
        self.shorthands = sql;
        self
    }

    pub(super) const fn syntax(mut self, rule: SyntaxRule) -> Self {
        self.syntax_rule = Some(rule);
        self
    }

    pub(super) const fn gives_json(mut self) -> Self {
        self.gives_json = true;
        self
    }

    pub(super) const fn hides_a_digest(mut self) -> Self {
        self.hides_a_digest = true;
        self
    }

    pub(super) const fn in_json(mut self, function: &'static str, rule: TypeRule) -> Self {
        self.json_counterpart = Some((function, rule));
        self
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

    pub(super) const fn hands_on(mut self, arguments: HandsOn) -> Self {
        self.hands_on = Some(arguments);
        self
    }

    pub(super) const fn picks_a_value(self) -> Self {
        self.hands_on(HandsOn::First)
    }

    pub(super) const fn refuses_distinct(mut self) -> Self {
        self.refuses_distinct = true;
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
