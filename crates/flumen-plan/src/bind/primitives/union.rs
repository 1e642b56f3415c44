//! Puts the rows of several relations one after the other.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Union, lit};
use flumen_exec::hidden::plain_names;
use flumen_exec::{Scalar, SortDirection};
use flumen_graph::{Error, type_name};

use super::project::project_checked;
use crate::bind::ambiguity::AmbiguitySource;
use crate::bind::binder::Binder;
use crate::bind::expr::{cast_to_common, common_type};
use crate::bind::order::{OrderGuarantee, OrderKey, RowOrder};
use crate::bind::relation::{OuterAmbiguities, Relation, RelationField};
use crate::restart::AttemptResult;

const MAX_ORDER_KEYS: usize = 6;

/// The type of a field that is made of values of several types.
pub(crate) struct UnionType {
    pub(crate) data_type: DataType,
    /// The field is ambiguous if only text can hold all its values.
    pub(crate) ambiguity: Option<AmbiguitySource>,
}

/// The type for a field called `name` that holds values of all these types.
pub(crate) fn union_type(name: &str, types: &[DataType]) -> AttemptResult<UnionType> {
    if let Some(data_type) = common_type(types) {
        return Ok(UnionType {
            data_type,
            ambiguity: None,
        });
    }
    let mut type_names: Vec<String> = types
        .iter()
        .filter(|data_type| !data_type.is_null())
        .map(type_name)
        .collect();
    type_names.sort();
    type_names.dedup();
    let name = plain_names(name);
    let clash = format!(
        "`{name}` is made of values of several types: {}",
        type_names.join(", ")
    );
    if types.iter().any(DataType::is_nested) {
        return Err(Error::mistake(clash).into());
    }
    let error = Error::data(format!(
        "{clash}; as text, it cannot be ordered or computed with"
    ))
    .with_hint("give them one type with `types` or `cast`");
    Ok(UnionType {
        data_type: DataType::Utf8,
        ambiguity: Some(AmbiguitySource::Known(error)),
    })
}

/// Matches fields by position. The order of the result is by input, and then that of each input.
pub(crate) fn union(binder: &mut Binder, inputs: Vec<Relation>) -> AttemptResult<Relation> {
    let inputs = inputs
        .into_iter()
        .map(|input| with_few_keys(binder, input))
        .collect::<AttemptResult<Vec<_>>>()?;
    let mut projections = UnionProjections(vec![Vec::new(); inputs.len()]);
    let mut fields = Vec::new();
    for position in 0..inputs[0].fields.len() {
        fields.push(projections.add_field(&inputs, position)?);
    }

    let input_number = projections.add_hidden(binder, |input| lit(input as u32));
    let mut keys = vec![OrderKey::ascending(input_number)];
    for slot in key_slots(&inputs)? {
        let null = lit(ScalarValue::try_from(&slot.data_type)?);
        let column = projections.add_hidden(binder, |input| {
            slot.filled_by.get(&input).unwrap_or(&null).clone()
        });
        keys.push(OrderKey {
            column,
            direction: slot.direction,
        });
    }
    let guarantees = inputs.iter().map(|input| input.order.guarantee);
    let guarantee = guarantees.max().unwrap_or(OrderGuarantee::AlreadyInOrder);

    // The result has an origin only if every input has.
    let origin_columns = inputs.iter().map(|input| input.origin.len()).min();
    let origin = (0..origin_columns.unwrap_or_default())
        .map(|part| {
            projections.add_hidden(binder, |input| inputs[input].origin[part].clone().into())
        })
        .collect();

    let mut branches = Vec::new();
    for (input, exprs) in inputs.into_iter().zip(projections.0) {
        let projection = Projection::try_new(exprs, Arc::new(input.plan))?;
        branches.push(Arc::new(LogicalPlan::Projection(projection)));
    }
    Ok(Relation {
        plan: LogicalPlan::Union(Union::try_new_with_loose_types(branches)?),
        fields,
        order: RowOrder { keys, guarantee },
        origin,
        outer_ambiguities: OuterAmbiguities::new(),
    })
}

/// The same rows, with the keys of a long order packed into one. Each union adds a key, and
/// DataFusion's analysis of a union's order takes time that doubles with each.
fn with_few_keys(binder: &mut Binder, mut rows: Relation) -> AttemptResult<Relation> {
    if rows.order.keys.len() <= MAX_ORDER_KEYS {
        return Ok(rows);
    }
    let directions = rows.order.keys.iter().map(|key| key.direction).collect();
    let packed = Scalar::SortKey(directions).call(rows.order.exprs());
    let mut exprs = rows.exprs();
    exprs.push(packed.alias(binder.hidden_names.fresh()));
    rows.order.keys.clear();
    let mut rows = project_checked(binder, rows, exprs)?;
    let packed = rows.fields.pop();
    rows.order
        .keys
        .extend(packed.map(|packed| OrderKey::ascending(packed.column)));
    Ok(rows)
}

/// For each input, the expressions that give it the union's columns.
struct UnionProjections(Vec<Vec<Expr>>);

impl UnionProjections {
    /// Adds the inputs' fields at `position`, under the first one's name.
    fn add_field(&mut self, inputs: &[Relation], position: usize) -> AttemptResult<RelationField> {
        let name = inputs[0].fields[position].name();
        let types = inputs
            .iter()
            .map(|input| input.type_of(&input.fields[position].expr()))
            .collect::<AttemptResult<Vec<_>>>()?;
        let united = union_type(name, &types)?;
        let mut ambiguity = Vec::new();
        for (exprs, input) in self.0.iter_mut().zip(inputs) {
            let field = &input.fields[position];
            exprs.push(cast_to_common(input, field, &united.data_type)?.alias(name));
            // Without the test, the list would double wherever a pipe is merged with itself.
            for source in &field.ambiguity {
                if !ambiguity.contains(source) {
                    ambiguity.push(source.clone());
                }
            }
        }
        ambiguity.extend(united.ambiguity);
        Ok(RelationField {
            column: Column::new_unqualified(name),
            ambiguity,
        })
    }

    /// Adds a hidden column, whose value `value_in` gives for the input at each position.
    fn add_hidden(&mut self, binder: &mut Binder, value_in: impl Fn(usize) -> Expr) -> Column {
        let name = binder.hidden_names.fresh();
        for (input, exprs) in self.0.iter_mut().enumerate() {
            exprs.push(value_in(input).alias(&name));
        }
        Column::new_unqualified(name)
    }
}

/// A column of the union's order. Each input fills it with one of its own keys, or with null.
struct KeySlot {
    data_type: DataType,
    direction: SortDirection,
    /// The keys, by the position of their input.
    filled_by: HashMap<usize, Expr>,
}

/// The order of the union is by input first, so keys of different inputs are never compared. They
/// can therefore share a column if they are of one kind, as long as each input's stay in sequence.
fn key_slots(inputs: &[Relation]) -> AttemptResult<Vec<KeySlot>> {
    let mut slots: Vec<KeySlot> = Vec::new();
    for (position, input) in inputs.iter().enumerate() {
        let mut first_free = 0;
        for key in &input.order.keys {
            let data_type = input.type_of(&key.expr())?;
            let fits =
                |slot: &KeySlot| slot.data_type == data_type && slot.direction == key.direction;
            let slot = match slots[first_free..].iter().position(fits) {
                Some(skipped) => first_free + skipped,
                None => {
                    slots.push(KeySlot {
                        data_type,
                        direction: key.direction,
                        filled_by: HashMap::new(),
                    });
                    slots.len() - 1
                }
            };
            slots[slot].filled_by.insert(position, key.expr());
            first_free = slot + 1;
        }
    }
    Ok(slots)
}
