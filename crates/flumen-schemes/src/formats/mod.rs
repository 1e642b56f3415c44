//! The built-in schemes.

mod arrow;
mod binary;
mod delimited;
mod fixed;
mod json;
mod lines;
mod parquet;
mod xlsx;

use std::sync::Arc;

use crate::Scheme;

pub(crate) fn built_in() -> Vec<Arc<dyn Scheme>> {
    vec![
        Arc::new(delimited::Delimited::CSV),
        Arc::new(delimited::Delimited::TSV),
        Arc::new(json::Json::LINES),
        Arc::new(json::Json::DOCUMENT),
        Arc::new(parquet::Parquet),
        Arc::new(arrow::Arrow),
        Arc::new(xlsx::Xlsx),
        Arc::new(fixed::Fixed),
        Arc::new(lines::Lines),
    ]
}
