//! Spells out the forms that DataFusion would ignore or refuse, and that have a plain equivalent.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Fetch, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr,
    GroupByWithModifier, Ident, LimitClause, PipeOperator, Query, Select, SelectFlavor, SelectItem,
    Value, WildcardAdditionalOptions,
};

/// `FROM t` by itself is `SELECT * FROM t`, and `GROUP BY a WITH ROLLUP` is `GROUP BY ROLLUP (a)`.
pub(super) fn spell_out_select(select: &mut Select) {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.flavor = SelectFlavor::Standard;
        select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
    }
    select.projection.iter_mut().for_each(name_item);
    if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by {
        let grouping_sets = match modifiers[..] {
            [GroupByWithModifier::Rollup] => Expr::Rollup,
            [GroupByWithModifier::Cube] => Expr::Cube,
            _ => return,
        };
        *keys = vec![grouping_sets(keys.drain(..).map(|key| vec![key]).collect())];
        modifiers.clear();
    }
}

/// Names an item after its text, before that is rewritten. Such an alias has no span.
fn name_item(item: &mut SelectItem) {
    if let SelectItem::UnnamedExpr(expr) = item
        && let Some(alias) = text_as_name(expr)
    {
        let expr = std::mem::replace(expr, Expr::value(Value::Null));
        *item = SelectItem::ExprWithAlias { expr, alias };
    }
}

/// `None` for a field, which keeps the name that it has in its table.
pub(super) fn text_as_name(expr: &Expr) -> Option<Ident> {
    let is_field = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    (!is_field).then(|| Ident::new(expr.to_string()))
}

pub(super) fn name_piped_items(query: &mut Query) {
    for operator in &mut query.pipe_operators {
        match operator {
            PipeOperator::Select { exprs } | PipeOperator::Extend { exprs } => {
                exprs.iter_mut().for_each(name_item);
            }
            PipeOperator::Aggregate {
                full_table_exprs,
                group_by_expr,
            } => {
                for item in full_table_exprs.iter_mut().chain(group_by_expr) {
                    let item = &mut item.expr;
                    item.alias = item.alias.take().or_else(|| text_as_name(&item.expr));
                }
            }
            _ => {}
        }
    }
}

/// `FETCH FIRST n ROWS ONLY` is `LIMIT n`.
pub(super) fn spell_out_fetch(query: &mut Query) {
    let Some(Fetch {
        with_ties: false,
        percent: false,
        quantity,
    }) = &query.fetch
    else {
        return;
    };
    let clause = query.limit_clause.get_or_insert(LimitClause::LimitOffset {
        limit: None,
        offset: None,
        limit_by: Vec::new(),
    });
    if let LimitClause::LimitOffset {
        limit: limit @ None,
        ..
    } = clause
    {
        let one = || Expr::value(Value::Number("1".into(), false));
        *limit = Some(quantity.clone().unwrap_or_else(one));
        query.fetch = None;
    }
}

/// In `lag(lower(s) IGNORE NULLS) OVER w` the parser gives `IGNORE NULLS` to the inner call.
pub(super) fn lift_null_treatment(expr: &mut Expr) {
    if let Expr::Function(call) = expr
        && call.over.is_some()
        && call.null_treatment.is_none()
        && let FunctionArguments::List(list) = &mut call.args
        && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Function(inner)))) =
            list.args.last_mut()
    {
        call.null_treatment = inner.null_treatment.take();
    }
}

/// Makes plain names of the parts of a path such as `e.user.tags[1].name`. The parser takes a word
/// such as `user` for a call, and DataFusion takes a member after a subscript only in quotes.
pub(super) fn spell_out_path(expr: &mut Expr) {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else {
        return;
    };
    let mut names = Vec::from_iter(name_of(root));
    for access in std::mem::take(access_chain) {
        match access {
            AccessExpr::Dot(member) if let Some(name) = name_of(&member) => {
                if !names.is_empty() && access_chain.is_empty() {
                    names.push(name);
                } else {
                    let member = Expr::value(Value::SingleQuotedString(name.value));
                    access_chain.push(AccessExpr::Dot(member));
                }
            }
            other => access_chain.push(other),
        }
    }
    if names.len() > 1 {
        **root = Expr::CompoundIdentifier(names);
    }
    if access_chain.is_empty() {
        *expr = Expr::clone(root);
    }
}

fn name_of(expr: &Expr) -> Option<Ident> {
    match expr {
        Expr::Identifier(name) => Some(name.clone()),
        Expr::Function(call) if call.args == FunctionArguments::None => match &call.name.0[..] {
            [name] => name.as_ident().cloned(),
            _ => None,
        },
        _ => None,
    }
}
