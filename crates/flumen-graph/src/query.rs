//! SQL queries, and finding the tables that a query reads.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;
use sqlparser::ast::{self, TableFactor, Visit, Visitor};
use sqlparser::tokenizer::Token;

use crate::file_functions::replace_file_functions;
use crate::{Location, Result, Source, SqlText};

/// An SQL `SELECT` over pipes and files. [`Pipe::sql`](crate::Pipe::sql) and
/// [`Pipe::query`](crate::Pipe::query) take one, or a `&str`.
#[derive(Clone, Debug, Serialize)]
pub struct Query(pub(crate) SqlText);

/// A table that a query names after `FROM` or `JOIN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableRef {
    /// The name of a pipe, or `input`.
    Named(String),
    /// A path in single quotes.
    Path(String),
    /// A call such as `read_csv('a.txt', delim = ';')`, with its own text as its name.
    Call(String, Box<Source>),
}

impl Query {
    /// Creates a query whose errors point at the caller's line.
    #[track_caller]
    pub fn new(text: &str) -> Self {
        Self(SqlText::new(text, Location::caller(), false))
    }

    /// Creates a query that was read from a file, with its first character at `location`.
    pub fn at(text: &str, location: Location) -> Self {
        Self(SqlText::new(text, location, true))
    }

    /// Gives the whole text of that file, so that an error finds its line and column even if the
    /// file has the query indented, folded or in quotes.
    #[must_use]
    pub fn within(mut self, file_text: Arc<str>) -> Self {
        self.0.set_file_text(file_text);
        self
    }

    /// The query's text and parameters.
    pub fn text(&self) -> &SqlText {
        &self.0
    }

    /// Parses the query, with parameters replaced by their values. `respell` may return another
    /// spelling for each name, such as the letter case that the field has.
    pub fn tree(&self, respell: &dyn Fn(&str) -> Option<String>) -> Result<Box<ast::Query>> {
        let (tree, _) = self.parse(respell)?;
        Ok(tree)
    }

    /// The tree, in which a path stands for each call that reads files, and what those calls read.
    fn parse(
        &self,
        respell: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(Box<ast::Query>, HashMap<String, Source>)> {
        let mut tree = self.0.parse(respell, |parser| {
            let query = parser.parse_query()?;
            let _ = parser.consume_token(&Token::SemiColon);
            Ok(query)
        })?;
        let calls = replace_file_functions(&mut tree, &self.0)?;
        Ok((tree, calls))
    }

    /// Lists the tables that the query reads, each once. Names that its `WITH` clauses define are
    /// left out.
    pub fn tables(&self) -> Result<Vec<TableRef>> {
        let (tree, mut calls) = self.parse(&|_| None)?;
        let mut collector = TableCollector::default();
        let _ = tree.visit(&mut collector);
        for table in &mut collector.tables {
            if let TableRef::Path(name) = table
                && let Some((name, source)) = calls.remove_entry(name)
            {
                *table = TableRef::Call(name, Box::new(source));
            }
        }
        Ok(collector.tables)
    }
}

/// Collects the tables of a syntax tree that are not common table expressions (CTEs).
#[derive(Default)]
struct TableCollector {
    tables: Vec<TableRef>,
    /// The names of the CTEs that are in scope, in lower case.
    cte_names: Vec<String>,
    /// For each query that is being visited, how many of `cte_names` were in scope before it.
    scope_starts: Vec<usize>,
    pending: Vec<PendingCte>,
}

/// A CTE whose body has not been visited to its end. Unless the CTE is recursive, its name means an
/// outside table until then.
struct PendingCte {
    /// Identifies the body when the visitor leaves it.
    body: *const ast::Query,
    name: String,
}

impl Visitor for TableCollector {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.scope_starts.push(self.cte_names.len());
        if let Some(with) = &query.with {
            for definition in &with.cte_tables {
                let name = definition.alias.name.value.to_lowercase();
                if with.recursive {
                    self.cte_names.push(name);
                } else {
                    let body = &raw const *definition.query;
                    self.pending.push(PendingCte { body, name });
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if let Some(start) = self.scope_starts.pop() {
            self.cte_names.truncate(start);
        }
        let defined = self
            .pending
            .extract_if(.., |cte| std::ptr::eq(cte.body, query));
        self.cte_names.extend(defined.map(|cte| cte.name));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table {
            name, args: None, ..
        } = factor
        {
            let table = match name.0.as_slice().first().and_then(|part| part.as_ident()) {
                Some(ident) if ident.quote_style == Some('\'') => {
                    TableRef::Path(ident.value.clone())
                }
                Some(ident) if name.0.len() == 1 => TableRef::Named(ident.value.clone()),
                _ => TableRef::Named(name.to_string()),
            };
            let is_cte = match &table {
                TableRef::Named(name) => self.cte_names.contains(&name.to_lowercase()),
                TableRef::Path(_) | TableRef::Call(..) => false,
            };
            if !is_cte && !self.tables.contains(&table) {
                self.tables.push(table);
            }
        }
        ControlFlow::Continue(())
    }
}

impl From<&str> for Query {
    #[track_caller]
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}
