//! What the binder knows about each SQL function. To add a function, see `table.rs`.

mod lookup;
mod properties;
mod table;

pub(crate) use lookup::called_function;
pub use lookup::find_function;
pub use properties::{FunctionKind, FunctionProperties};
pub(crate) use properties::{Implementation, TypeRule};
pub use table::FUNCTIONS;
