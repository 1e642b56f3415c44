//! Finds a function's row in the table.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::properties::{FunctionProperties, scalar};
use super::table::FUNCTION_FAMILIES;

static BY_NAME: LazyLock<HashMap<&str, &FunctionProperties>> = LazyLock::new(|| {
    let mut by_name = HashMap::new();
    for function in all_functions() {
        for name in function.names() {
            by_name.insert(name, function);
        }
    }
    by_name
});

/// Stands for the functions that have no row: users' operations, and those that only the binder
/// calls.
static WITHOUT_RULES: FunctionProperties = scalar("()");

/// Every row of the table.
pub fn all_functions() -> impl Iterator<Item = &'static FunctionProperties> {
    FUNCTION_FAMILIES.iter().flat_map(|family| family.functions)
}

/// The function that SQL calls by this name or alias, in any letter case.
pub fn find_function(name: &str) -> Option<&'static FunctionProperties> {
    BY_NAME.get(name.to_lowercase().as_str()).copied()
}

/// The properties of the function in a planned call, which goes by its name and never by an alias.
pub(crate) fn called_function(name: &str) -> &'static FunctionProperties {
    match BY_NAME.get(name) {
        Some(function) if function.name == name => function,
        _ => &WITHOUT_RULES,
    }
}
