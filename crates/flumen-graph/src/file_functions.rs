//! DuckDB's table functions that read files, such as `read_csv`, as sources.

use std::collections::HashMap;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Spanned,
    TableFactor, VisitMut, VisitorMut,
};

use crate::{Error, FieldType, Missing, ReadOptions, Result, Sheets, Source, SqlText};

/// The table functions that read files.
pub const FILE_FUNCTIONS: [&str; 8] = [
    "read_csv",
    "read_csv_auto",
    "read_parquet",
    "parquet_scan",
    "read_json",
    "read_json_auto",
    "read_ndjson",
    "read_xlsx",
];

/// Replaces each call by a path in quotes, which is the call's own text. Returns what each reads.
pub(crate) fn replace_file_functions(
    query: &mut ast::Query,
    text: &SqlText,
) -> Result<HashMap<String, Source>> {
    let mut replacer = FileCallReplacer {
        text,
        sources: HashMap::new(),
    };
    match query.visit(&mut replacer) {
        ControlFlow::Continue(()) => Ok(replacer.sources),
        ControlFlow::Break(error) => Err(error),
    }
}

struct FileCallReplacer<'t> {
    text: &'t SqlText,
    sources: HashMap<String, Source>,
}

impl VisitorMut for FileCallReplacer<'_> {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args, .. } = table else {
            return ControlFlow::Continue(());
        };
        let function = name.to_string().to_lowercase();
        let Some(call) = args.take_if(|_| FILE_FUNCTIONS.contains(&&*function)) else {
            return ControlFlow::Continue(());
        };
        let span = name.span();
        match source_of(&function, &call.args, self.text) {
            Ok(source) => {
                let arguments: Vec<String> = call.args.iter().map(ToString::to_string).collect();
                let text = format!("{function}({})", arguments.join(", "));
                *name = ObjectName::from(Ident::with_quote_and_span('\'', span, &text));
                self.sources.insert(text, source);
                ControlFlow::Continue(())
            }
            Err(error) => ControlFlow::Break(self.text.point_at(span, error)),
        }
    }
}

fn source_of(function: &str, arguments: &[FunctionArg], text: &SqlText) -> Result<Source> {
    let no_paths = || {
        Error::mistake(format!(
            "`{function}` takes a path in single quotes, or a list of them"
        ))
        .with_hint("a parameter goes inside the quotes, as in 'data/$day.csv'")
    };
    let [
        FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)),
        named @ ..,
    ] = arguments
    else {
        return Err(no_paths());
    };
    let paths = texts_of(paths).ok().filter(|paths| !paths.is_empty());
    let paths = paths.ok_or_else(no_paths)?;
    let format = match function {
        "read_csv" | "read_csv_auto" if !paths[0].contains(".tsv") => Some("csv"),
        "read_parquet" | "parquet_scan" => Some("parquet"),
        "read_ndjson" => Some("jsonl"),
        // The extension tells a list of records from one record on each line.
        "read_json" | "read_json_auto" if !paths[0].contains("json") => Some("json"),
        _ => None,
    };
    let mut options = ReadOptions {
        format: format.map(String::from),
        ..ReadOptions::default()
    };
    let mut has_header = None;
    for argument in named {
        name_and_value(argument)
            .and_then(|(name, value)| set_option(&mut options, &mut has_header, &name, value))
            .map_err(|error| text.point_at(argument.span(), error))?;
    }
    match (has_header, &options.fields) {
        (Some(false), None) => {
            let error = Error::mistake("a file with no header needs `names = ['a', 'b']`");
            return Err(error);
        }
        (Some(true), None) if format == Some("csv") => options.skip = options.skip.or(Some(0)),
        // The header is one more line to pass over.
        (Some(true), Some(_)) => options.skip = Some(options.skip.unwrap_or_default() + 1),
        (None, Some(_)) => {
            let error =
                Error::mistake("with `names` or `columns`, say whether the file has a header");
            return Err(error.with_hint("add `header = true` or `header = false`"));
        }
        _ => {}
    }
    Ok(Source::new(paths, options))
}

fn name_and_value(argument: &FunctionArg) -> Result<(String, &Expr)> {
    match argument {
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Ok((name.value.to_lowercase(), value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) => Ok((left.to_string().to_lowercase(), right)),
        _ => Err(Error::mistake("write an option as `name = value`")),
    }
}

fn set_option(
    options: &mut ReadOptions,
    has_header: &mut Option<bool>,
    name: &str,
    value: &Expr,
) -> Result<()> {
    let text = || text_of(value).map(Some);
    match name {
        "delim" | "sep" | "delimiter" => {
            options.delimiter = text()?.map(|text| text.replace("\\t", "\t"))
        }
        "quote" => options.quote = text()?,
        "escape" => options.escape = text()?,
        "comment" => options.comment = text()?,
        "encoding" => options.encoding = text()?,
        "dateformat" | "timestampformat" if options.date_format.is_none() => {
            options.date_format = text()?;
        }
        "decimal_separator" => options.decimal = text()?,
        "thousands" => options.thousands = text()?,
        "nullstr" => options.nulls = texts_of(value)?,
        "sheet" => options.sheet = Some(Sheets::new(texts_of(value)?)),
        "skip" => options.skip = Some(parsed(value, "a whole number")?),
        "header" => *has_header = Some(flag(value)?),
        "names" | "column_names" => options.fields = Some(texts_of(value)?),
        "types" | "dtypes" | "column_types" => options.types.extend(types_of(value)?),
        "columns" => {
            let types = types_of(value)?;
            if options.format.as_deref() != Some("csv") {
                return Err(unknown_option(name));
            }
            options.fields = Some(types.iter().map(|(name, _)| name.clone()).collect());
            options.types.extend(types);
        }
        "filename" => options.path_field = flag(value)?.then(|| "filename".into()),
        "union_by_name" if flag(value)? => options.missing = Missing::Allow,
        // Every source does these.
        "auto_detect" | "hive_partitioning" if flag(value)? => {}
        "sample_size" | "union_by_name" => {}
        _ => return Err(unknown_option(name)),
    }
    Ok(())
}

fn unknown_option(name: &str) -> Error {
    Error::mistake(format!("the option `{name}` is not available here"))
        .with_hint("the step `read` has more options: read the file in a pipe, and name that pipe")
}

fn text_of(value: &Expr) -> Result<String> {
    match value {
        Expr::Value(literal) if let Some(text) = literal.value.clone().into_string() => Ok(text),
        _ => Err(Error::mistake(format!(
            "expected a text in single quotes, found `{value}`"
        ))),
    }
}

fn texts_of(value: &Expr) -> Result<Vec<String>> {
    match value {
        Expr::Array(list) => list.elem.iter().map(text_of).collect(),
        _ => Ok(vec![text_of(value)?]),
    }
}

fn parsed<T: std::str::FromStr>(value: &Expr, wanted: &str) -> Result<T> {
    let parsed = value.to_string().to_lowercase().parse();
    parsed.map_err(|_| Error::mistake(format!("expected {wanted}, found `{value}`")))
}

fn flag(value: &Expr) -> Result<bool> {
    let number = parsed::<u8>(value, "a number").map(|number| number != 0);
    number.or_else(|_| parsed(value, "`true` or `false`"))
}

/// Reads `{'id': 'BIGINT', …}`.
fn types_of(value: &Expr) -> Result<Vec<(String, FieldType)>> {
    let Expr::Dictionary(entries) = value else {
        return Err(Error::mistake("write the types as `{'field': 'type'}`"));
    };
    let mut types = Vec::new();
    for entry in entries {
        let name = text_of(&entry.value)?.to_lowercase();
        let name = match name.as_str() {
            "varchar" | "string" => "text",
            "bigint" | "integer" | "smallint" | "tinyint" => "int",
            "double" | "real" => "float",
            "boolean" => "bool",
            other => other,
        };
        types.push((
            entry.key.value.clone(),
            name.parse().map_err(Error::mistake)?,
        ));
    }
    Ok(types)
}
