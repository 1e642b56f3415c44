//! Flattens a feature of GeoJSON into a record: its id, its properties and its geometry.

use std::collections::HashMap;

use crate::json::{JsonError, JsonScanner};

/// What a member is to its record. Only a feature of GeoJSON has any that are not plain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemberRole<'a> {
    Plain,
    /// The feature's geometry, which is taken as text since its depth varies with its kind.
    Geometry,
    /// A member that goes to the field of this name, because its own key names another's field.
    Renamed(&'a str),
}

impl<'a> MemberRole<'a> {
    fn new(key: &str, field: &'a str) -> Self {
        if key == field {
            Self::Plain
        } else {
            Self::Renamed(field)
        }
    }
}

/// The names of the fields that a feature's id, its geometry and its properties compete for.
///
/// A member gets its field in the first feature that has it, and keeps that field for the rest of
/// the file, so that no field mixes ids with properties. This relies on a document being read by
/// one task, from its start.
#[derive(Default)]
pub(super) struct FeatureNames {
    id: Option<String>,
    /// The field of each property that [`may_clash`], by its key.
    properties: HashMap<String, String>,
}

impl FeatureNames {
    /// Consumes a feature, and has `member` consume its id, each of its properties and its
    /// geometry, in that order.
    pub fn read_feature(
        &mut self,
        scanner: &mut JsonScanner<'_>,
        text: &[u8],
        mut member: impl FnMut(&mut JsonScanner<'_>, MemberRole<'_>) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        let mut id = None;
        let mut properties = None;
        let mut geometry = None;
        // The position and the key of each property that may clash.
        let mut clashing = Vec::<(usize, &str)>::new();
        scanner.object(|scanner| {
            let start = scanner.at;
            match scanner.key()?.cell.text(text) {
                b"id" => id = Some(start),
                b"geometry" => geometry = Some(start),
                b"properties" if scanner.peek()? == b'{' => {
                    properties = Some(scanner.at);
                    return scanner.object(|scanner| {
                        let start = scanner.at;
                        let key = scanner.key()?.cell.text(text);
                        if may_clash(key)
                            && let Ok(key) = str::from_utf8(key)
                        {
                            clashing.push((start, key));
                        }
                        scanner.value().map(drop)
                    });
                }
                _ => {}
            }
            scanner.value().map(drop)
        })?;

        // Properties that can keep their names go first, so that no new name displaces one.
        clashing.sort_by_key(|(_, key)| self.is_taken(key));
        for &(_, key) in &clashing {
            if !self.properties.contains_key(key) {
                let field = self.free_name(key, &format!("{key}_property"));
                self.properties.insert(key.into(), field);
            }
        }
        if id.is_some() && self.id.is_none() {
            self.id = Some(self.free_name("id", "feature_id"));
        }

        if let Some((at, field)) = id.zip(self.id.as_deref()) {
            member(
                &mut JsonScanner::new(text, at),
                MemberRole::new("id", field),
            )?;
        }
        if let Some(at) = properties {
            JsonScanner::new(text, at).object(|scanner| {
                let role = match clashing.iter().find(|(start, _)| *start == scanner.at) {
                    Some(&(_, key)) => MemberRole::new(key, &self.properties[key]),
                    None => MemberRole::Plain,
                };
                member(scanner, role)
            })?;
        }
        geometry.map_or(Ok(()), |at| {
            member(&mut JsonScanner::new(text, at), MemberRole::Geometry)
        })
    }

    fn is_taken(&self, name: &str) -> bool {
        name == "geometry"
            || self.id.as_deref() == Some(name)
            || self.properties.values().any(|field| field == name)
    }

    /// The first name that is not taken: `key`, `other`, or `other` with `_2`, `_3` and so on.
    fn free_name(&self, key: &str, other: &str) -> String {
        let mut name = key.to_string();
        let mut number = 0;
        while self.is_taken(&name) {
            number += 1;
            name = match number {
                1 => other.to_string(),
                _ => format!("{other}_{number}"),
            };
        }
        name
    }
}

/// Whether a property's key may also be the name of another member's field. This is true of every
/// name that [`FeatureNames::free_name`] gives.
fn may_clash(key: &[u8]) -> bool {
    key == b"id"
        || key.starts_with(b"id_property")
        || key.starts_with(b"feature_id")
        || key.starts_with(b"geometry")
}
