//! Tests of binding, which run no job.

mod binding;
mod facts;
mod functions;
mod restarts;
mod support;
