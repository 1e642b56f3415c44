//! Converting the lists of names that the API accepts to the form that steps store.

pub(crate) fn strings(items: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
