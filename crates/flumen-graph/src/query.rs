//! SELECT queries.

use std::ops::ControlFlow;

use serde::Serialize;
use sqlparser::ast::{self, TableFactor, Visit, Visitor};
use sqlparser::tokenizer::Token;

use crate::{Location, Result, SqlText};

/// A SELECT over pipes and files.
#[derive(Clone, Debug, Serialize)]
pub struct Query(pub(crate) SqlText);

/// What a query names after FROM or JOIN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Table {
    /// A name: `input`, or a pipe's.
    Named(String),
    /// A path in single quotes.
    Path(String),
}

impl Query {
    /// A query written in a program.
    #[track_caller]
    pub fn new(text: &str) -> Self {
        Self(SqlText::new(text, Location::caller(), false))
    }

    /// A query whose first character stands at `location` in a file.
    pub fn at(text: &str, location: Location) -> Self {
        Self(SqlText::new(text, location, true))
    }

    /// Its text.
    pub fn text(&self) -> &SqlText {
        &self.0
    }

    /// Its syntax tree, with each name as `respell` gives it.
    pub fn tree(&self, respell: &dyn Fn(&str) -> Option<String>) -> Result<Box<ast::Query>> {
        self.0.parse(respell, |parser| {
            let query = parser.parse_query()?;
            let _ = parser.consume_token(&Token::SemiColon);
            Ok(query)
        })
    }

    /// Whether its outermost SELECT has a GROUP BY.
    pub fn is_grouped(&self) -> bool {
        let tree = self.tree(&|_| None);
        tree.as_ref()
            .ok()
            .and_then(|tree| tree.body.as_select())
            .is_some_and(|select| match &select.group_by {
                ast::GroupByExpr::Expressions(keys, _) => !keys.is_empty(),
                ast::GroupByExpr::All(_) => true,
            })
    }

    /// The tables that it reads from outside itself, each once.
    pub fn tables(&self) -> Result<Vec<Table>> {
        let mut found = Tables::default();
        let _ = self.tree(&|_| None)?.visit(&mut found);
        Ok(found.tables)
    }
}

#[derive(Default)]
struct Tables {
    tables: Vec<Table>,
    /// The names that WITH clauses have defined so far.
    own: Vec<String>,
    /// The definitions being read, by the address of their query: a name is not yet in scope inside its own.
    pending: Vec<(*const ast::Query, String)>,
}

impl Visitor for Tables {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if let Some(with) = &query.with {
            for definition in &with.cte_tables {
                let name = definition.alias.name.value.to_lowercase();
                if with.recursive {
                    self.own.push(name);
                } else {
                    self.pending.push((&raw const *definition.query, name));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let defined = self
            .pending
            .extract_if(.., |(definition, _)| std::ptr::eq(*definition, query));
        self.own.extend(defined.map(|(_, name)| name));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table {
            name, args: None, ..
        } = factor
        {
            let table = match name.0.as_slice().first().and_then(|part| part.as_ident()) {
                Some(ident) if ident.quote_style == Some('\'') => Table::Path(ident.value.clone()),
                Some(ident) if name.0.len() == 1 => Table::Named(ident.value.clone()),
                _ => Table::Named(name.to_string()),
            };
            let is_own =
                matches!(&table, Table::Named(name) if self.own.contains(&name.to_lowercase()));
            if !is_own && !self.tables.contains(&table) {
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
