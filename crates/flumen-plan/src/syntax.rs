//! Accessors and constructors that the parser's syntax tree lacks.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArguments, Ident, Join, JoinConstraint, JoinOperator, ObjectName,
    Query, Visit, VisitMut, Visitor, VisitorMut, visit_expressions, visit_relations,
};
pub(crate) use flumen_graph::call_of;

use crate::functions::find_function;

/// The `ON`, `USING` or `NATURAL` of a join, if its kind can have one.
pub(crate) fn join_constraint(join: &Join) -> Option<&JoinConstraint> {
    match &join.join_operator {
        JoinOperator::Join(constraint)
        | JoinOperator::Inner(constraint)
        | JoinOperator::Left(constraint)
        | JoinOperator::LeftOuter(constraint)
        | JoinOperator::Right(constraint)
        | JoinOperator::RightOuter(constraint)
        | JoinOperator::FullOuter(constraint)
        | JoinOperator::CrossJoin(constraint)
        | JoinOperator::Semi(constraint)
        | JoinOperator::LeftSemi(constraint)
        | JoinOperator::RightSemi(constraint)
        | JoinOperator::Anti(constraint)
        | JoinOperator::LeftAnti(constraint)
        | JoinOperator::RightAnti(constraint)
        | JoinOperator::StraightJoin(constraint)
        | JoinOperator::AsOf { constraint, .. } => Some(constraint),
        JoinOperator::CrossApply
        | JoinOperator::OuterApply
        | JoinOperator::ArrayJoin
        | JoinOperator::LeftArrayJoin
        | JoinOperator::InnerArrayJoin => None,
    }
}

pub(crate) fn unparenthesized(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The parts of `a AND b AND c`.
pub(crate) fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match unparenthesized(condition) {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::And,
            right,
        } => [conjuncts(left), conjuncts(right)].concat(),
        other => vec![other],
    }
}

/// The names in `a` or `a.b.c`. The parser takes a bare word such as `user` for a call.
pub(crate) fn path_of(expr: &Expr) -> Option<Vec<Ident>> {
    match expr {
        Expr::Identifier(name) => Some(vec![name.clone()]),
        Expr::CompoundIdentifier(path) => Some(path.clone()),
        Expr::Function(call) if call.args == FunctionArguments::None => {
            let name = call.name.0.first()?.as_ident()?;
            let is_function = find_function(&name.value).is_some();
            (!is_function).then(|| vec![name.clone()])
        }
        _ => None,
    }
}

/// The name of a table that is a path, without its folder and its extensions.
pub(crate) fn file_stem(table: &str) -> &str {
    let file = table.rsplit('/').next().unwrap_or(table);
    file.split('.').next().unwrap_or(file)
}

fn stop_if(is_found: bool) -> ControlFlow<()> {
    if is_found {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    }
}

/// Whether a tree, or a query in it, has a bare name that passes `test`.
pub(crate) fn mentions(tree: &impl Visit, test: impl Fn(&str) -> bool) -> bool {
    let visit = |expr: &Expr| stop_if(matches!(expr, Expr::Identifier(name) if test(&name.value)));
    visit_expressions(tree, visit).is_break()
}

/// Whether a tree reads a table whose name passes `test`.
pub(crate) fn reads_table(tree: &impl Visit, test: impl Fn(&str) -> bool) -> bool {
    let visit = |table: &ObjectName| {
        stop_if(
            matches!(&table.0[..], [name] if name.as_ident().is_some_and(|name| test(&name.value))),
        )
    };
    visit_relations(tree, visit).is_break()
}

pub(crate) fn has_subquery(tree: &impl Visit) -> bool {
    tree.visit(&mut QuerySearch(|_: &Query| true)).is_break()
}

/// Whether a query, or one in it, has `WITH RECURSIVE`.
pub(crate) fn is_recursive(query: &Query) -> bool {
    let test = |query: &Query| query.with.as_ref().is_some_and(|with| with.recursive);
    query.visit(&mut QuerySearch(test)).is_break()
}

struct QuerySearch<F>(F);

impl<F: Fn(&Query) -> bool> Visitor for QuerySearch<F> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        stop_if(self.0(query))
    }
}

/// Whether some expression of a tree passes `test`, leaving out those of the queries in it.
pub(crate) fn has_own_expr(tree: &Expr, test: impl FnMut(&Expr) -> bool) -> bool {
    let mut search = OwnExprSearch {
        visit: test,
        depth: 0,
    };
    Visit::visit(tree, &mut search).is_break()
}

/// Visits the expressions of a tree from the root down, except those of the queries in it.
pub(crate) fn try_visit_own_exprs<E>(
    tree: &mut Expr,
    visit: impl FnMut(&mut Expr) -> Result<(), E>,
) -> Result<(), E> {
    let outcome = VisitMut::visit(tree, &mut OwnExprSearch { visit, depth: 0 });
    outcome.break_value().map_or(Ok(()), Err)
}

struct OwnExprSearch<F> {
    visit: F,
    /// How many queries the visitor is inside of.
    depth: usize,
}

impl<F: FnMut(&Expr) -> bool> Visitor for OwnExprSearch<F> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        stop_if(self.depth == 0 && (self.visit)(expr))
    }
}

impl<E, F: FnMut(&mut Expr) -> Result<(), E>> VisitorMut for OwnExprSearch<F> {
    type Break = E;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<E> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<E> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<E> {
        if self.depth == 0
            && let Err(error) = (self.visit)(expr)
        {
            return ControlFlow::Break(error);
        }
        ControlFlow::Continue(())
    }
}

/// Visits the expressions of a tree from the leaves up, except those of the queries in it.
pub(crate) fn visit_own_exprs(tree: &mut impl VisitMut, visit: impl FnMut(&mut Expr)) {
    let ControlFlow::Continue(()) = tree.visit(&mut OwnExprVisitor { visit, depth: 0 });
}

struct OwnExprVisitor<F> {
    visit: F,
    /// How many queries the visitor is inside of.
    depth: usize,
}

impl<F: FnMut(&mut Expr)> VisitorMut for OwnExprVisitor<F> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.depth == 0 {
            (self.visit)(expr);
        }
        ControlFlow::Continue(())
    }
}
