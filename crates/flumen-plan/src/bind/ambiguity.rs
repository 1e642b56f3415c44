//! Text that may be meant as numbers or dates, and so must not be ordered.
//!
//! A field with the values `9`, `10` and `n/a` is read as text. Copying it is harmless, but sorting
//! it would put `10` before `9` in silence. So each field remembers which sources' fields it is a
//! copy of, and whatever orders a field asks those sources first.

use flumen_graph::Error;
use flumen_tables::{Catalog, FieldFacts, SourceId};

use crate::context::PlanContext;
use crate::restart::AttemptResult;

/// Where to ask whether a field is ambiguous.
#[derive(Clone, PartialEq)]
pub(crate) enum AmbiguitySource {
    /// The field at this position in a source.
    Field { source: SourceId, field: usize },
    /// The member of this name, at any depth in such a field.
    Member {
        source: SourceId,
        field: usize,
        name: String,
    },
    /// The field is known to be ambiguous, and ordering it raises this error.
    Known(Error),
}

impl AmbiguitySource {
    /// Where to ask about a member of the struct that this describes.
    pub(crate) fn of_member(self, name: &str) -> Self {
        match self {
            Self::Field { source, field } | Self::Member { source, field, .. } => Self::Member {
                source,
                field,
                name: name.into(),
            },
            Self::Known(_) => self,
        }
    }
}

/// The error that says why a field is ambiguous, if it is as far as its values have been seen.
pub(crate) fn find_ambiguity(catalog: &Catalog, sources: &[AmbiguitySource]) -> Option<Error> {
    sources.iter().find_map(|source| match source {
        AmbiguitySource::Field { source, field } => {
            catalog[*source].schema().facts[*field].ambiguity.clone()
        }
        AmbiguitySource::Member {
            source,
            field,
            name,
        } => {
            let members = &catalog[*source].schema().facts[*field].ambiguous_members;
            let (_, error) = members.iter().find(|(member, _)| member == name)?;
            Some(error.clone())
        }
        AmbiguitySource::Known(error) => Some(error.clone()),
    })
}

/// All that is known to be ambiguous in a field and its members.
pub(crate) fn known_ambiguities(catalog: &Catalog, sources: &[AmbiguitySource]) -> FieldFacts {
    let members = sources.iter().flat_map(|source| match source {
        AmbiguitySource::Field { source, field }
        | AmbiguitySource::Member { source, field, .. } => {
            &catalog[*source].schema().facts[*field].ambiguous_members[..]
        }
        AmbiguitySource::Known(_) => &[],
    });
    FieldFacts {
        ambiguity: find_ambiguity(catalog, sources),
        ambiguous_members: members.cloned().collect(),
        ..FieldFacts::default()
    }
}

/// Has the scans count whether a text field is mostly numbers or dates, which a sample cannot tell.
/// If the count makes the field ambiguous, the driver restarts and the next binding refuses it.
pub(crate) fn request_tally(context: &mut PlanContext, sources: &[AmbiguitySource]) {
    for source in sources {
        if let AmbiguitySource::Field { source, field }
        | AmbiguitySource::Member { source, field, .. } = source
        {
            context
                .ordered_fields
                .entry(*source)
                .or_default()
                .insert(*field);
        }
    }
}

/// Refuses to order by a field that is ambiguous.
pub(crate) fn check_orderable(
    context: &mut PlanContext,
    sources: &[AmbiguitySource],
) -> AttemptResult<()> {
    request_tally(context, sources);
    match find_ambiguity(context.catalog, sources) {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
