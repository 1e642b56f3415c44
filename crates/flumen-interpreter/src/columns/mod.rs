//! Rows for an interpreter that has no Arrow library, in a form that Python's standard library
//! converts a whole column at a time. `worker/columns.py` is the other end.
//!
//! The shape of each column is JSON, and its values lie in the message's body. A column has a
//! *part* for each type among its values, so one from Python may have several. Unless a single part
//! has all the values, a byte for each row *picks* the part that holds its value, or says that it
//! is null. Numbers are 64 bits wide, in the machine's byte order.

mod decode;
mod encode;
mod format;

pub(crate) use decode::{BodyDecoder, decode_ints, span_of};
pub(crate) use encode::encode_fields;
pub(crate) use format::{BodySpan, EncodedFields};

pub use decode::decode_rows;
pub use encode::encode_rows;
