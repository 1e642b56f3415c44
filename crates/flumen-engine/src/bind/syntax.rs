//! Mends a syntax tree where the parser or DataFusion would take it for something else, and spells out shorthands.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Query, SelectItem,
    SetExpr, TableFactor, UnaryOperator, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use flumen_graph::{Error, Operations, Result, sql_name};

/// Functions that other engines have. In a template, `$0` and so on are the arguments.
const SHORTHANDS: [(&str, usize, &str); 10] = [
    ("year", 1, "date_part('year', $0)"),
    ("quarter", 1, "date_part('quarter', $0)"),
    ("month", 1, "date_part('month', $0)"),
    ("day", 1, "date_part('day', $0)"),
    ("hour", 1, "date_part('hour', $0)"),
    ("minute", 1, "date_part('minute', $0)"),
    ("strftime", 2, "to_char($0, $1)"),
    (
        "sign",
        1,
        "CASE WHEN $0 > 0 THEN 1 WHEN $0 < 0 THEN -1 WHEN $0 = 0 THEN 0 END",
    ),
    ("mod", 2, "$0 % $1"),
    ("if", 3, "CASE WHEN $0 THEN $1 ELSE $2 END"),
];

/// `operations` may have the names of shorthands, and then count first.
pub(super) fn mend(tree: &mut impl VisitMut, operations: &Operations) -> Result<()> {
    tree.visit(&mut Mender {
        operations,
        nulls_count: vec![false],
    })
    .break_value()
    .map_or(Ok(()), Err)
}

struct Mender<'a> {
    operations: &'a Operations,
    /// For each node on the way down, whether null differs from false beneath it, as it does under `NOT`.
    nulls_count: Vec<bool>,
}

impl VisitorMut for Mender<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.nulls_count.push(false);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.nulls_count.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        let (what, hint) = match table {
            TableFactor::Table {
                sample: Some(_), ..
            }
            | TableFactor::Derived {
                sample: Some(_), ..
            } => ("TABLESAMPLE", "use the step `sample`"),
            TableFactor::Pivot { .. } => ("PIVOT", "use the step `crosstab`"),
            TableFactor::Unpivot { .. } => ("UNPIVOT", "use the step `unpivot`"),
            _ => return ControlFlow::Continue(()),
        };
        ControlFlow::Break(Error::mistake(format!("a query cannot hold `{what}`")).with_hint(hint))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let passes_on = matches!(
            expr,
            Expr::Nested(_)
                | Expr::BinaryOp {
                    op: BinaryOperator::And | BinaryOperator::Or,
                    ..
                }
        );
        self.nulls_count
            .push(!passes_on || self.nulls_count.last() == Some(&true));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.nulls_count.pop();
        reassociate(expr);
        match self.spelled_out(expr) {
            Ok(Some(spelled)) => *expr = spelled,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

impl Mender<'_> {
    fn spelled_out(&self, expr: &Expr) -> Result<Option<Expr>> {
        match expr {
            Expr::BinaryOp {
                op: BinaryOperator::BitwiseXor,
                ..
            } => Err(Error::mistake("`^` may mean a power or an exclusive or")
                .with_hint("write `power(a, b)`, or `(a | b) - (a & b)`")),
            Expr::BinaryOp {
                op: BinaryOperator::PGBitwiseShiftLeft,
                ..
            } => Err(Error::mistake("`<<` would drop the bits that overflow")
                .with_hint("multiply instead")),
            Expr::Value(value)
                if let Value::Number(number, _) = &value.value
                    && number.contains(['e', 'E']) =>
            {
                fill(&format!("CAST('{number}' AS DOUBLE)"), &[], None).map(Some)
            }
            Expr::InSubquery {
                expr: value,
                subquery,
                negated,
            } if *negated || self.nulls_count.last() == Some(&true) => {
                any_of(value, &BinaryOperator::Eq, subquery, *negated)
            }
            Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            } if let Expr::Subquery(subquery) = &**right => {
                any_of(left, compare_op, subquery, false)
            }
            Expr::AllOp {
                left,
                compare_op,
                right,
            } if let Expr::Subquery(subquery) = &**right => opposite(compare_op)
                .map_or(Ok(None), |opposite| any_of(left, &opposite, subquery, true)),
            Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
                let name = call.name.to_string().to_lowercase();
                let plain = |argument: &FunctionArg| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
                    _ => None,
                };
                let is_shorthand = |(known, arity, _): &&(&str, usize, &str)| {
                    *known == name && *arity == list.args.len()
                };
                let is_free = call.over.is_none() && self.operations.names().all(|own| own != name);
                let Some((.., template)) = SHORTHANDS.iter().find(is_shorthand).filter(|_| is_free)
                else {
                    return Ok(None);
                };
                let arguments: Option<Vec<Expr>> = list.args.iter().map(plain).collect();
                arguments
                    .map(|arguments| fill(template, &arguments, None))
                    .transpose()
            }
            _ => Ok(None),
        }
    }
}

/// Whether `value` compares so with any row of a subquery, in three-valued logic. DataFusion's own forms lose the
/// nulls, or take time by the product of the rows.
fn any_of(
    value: &Expr,
    comparison: &BinaryOperator,
    rows: &Query,
    negated: bool,
) -> Result<Option<Expr>> {
    let mut rows = rows.clone();
    // Under a table's alias, a subquery cannot refer to the outer row.
    let (member, alias) =
        name_value(&mut rows).map_or(("member".into(), "AS members (member)"), |name| (name, ""));
    let over = |aggregate: &str, argument: &str| {
        format!("(SELECT {aggregate}({argument}) FROM (SELECT $rows) {alias})")
    };
    let (least, most) = (over("min", &member), over("max", &member));
    let found = match comparison {
        BinaryOperator::Eq => "$0 IN (SELECT $rows)".into(),
        BinaryOperator::NotEq => format!("$0 <> {least} OR $0 <> {most}"),
        BinaryOperator::Gt | BinaryOperator::GtEq => format!("$0 {comparison} {least}"),
        BinaryOperator::Lt | BinaryOperator::LtEq => format!("$0 {comparison} {most}"),
        _ => return Ok(None),
    };
    let (all, known) = (over("count", "*"), over("count", &member));
    let unknown = format!("{all} > CASE WHEN $0 IS NULL THEN 0 ELSE {known} END");
    let template = format!(
        "CASE WHEN {found} THEN {} WHEN {unknown} THEN NULL ELSE {negated} END",
        !negated
    );
    fill(&template, std::slice::from_ref(value), Some(&rows)).map(Some)
}

/// Gives the value of a simple SELECT a name, if it has none, and returns that.
fn name_value(query: &mut Query) -> Option<String> {
    let SetExpr::Select(select) = &mut *query.body else {
        return None;
    };
    let [item] = &mut select.projection[..] else {
        return None;
    };
    if let SelectItem::UnnamedExpr(expr) = item {
        *item = SelectItem::ExprWithAlias {
            expr: take(expr),
            alias: "__member".into(),
        };
    }
    let SelectItem::ExprWithAlias { alias, .. } = item else {
        return None;
    };
    Some(sql_name(&alias.value))
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match comparison {
        Eq => Some(NotEq),
        NotEq => Some(Eq),
        Gt => Some(LtEq),
        LtEq => Some(Gt),
        Lt => Some(GtEq),
        GtEq => Some(Lt),
        _ => None,
    }
}

/// A template of ours, with `arguments` for `$0` and so on, and `rows` for `SELECT $rows`.
fn fill(template: &str, arguments: &[Expr], rows: Option<&Query>) -> Result<Expr> {
    struct Filler<'a>(&'a [Expr], Option<&'a Query>);

    impl VisitorMut for Filler<'_> {
        type Break = ();

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if let Expr::Value(value) = expr
                && let Value::Placeholder(name) = &value.value
                && let Some(argument) = name[1..]
                    .parse()
                    .ok()
                    .and_then(|place: usize| self.0.get(place))
            {
                *expr = Expr::Nested(Box::new(argument.clone()));
            }
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
            if let Some(rows) = self.1.filter(|_| {
                query
                    .body
                    .as_select()
                    .is_some_and(|select| select.from.is_empty())
            }) {
                query.clone_from(rows);
            }
            ControlFlow::Continue(())
        }
    }

    let parsed = Parser::new(&GenericDialect)
        .try_with_sql(template)
        .and_then(|mut parser| parser.parse_expr());
    let mut expr = parsed.map_err(Error::internal)?;
    let _ = expr.visit(&mut Filler(arguments, rows));
    Ok(Expr::Nested(Box::new(expr)))
}

/// The parser gives `IS DISTINCT FROM` all that follows it, `AND` and `OR` too. Once those are moved up, a `NOT` or
/// an `AND` before it has more than its share in the same way.
fn reassociate(expr: &mut Expr) {
    use BinaryOperator::{And, Or};
    let looser: &[BinaryOperator] = if matches!(expr, Expr::BinaryOp { .. }) {
        &[Or]
    } else {
        &[And, Or]
    };
    let is_looser = |expr: &Expr| matches!(expr, Expr::BinaryOp { op, .. } if looser.contains(op));
    let Some(last) = last_operand(expr).filter(|last| is_looser(last)) else {
        return;
    };
    let mut above = take(last);
    let mut first = &mut above;
    while is_looser(first) {
        let Expr::BinaryOp { left, .. } = first else {
            return;
        };
        first = left;
    }
    last_operand(expr)
        .into_iter()
        .for_each(|last| std::mem::swap(last, first));
    std::mem::swap(first, expr);
    *expr = above;
}

fn last_operand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: last,
        }
        | Expr::BinaryOp {
            op: BinaryOperator::And,
            right: last,
            ..
        } => Some(last),
        _ => None,
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}
