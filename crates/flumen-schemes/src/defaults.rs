//! Keeps default values out of the JSON of profiles, of which there is one for every input file.

/// Whether a field can be left out, for serde's `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
