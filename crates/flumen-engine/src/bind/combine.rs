//! `union`, and `merge` on top of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Union, lit};
use flumen_graph::{Error, Missing, type_name};

use super::relation::Key;
use super::{Binder, Field, Order, Promise, Relation, Trace};
use crate::functions::Refused;
use crate::run::Outcome;
use crate::types::common;

/// A column of the union's order, which each input may fill with one of its own keys.
struct Slot {
    kind: (DataType, bool, bool),
    filled_by: HashMap<usize, Column>,
}

/// One type for values of these types, and the doubt that arises if only text will do.
pub(super) fn meet(name: &str, types: &[DataType]) -> Outcome<(DataType, Option<Error>)> {
    if let Some(met) = types
        .iter()
        .try_fold(DataType::Null, |met, next| common(&met, next))
    {
        return Ok((met, None));
    }
    let mut spelled: Vec<String> = types
        .iter()
        .filter(|found| !found.is_null())
        .map(type_name)
        .collect();
    spelled.sort();
    spelled.dedup();
    let clash = format!(
        "`{name}` is made of values of several types: {}",
        spelled.join(", ")
    );
    if types.iter().any(DataType::is_nested) {
        return Err(Error::mistake(clash).into());
    }
    let doubt = Error::data(format!(
        "{clash}; as text, it cannot be ordered or computed with"
    ));
    Ok((
        DataType::Utf8,
        Some(doubt.with_hint("give them one type with `types` or `cast`")),
    ))
}

impl Binder<'_, '_> {
    /// The rows of each input after those of the one before, with fields matched by position.
    pub(super) fn union(&mut self, inputs: Vec<Relation>) -> Outcome<Relation> {
        let mut exprs: Vec<Vec<Expr>> = vec![Vec::new(); inputs.len()];
        let mut fields = Vec::new();
        for (place, first) in inputs[0].fields.iter().enumerate() {
            let types = inputs
                .iter()
                .map(|input| input.type_of(&input.fields[place].expr()))
                .collect::<Outcome<Vec<_>>>()?;
            let (met, doubt) = meet(first.name(), &types)?;
            for (exprs, input) in exprs.iter_mut().zip(&inputs) {
                exprs.push(
                    input
                        .as_common(&input.fields[place], &met)?
                        .alias(first.name()),
                );
            }
            let traces = inputs
                .iter()
                .flat_map(|input| input.fields[place].traces.clone())
                .chain(doubt.map(Trace::Doubt));
            fields.push(Field {
                column: Column::new_unqualified(first.name()),
                traces: traces.collect(),
            });
        }

        let mut add_hidden = |value_in: &dyn Fn(usize) -> Expr| {
            let name = self.hidden();
            exprs
                .iter_mut()
                .enumerate()
                .for_each(|(input, exprs)| exprs.push(value_in(input).alias(&name)));
            Column::new_unqualified(name)
        };
        let mut keys = vec![Key::ascending(add_hidden(&|input| lit(input as u32)))];
        for Slot {
            kind: (data_type, descending, nulls_first),
            filled_by,
        } in slots(&inputs)?
        {
            let null = ScalarValue::try_from(&data_type)?;
            let column = add_hidden(&|input| {
                filled_by
                    .get(&input)
                    .map_or(lit(null.clone()), |column| column.clone().into())
            });
            keys.push(Key {
                column,
                descending,
                nulls_first,
            });
        }
        let origins = inputs
            .iter()
            .map(|input| input.origin.len())
            .min()
            .unwrap_or_default();
        let origin = (0..origins)
            .map(|part| add_hidden(&|input| inputs[input].origin[part].clone().into()))
            .collect();

        let promise = inputs
            .iter()
            .map(|input| input.order.promise)
            .max()
            .unwrap_or(Promise::InPlace);
        let branches = inputs.into_iter().zip(exprs).map(|(input, exprs)| {
            Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(
                exprs,
                Arc::new(input.plan),
            )?)))
        });
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(
            branches.collect::<Outcome<_>>()?,
        )?);
        Ok(Relation {
            plan,
            fields,
            order: Order { keys, promise },
            origin,
        })
    }

    /// A union with fields matched by name.
    pub(super) fn merge(
        &mut self,
        mut inputs: Vec<Relation>,
        missing: Missing,
    ) -> Outcome<Relation> {
        if inputs.len() == 1 {
            return Ok(inputs.remove(0));
        }
        let keyed: Vec<Vec<(String, &Field)>> = inputs.iter().map(matching_keys).collect();
        let keys: Vec<HashSet<&String>> = keyed
            .iter()
            .map(|fields| fields.iter().map(|(key, _)| key).collect())
            .collect();
        let mut seen = HashSet::new();
        let all: Vec<_> = keyed
            .iter()
            .enumerate()
            .flat_map(|(input, fields)| fields.iter().map(move |(key, field)| (input, key, *field)))
            .filter(|(_, key, _)| seen.insert(*key))
            .collect();

        let mut aligned = Vec::new();
        for (number, (input, fields)) in inputs.iter().zip(&keyed).enumerate() {
            let (fields, mut exprs): (HashMap<_, _>, _) = (
                fields.iter().map(|(key, field)| (key, *field)).collect(),
                Vec::new(),
            );
            for &(owner, key, model) in &all {
                let name = model.name();
                let rival = keys
                    .iter()
                    .filter(|other| other.contains(key))
                    .find_map(|other| keyed[number].iter().find(|(key, _)| !other.contains(key)));
                let expr = match (fields.get(key), rival) {
                    (Some(field), _) => field.expr(),
                    (None, Some((_, rival))) if missing == Missing::Refuse => {
                        let why = format!(
                            "one merged pipe has `{name}` and another `{}` instead, so it may be a rename",
                            rival.name()
                        );
                        let hint =
                            "`rename` one of them, or write `merge: {pipes: […], missing: allow}`";
                        Refused::expr(
                            Error::data(why).with_hint(hint).at(self.pipe().location()),
                            inputs[owner].type_of(&model.expr())?,
                        )
                    }
                    (None, _) => {
                        self.notes.push((
                            self.step,
                            format!(
                                "`{name}` is null in the rows of merged pipe {}, which lacks it",
                                number + 1
                            ),
                        ));
                        lit(ScalarValue::Null)
                    }
                };
                exprs.push(expr.alias(name));
            }
            aligned.push(self.pick(input.clone(), exprs)?);
        }
        self.union(aligned)
    }
}

/// Each field with what it is matched by: its name in lower case, unless another differs from it only in case.
fn matching_keys(rows: &Relation) -> Vec<(String, &Field)> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    rows.names()
        .for_each(|name| *counts.entry(name.to_lowercase()).or_default() += 1);
    let key = |name: &str| {
        if counts[&name.to_lowercase()] > 1 {
            name.to_owned()
        } else {
            name.to_lowercase()
        }
    };
    rows.fields
        .iter()
        .map(|field| (key(field.name()), field))
        .collect()
}

/// The input's number comes first in the order, so inputs can share columns as long as each keeps its keys in turn.
fn slots(inputs: &[Relation]) -> Outcome<Vec<Slot>> {
    let mut slots: Vec<Slot> = Vec::new();
    for (number, input) in inputs.iter().enumerate() {
        let mut next = 0;
        for key in &input.order.keys {
            let kind = (
                input.type_of(&key.column.clone().into())?,
                key.descending,
                key.nulls_first,
            );
            next = (next..slots.len())
                .find(|&slot| slots[slot].kind == kind)
                .unwrap_or(slots.len());
            if next == slots.len() {
                slots.push(Slot {
                    kind,
                    filled_by: HashMap::new(),
                });
            }
            slots[next].filled_by.insert(number, key.column.clone());
            next += 1;
        }
    }
    Ok(slots)
}
