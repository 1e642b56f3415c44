//! Copies many short strings, into Arrow arrays or into lines of output.

pub(crate) mod arrays;
pub(crate) mod concat;
pub(crate) mod lines;
pub(crate) mod short_copy;
