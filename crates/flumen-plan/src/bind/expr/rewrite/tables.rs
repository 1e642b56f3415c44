//! Gives the table functions one form, and the values of a pivot their names.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArguments, Ident, ObjectName, TableFactor, TableFunctionArgs,
};
use flumen_graph::{FILE_FUNCTIONS, Result, find_name};

use super::clauses::text_as_name;
use super::template::{fill_holes, parse_template};
use crate::syntax::call_of;

/// A function after `FROM`, which has a row for each element of some lists.
struct TableFunction {
    name: &'static str,
    /// The scalar function that is given the arguments.
    scalar: &'static str,
    /// The name of each field, and the template of its list, in which `$0` is the scalar call.
    fields: &'static [(&'static str, &'static str)],
}

const ITEMS: &[(&str, &str)] = &[("value", "json_extract($0, '$[*]')")];
const TEXTS: &[(&str, &str)] = &[("value", "json_extract_string($0, '$[*]')")];
/// Any JSON but an array or an object has one row, with no key.
const ENTRIES: &[(&str, &str)] = &[
    (
        "key",
        "CASE json_type($0) WHEN 'ARRAY' THEN CAST(range(json_array_length($0)) AS text[]) \
         ELSE json_keys($0) END",
    ),
    (
        "value",
        "CASE json_type($0) WHEN 'ARRAY' THEN json_extract($0, '$[*]') \
         WHEN 'OBJECT' THEN json_extract($0, '$.*') ELSE array_compact([$0]) END",
    ),
    (
        "type",
        "CASE json_type($0) WHEN 'ARRAY' THEN json_type($0, '$[*]') \
         WHEN 'OBJECT' THEN json_type($0, '$.*') ELSE array_compact([json_type($0)]) END",
    ),
];

const TABLE_FUNCTIONS: [TableFunction; 9] = [
    TableFunction::new(
        "generate_series",
        "generate_series",
        &[("generate_series", "$0")],
    ),
    TableFunction::new("range", "range", &[("range", "$0")]),
    TableFunction::new(
        "regexp_split_to_table",
        "regexp_split_to_array",
        &[("regexp_split_to_table", "$0")],
    ),
    TableFunction::new("json_each", "json_extract", ENTRIES),
    TableFunction::new("jsonb_each", "json_extract", ENTRIES),
    TableFunction::new("json_array_elements", "json_extract", ITEMS),
    TableFunction::new("jsonb_array_elements", "json_extract", ITEMS),
    TableFunction::new("json_array_elements_text", "json_extract", TEXTS),
    TableFunction::new("jsonb_array_elements_text", "json_extract", TEXTS),
];

impl TableFunction {
    const fn new(
        name: &'static str,
        scalar: &'static str,
        fields: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self {
            name,
            scalar,
            fields,
        }
    }

    fn lists(&self, mut arguments: Vec<FunctionArg>) -> Result<Vec<FunctionArg>> {
        if self.scalar == "json_extract" && arguments.len() == 1 {
            arguments.push(FunctionArg::Unnamed(parse_template("'$'")?.into()));
        }
        let mut scalar = call_of(self.scalar, Vec::new());
        if let Expr::Function(call) = &mut scalar
            && let FunctionArguments::List(own) = &mut call.args
        {
            own.args = arguments;
        }
        let list = |(_, template): &(_, &str)| {
            let list = fill_holes(parse_template(template)?, std::slice::from_ref(&scalar));
            Ok(FunctionArg::Unnamed(list.into()))
        };
        self.fields.iter().map(list).collect()
    }
}

/// The names of the fields that a table function makes of `count` lists.
pub(crate) fn fields_of_table_function(name: &str, count: usize) -> Vec<String> {
    let name = name.to_lowercase();
    match TABLE_FUNCTIONS
        .iter()
        .find(|function| function.name == name)
    {
        Some(function) => function
            .fields
            .iter()
            .map(|(name, _)| name.to_string())
            .collect(),
        None => vec![name; count],
    }
}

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
    let own = TABLE_FUNCTIONS.iter().map(|function| function.name);
    let known = own.chain(["unnest"]).chain(FILE_FUNCTIONS);
    let position = find_name("table function", &name.to_string(), known)?;
    if let Some(function) = TABLE_FUNCTIONS.get(position) {
        args = function.lists(args)?;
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
