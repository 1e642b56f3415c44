//! Why work on a source cannot be kept by segment.

/// A reason to read all of a source, whatever has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Obstacle {
    /// An expression calls `random()` or the like.
    Volatile,
    /// An operation holds values that cannot be compared, and has no `version`.
    Unversioned,
    /// The partial results would be nearly as large as the input.
    TooLarge,
    /// A window function.
    Window,
    /// A Buffer, or a fixed repartition.
    Regroup,
    /// An external program.
    Command,
    /// A join that does not stream the source past a small side.
    Join,
    /// A union whose inputs cannot all be read by segment.
    Union,
    /// A sort of all the rows.
    Sort,
    /// A sink that is one file.
    SingleFile,
    /// A step that must see all the rows before its fields are known, or a reader outside the plan.
    Materialise,
    /// An operator that has no strategy of its own.
    Other,
}

impl Obstacle {
    /// The reason as `status` and `run` give it, after the name of the step.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Volatile => "differs from run to run",
            Self::Unversioned => "has no version",
            Self::TooLarge => "leaves nearly as much as it reads",
            Self::Window => "needs all the rows of a window",
            Self::Regroup => "brings together rows of any file",
            Self::Command => "may do anything with its rows",
            Self::Join => "does not stream it past a small side",
            Self::Union => "merges it with rows that cannot be read file by file",
            Self::Sort | Self::Materialise => "needs all the rows",
            Self::SingleFile => "makes one file, where a folder would be rewritten in part",
            Self::Other => "cannot be worked out file by file",
        }
    }
}
