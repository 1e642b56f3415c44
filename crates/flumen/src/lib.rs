//! Make for data: flows of rows, planned into parallel stages.
