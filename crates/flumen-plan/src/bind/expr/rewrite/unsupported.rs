//! Refuses the syntax that the parser accepts and the binder would not obey.
//!
//! The parser knows many dialects, and DataFusion ignores much of what it does not know. So every
//! node is taken apart here with no `..` and no catch-all: a part that a new release of the parser
//! adds does not compile until it is known to be obeyed, or is refused.

use datafusion::sql::sqlparser::ast::{
    Cte, Expr, GroupByExpr, Join, JoinConstraint, JoinOperator, LimitClause, OrderBy, OrderByKind,
    PipeOperator, Query, Select, SelectItem, SetExpr, TableAlias, TableFactor, TableWithJoins,
    WildcardAdditionalOptions,
};
use flumen_graph::{Error, Result};

fn refusal(what: impl std::fmt::Display) -> Error {
    Error::mistake(format!("a query cannot hold `{what}`"))
}

/// Refuses the first of these clauses that is present.
fn refuse_present(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, what)) => Err(refusal(what)),
        None => Ok(()),
    }
}

pub(super) fn check_query(query: &Query) -> Result<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    if let Some(fetch) = fetch {
        return Err(refusal(fetch).with_hint("use `LIMIT`, or `QUALIFY rank() OVER (…) <= n`"));
    }
    let (has_fill, has_interpolate) = match order_by {
        Some(OrderBy { kind, interpolate }) => {
            let has_fill = matches!(kind, OrderByKind::Expressions(keys)
                if keys.iter().any(|key| key.with_fill.is_some()));
            (has_fill, interpolate.is_some())
        }
        None => (false, false),
    };
    let has_limit_by = matches!(limit_clause, Some(LimitClause::LimitOffset { limit_by, .. })
        if !limit_by.is_empty());
    refuse_present(&[
        (!locks.is_empty() || for_clause.is_some(), "FOR …"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (has_fill || has_interpolate, "WITH FILL"),
        (has_limit_by, "LIMIT … BY"),
    ])?;
    for cte in with.iter().flat_map(|with| &with.cte_tables) {
        let Cte {
            alias,
            query: _,
            from,
            // This is advice, and changes no row.
            materialized: _,
            closing_paren_token: _,
        } = cte;
        refuse_present(&[(from.is_some(), "WITH … FROM name")])?;
        check_alias(Some(alias))?;
    }
    pipe_operators.iter().try_for_each(check_pipe_operator)?;
    match &**body {
        SetExpr::Select(_)
        | SetExpr::Query(_)
        | SetExpr::SetOperation { .. }
        | SetExpr::Values(_) => Ok(()),
        SetExpr::Insert(_)
        | SetExpr::Update(_)
        | SetExpr::Delete(_)
        | SetExpr::Merge(_)
        | SetExpr::Table(_) => Err(refusal(body).with_hint("write a `SELECT`")),
    }
}

/// The binder refuses the operators that it does not know.
fn check_pipe_operator(operator: &PipeOperator) -> Result<()> {
    match operator {
        PipeOperator::Select { exprs } | PipeOperator::Extend { exprs } => {
            exprs.iter().try_for_each(check_item)
        }
        PipeOperator::Aggregate {
            full_table_exprs,
            group_by_expr,
        } => {
            let mut orders = full_table_exprs
                .iter()
                .chain(group_by_expr)
                .map(|item| item.order_by);
            let is_ordered = orders.any(|order| order.asc.is_some() || order.nulls_first.is_some());
            refuse_present(&[(is_ordered, "|> AGGREGATE … ASC or DESC")])
        }
        PipeOperator::Join(join) => check_join(join),
        _ => Ok(()),
    }
}

pub(super) fn check_select(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        // These are comments.
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = select;
    if projection.is_empty() {
        return Err(Error::mistake("this `SELECT` has no fields").with_hint("write `SELECT *`"));
    }
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = group_by;
    if let Some(modifier) = modifiers.first() {
        return Err(refusal(modifier).with_hint("write `GROUP BY GROUPING SETS (…)`"));
    }
    refuse_present(&[
        (select_modifiers.is_some(), "SELECT with MySQL's modifiers"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE after the fields"),
        (into.is_some(), "INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (value_table_mode.is_some(), "SELECT AS"),
    ])?;
    projection.iter().try_for_each(check_item)?;
    from.iter().try_for_each(check_joins)
}

fn check_item(item: &SelectItem) -> Result<()> {
    match item {
        SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. } => Ok(()),
        SelectItem::ExprWithAliases { .. } => Err(refusal(item)),
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            let WildcardAdditionalOptions {
                wildcard_token: _,
                opt_ilike,
                opt_exclude: _,
                opt_except: _,
                opt_replace: _,
                opt_rename: _,
                opt_alias,
            } = options;
            refuse_present(&[
                (opt_ilike.is_some(), "* ILIKE"),
                (opt_alias.is_some(), "* AS"),
            ])
        }
    }
}

fn check_joins(table: &TableWithJoins) -> Result<()> {
    table.joins.iter().try_for_each(check_join)
}

fn check_join(join: &Join) -> Result<()> {
    let Join {
        relation: _,
        // This stands for `ASOF`.
        global: _,
        join_operator,
    } = join;
    match join_operator {
        JoinOperator::CrossJoin(JoinConstraint::None) => Ok(()),
        JoinOperator::Join(constraint)
        | JoinOperator::Inner(constraint)
        | JoinOperator::Left(constraint)
        | JoinOperator::LeftOuter(constraint)
        | JoinOperator::Right(constraint)
        | JoinOperator::RightOuter(constraint)
        | JoinOperator::FullOuter(constraint)
        | JoinOperator::Semi(constraint)
        | JoinOperator::Anti(constraint)
        | JoinOperator::LeftSemi(constraint)
        | JoinOperator::RightSemi(constraint)
        | JoinOperator::LeftAnti(constraint)
        | JoinOperator::RightAnti(constraint) => match constraint {
            JoinConstraint::None => Err(Error::mistake("this join has no `ON` or `USING`")
                .with_hint("for every pair of rows, write `CROSS JOIN`")),
            JoinConstraint::On(_) | JoinConstraint::Using(_) | JoinConstraint::Natural => Ok(()),
        },
        JoinOperator::CrossJoin(_) => Err(refusal("CROSS JOIN … ON")),
        JoinOperator::StraightJoin(_) => Err(refusal("STRAIGHT_JOIN")),
        JoinOperator::AsOf { .. } | JoinOperator::CrossApply | JoinOperator::OuterApply => Ok(()),
        JoinOperator::ArrayJoin | JoinOperator::LeftArrayJoin | JoinOperator::InnerArrayJoin => {
            Err(refusal("ARRAY JOIN").with_hint("select `unnest(list)`, or use the step `explode`"))
        }
    }
}

pub(super) fn check_table(table: &TableFactor) -> Result<()> {
    let no_sample = || refusal("TABLESAMPLE").with_hint("use the step `sample`");
    match table {
        TableFactor::Table {
            sample: Some(_), ..
        }
        | TableFactor::Derived {
            sample: Some(_), ..
        } => Err(no_sample()),
        TableFactor::Table {
            name: _,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: None,
            index_hints,
        } => {
            refuse_present(&[
                (!with_hints.is_empty(), "WITH (…) after a table"),
                (version.is_some(), "AS OF"),
                (*with_ordinality && args.is_none(), "WITH ORDINALITY"),
                (
                    args.as_ref().is_some_and(|args| args.settings.is_some()),
                    "SETTINGS",
                ),
                (!partitions.is_empty(), "PARTITION (…)"),
                (json_path.is_some(), "a path after a table"),
                (!index_hints.is_empty(), "USE INDEX"),
            ])?;
            check_alias(alias.as_ref())
        }
        TableFactor::Derived {
            lateral: _,
            subquery: _,
            alias,
            sample: None,
        } => check_alias(alias.as_ref()),
        TableFactor::NestedJoin {
            table_with_joins,
            alias,
        } => check_joins(table_with_joins).and_then(|()| check_alias(alias.as_ref())),
        TableFactor::UNNEST {
            alias,
            array_exprs: _,
            with_offset,
            with_offset_alias: _,
            with_ordinality: _,
        } => {
            refuse_present(&[(*with_offset, "WITH OFFSET")])?;
            check_alias(alias.as_ref())
        }
        TableFactor::Function {
            lateral: _,
            name: _,
            args: _,
            with_ordinality: _,
            alias,
        }
        | TableFactor::Pivot {
            table: _,
            aggregate_functions: _,
            value_column: _,
            value_source: _,
            default_on_null: _,
            alias,
        }
        | TableFactor::Unpivot {
            table: _,
            value: _,
            name: _,
            columns: _,
            null_inclusion: _,
            alias,
        } => check_alias(alias.as_ref()),
        TableFactor::MatchRecognize { .. } => Err(refusal("MATCH_RECOGNIZE")),
        TableFactor::TableFunction { .. } => Err(refusal("TABLE(…)")),
        TableFactor::JsonTable { .. } => Err(refusal("JSON_TABLE")),
        TableFactor::OpenJsonTable { .. } => Err(refusal("OPENJSON")),
        TableFactor::XmlTable { .. } => Err(refusal("XMLTABLE")),
        TableFactor::SemanticView { .. } => Err(refusal("SEMANTIC_VIEW")),
    }
}

fn check_alias(alias: Option<&TableAlias>) -> Result<()> {
    let Some(TableAlias {
        explicit: _,
        name: _,
        columns,
        at,
    }) = alias
    else {
        return Ok(());
    };
    if let Some(typed) = columns.iter().find(|column| column.data_type.is_some()) {
        return Err(refusal(typed).with_hint("give a field its type with `CAST`"));
    }
    refuse_present(&[(at.is_some(), "AT after an alias")])
}

/// Checks one node of an expression, unless it is a call.
pub(super) fn check_expr_syntax(expr: &Expr) -> Result<()> {
    let unavailable = || Error::mistake(format!("`{expr}` is not available"));
    match expr {
        Expr::Trim {
            trim_characters: Some(characters),
            ..
        } if characters.len() > 1 => {
            Err(unavailable().with_hint("put all the characters in one text"))
        }
        Expr::RLike { .. } => Err(unavailable().with_hint("write `regexp_like(text, pattern)`")),
        Expr::Convert { .. } => Err(unavailable().with_hint("write `CAST(value AS type)`")),
        Expr::Collate { .. } => Err(unavailable().with_hint("to ignore letter case, use `lower`")),
        Expr::InUnnest { .. } | Expr::MemberOf(_) => {
            Err(unavailable().with_hint("write `array_has(list, value)`"))
        }
        Expr::JsonAccess { .. }
        | Expr::IsNormalized { .. }
        | Expr::Prefixed { .. }
        | Expr::MatchAgainst { .. }
        | Expr::Wildcard(_)
        | Expr::QualifiedWildcard(..)
        | Expr::OuterJoin(_)
        | Expr::Prior(_) => Err(unavailable()),
        // DataFusion obeys or refuses every part of these.
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::CompoundFieldAccess { .. }
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsUnknown(_)
        | Expr::IsNotUnknown(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::InList { .. }
        | Expr::InSubquery { .. }
        | Expr::Between { .. }
        | Expr::BinaryOp { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::SimilarTo { .. }
        | Expr::AnyOp { .. }
        | Expr::AllOp { .. }
        | Expr::UnaryOp { .. }
        | Expr::Cast { .. }
        | Expr::AtTimeZone { .. }
        | Expr::Extract { .. }
        | Expr::Ceil { .. }
        | Expr::Floor { .. }
        | Expr::Position { .. }
        | Expr::Substring { .. }
        | Expr::Trim { .. }
        | Expr::Overlay { .. }
        | Expr::Nested(_)
        | Expr::Value(_)
        | Expr::TypedString(_)
        | Expr::Function(_)
        | Expr::Case { .. }
        | Expr::Exists { .. }
        | Expr::Subquery(_)
        | Expr::GroupingSets(_)
        | Expr::Cube(_)
        | Expr::Rollup(_)
        | Expr::Tuple(_)
        | Expr::Struct { .. }
        | Expr::Named { .. }
        | Expr::Dictionary(_)
        | Expr::Map(_)
        | Expr::Array(_)
        | Expr::Interval(_)
        | Expr::Lambda(_) => Ok(()),
    }
}
