//! Gives the table functions one form, and the values of a pivot their names.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArguments, Ident, ObjectName, TableFactor, TableFunctionArgs,
};
use flumen_graph::{FILE_FUNCTIONS, Result, find_name};

use super::clauses::text_as_name;
use crate::syntax::call_of;

/// The functions that give a list, and after `FROM` a row for each of its elements.
const SERIES: [&str; 2] = ["generate_series", "range"];

/// Every table function becomes a call whose arguments are the lists to unnest. Those that read
/// files have been replaced by then.
pub(super) fn spell_out_table(table: &mut TableFactor) -> Result<()> {
    let (name, mut args, with_ordinality, alias) = match table {
        TableFactor::Table {
            name,
            args: Some(TableFunctionArgs { args, .. }),
            with_ordinality,
            alias,
            ..
        }
        | TableFactor::Function {
            name,
            args,
            with_ordinality,
            alias,
            ..
        } => (name.clone(), args.clone(), *with_ordinality, alias.clone()),
        TableFactor::UNNEST {
            array_exprs,
            with_ordinality,
            alias,
            ..
        } => {
            let lists = array_exprs.iter().cloned();
            let lists = lists.map(|list| FunctionArg::Unnamed(list.into()));
            let name = ObjectName::from(Ident::new("unnest"));
            (name, lists.collect(), *with_ordinality, alias.clone())
        }
        TableFactor::Pivot {
            aggregate_functions,
            ..
        } => {
            for call in aggregate_functions {
                call.alias = call.alias.take().or_else(|| text_as_name(&call.expr));
            }
            return Ok(());
        }
        _ => return Ok(()),
    };
    let known = SERIES.into_iter().chain(["unnest"]).chain(FILE_FUNCTIONS);
    if let Some(series) = SERIES.get(find_name("table function", &name.to_string(), known)?) {
        let mut list = call_of(series, Vec::new());
        if let Expr::Function(call) = &mut list
            && let FunctionArguments::List(own) = &mut call.args
        {
            own.args = args;
        }
        args = vec![FunctionArg::Unnamed(list.into())];
    }
    *table = TableFactor::Table {
        name,
        alias,
        args: Some(TableFunctionArgs {
            args,
            settings: None,
        }),
        with_hints: Vec::new(),
        version: None,
        with_ordinality,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    };
    Ok(())
}
