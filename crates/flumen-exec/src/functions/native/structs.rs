//! Functions of structs, and those that take a value of any type.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, StringArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::ScalarValue;
use flumen_base::{Error, Result};
use flumen_graph::type_name;

use super::call::NativeCall;
use super::overload::Takes::{Any, Int, Printed, Struct};
use super::overload::{CallTypes, Gives, Overload, overload};

pub(super) const OVERLOADS: &[Overload] = &[
    overload(
        "struct_concat",
        &[Struct, Struct],
        Gives::Computed(merged_type),
        merge,
    )
    .variadic()
    .checked_by(check_no_member_twice),
    overload(
        "struct_update",
        &[Struct, Struct],
        Gives::Computed(merged_type),
        merge,
    ),
    overload("struct_keys", &[Struct], Gives::Texts, struct_keys),
    overload(
        "struct_extract_at",
        &[Struct, Int],
        Gives::Computed(member_type),
        member_at,
    ),
    overload("typeof", &[Any], Gives::Text, type_of),
    overload(
        "error",
        &[Printed],
        Gives::Computed(|_| Ok(DataType::Null)),
        fail,
    ),
];

fn members_of(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(members) => members,
        _ => &[],
    }
}

/// The members of all the structs. One whose name comes again is replaced in its place.
fn merged_type(call: &CallTypes<'_>) -> Result<DataType> {
    let mut merged: Vec<Field> = Vec::new();
    for member in call.types.iter().flat_map(members_of) {
        let member = Field::new(member.name(), member.data_type().clone(), true);
        match merged
            .iter_mut()
            .find(|earlier| earlier.name() == member.name())
        {
            Some(earlier) => *earlier = member,
            None => merged.push(member),
        }
    }
    Ok(DataType::Struct(merged.into()))
}

fn check_no_member_twice(call: &CallTypes<'_>) -> Result<()> {
    let mut seen = HashSet::new();
    let mut names = call
        .types
        .iter()
        .flat_map(members_of)
        .map(|member| member.name());
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(
            Error::mistake(format!("two members would be named `{name}`"))
                .with_hint("`struct_update` replaces a member"),
        ),
        None => Ok(()),
    }
}

/// A member of each struct, which is null where the struct is.
fn member_values(structs: &ArrayRef, position: usize) -> Result<ArrayRef> {
    Ok(nullif(
        structs.as_struct().column(position),
        &is_null(structs)?,
    )?)
}

fn merge(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let members = Fields::from(members_of(call.result_type()).to_vec());
    let unset: ArrayRef = Arc::new(NullArray::new(0));
    let mut columns = vec![unset; members.len()];
    for argument in 0..call.arguments.len() {
        let structs = call.column(argument)?;
        for (position, member) in members_of(structs.data_type()).iter().enumerate() {
            if let Some((place, _)) = members.find(member.name()) {
                columns[place] = member_values(&structs, position)?;
            }
        }
    }
    Ok(Arc::new(StructArray::try_new_with_length(
        members, columns, None, call.rows,
    )?))
}

fn struct_keys(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let members = members_of(call.arguments[0].data_type());
    call.map_text_lists(|_, names| {
        names.extend(members.iter().map(|member| Some(member.name())));
        Ok(())
    })
}

fn member_type(call: &CallTypes<'_>) -> Result<DataType> {
    let members = members_of(&call.types[0]);
    match call.constants[1] {
        Some(&ScalarValue::Int64(Some(number @ 1..)))
            if let Some(member) = members.get(number as usize - 1) =>
        {
            Ok(member.data_type().clone())
        }
        _ => Err(Error::mistake(format!(
            "the number of a member must be a constant from 1 to {}",
            members.len()
        ))),
    }
}

fn member_at(call: &NativeCall<'_>) -> Result<ArrayRef> {
    member_values(&call.arguments[0], call.ints(1).at(0) as usize - 1)
}

fn type_of(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let name = type_name(call.arguments[0].data_type());
    Ok(Arc::new(StringArray::new_repeated(name, call.rows)))
}

fn fail(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let messages = call.texts(0);
    match (0..call.rows).find_map(|row| messages.get(row)) {
        Some(message) => Err(Error::data(message)),
        None => Ok(Arc::new(NullArray::new(call.rows))),
    }
}
