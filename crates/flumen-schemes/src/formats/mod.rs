//! The built-in schemes.

mod delimited;
mod json;
mod lines;

use std::sync::Arc;

use crate::Scheme;

/// All of them. Those that are surest of their first bytes come first.
pub(crate) fn built_in() -> Vec<Arc<dyn Scheme>> {
    vec![
        Arc::new(json::Json::LINES),
        Arc::new(json::Json::DOCUMENT),
        Arc::new(delimited::Delimited::CSV),
        Arc::new(delimited::Delimited::TSV),
        Arc::new(lines::Lines),
    ]
}
