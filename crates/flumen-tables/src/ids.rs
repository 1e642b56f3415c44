//! A type for each kind of id, so that one cannot be passed for another.

use index_vec::define_index_type;

define_index_type! {
    /// A source's place in the run's [`Catalog`](crate::Catalog).
    pub struct SourceId = u32;
    DISPLAY_FORMAT = "{}";
}

define_index_type! {
    /// A segment's place in its source. Input order is the order of these.
    pub struct SegmentId = u32;
    DISPLAY_FORMAT = "{}";
}

define_index_type! {
    /// A split's number. Within an attempt it is unique, and within a scan it rises in input order.
    pub struct SplitId = u32;
    DISPLAY_FORMAT = "{}";
}

define_index_type! {
    /// The number of an operator that writes reports, which is unique within an attempt.
    pub struct OperatorId = u32;
    DISPLAY_FORMAT = "{}";
}

define_index_type! {
    /// The number under which a task writes its files and its report. It rises in input order.
    pub struct TaskId = u32;
    DISPLAY_FORMAT = "{}";
}

impl SplitId {
    /// The id of the same split in a run that numbers splits `shift` higher.
    #[must_use]
    pub fn shifted(self, shift: i64) -> Self {
        Self::from_raw((i64::from(self.raw()) + shift) as u32)
    }
}
