//! What a pipeline computes, as a hash.
//!
//! A column is known by how it is made from the source's fields, and never by its name or by the
//! node that makes it. So a pipeline keeps its fingerprint whatever follows it, and whether or not
//! other flows share its scan.
//!
//! Two different pipelines with one fingerprint would give wrong rows in silence. Anything that can
//! change a pipeline's rows, bad rows or counters must reach the hash.

use std::collections::BTreeSet;

use flumen_base::{ContentHash, Error, Result, digest};
use serde::Serialize;

use crate::dataflow::{Dataflow, Expression, JoinNode, NodeId, NodeKind, ScanColumn, ScanNode};
use crate::keyed::KeyedSubplan;
use crate::strategy::Strategies;

/// Where a pipeline's rows are saved.
#[derive(Clone, Copy, Debug)]
pub struct PipelineEnd {
    /// The last node that they pass through.
    pub node: NodeId,
    /// The root of the keyed subplan that they go to, and which input of its operator they are.
    pub keyed_input: Option<(NodeId, usize)>,
}

impl From<NodeId> for PipelineEnd {
    fn from(node: NodeId) -> Self {
        Self {
            node,
            keyed_input: None,
        }
    }
}

/// What the nodes from one scan to one output compute.
#[derive(Clone, Debug)]
pub struct PlanFingerprint {
    hash: ContentHash,
    fields: FieldSet,
    depends_on_segment_id: bool,
    /// The columns of the result that are ids, which another run numbers differently.
    segment_id_columns: Vec<usize>,
    split_id_columns: Vec<usize>,
    joins: Vec<NodeId>,
    is_costly: bool,
    is_row_wise: bool,
    key_fields: Option<Vec<usize>>,
}

impl PlanFingerprint {
    /// The fingerprint of the path from `scan` to `output`.
    pub fn new(
        dataflow: &Dataflow,
        strategies: &Strategies,
        scan: NodeId,
        output: PipelineEnd,
    ) -> Result<Self> {
        let path = path(dataflow, scan, output.node)
            .ok_or_else(|| Error::internal("a scan does not lead to its output"))?;
        let mut rows = match (strategies.keyed_subplan(scan), &dataflow[scan].kind) {
            (Some(subplan), _) => RowLineage::of_result(subplan)?,
            (None, NodeKind::Scan(scan)) => RowLineage::of_scan(scan)?,
            _ => return Err(Error::internal("a pipeline does not start at a scan")),
        };
        for &node in &path[1..] {
            rows.pass_through(&dataflow[node].kind)?;
        }
        if let Some((root, input)) = output.keyed_input
            && let Some(subplan) = strategies.keyed_subplan(root)
        {
            rows.add_keyed_consumer(dataflow, subplan, input)?;
        }
        rows.add_operator("output", &[])?;
        let whole = Lineage::new(rows.rows.hash, &rows.columns)?.inheriting(&rows.rows);
        let columns_that_are = |id: ScanColumn| {
            let columns = rows.columns.iter().enumerate();
            columns
                .filter(|(_, column)| column.unchanged == Some(id))
                .map(|(index, _)| index)
                .collect()
        };
        Ok(Self {
            hash: whole.hash,
            fields: whole.fields,
            // A column that only carries the id is renumbered when it is replayed.
            depends_on_segment_id: rows.rows.uses_segment_id
                || rows.columns.iter().any(|column| column.uses_segment_id),
            segment_id_columns: columns_that_are(ScanColumn::SegmentId),
            split_id_columns: columns_that_are(ScanColumn::SplitId),
            key_fields: rows.key_fields.clone(),
            is_costly: path.iter().any(|&node| {
                matches!(
                    dataflow[node].kind,
                    NodeKind::Each {
                        is_costly: true,
                        ..
                    }
                )
            }),
            is_row_wise: path[1..].iter().all(|&node| {
                use NodeKind::{Each, Filter, Project, Shared, Union};
                let kind = &dataflow[node].kind;
                matches!(
                    kind,
                    Project(_)
                        | Filter(_)
                        | Shared
                        | Union
                        | Each {
                            is_costly: false,
                            ..
                        }
                )
            }),
            joins: path
                .into_iter()
                .skip(1)
                .filter(|&node| dataflow[node].small_side().is_some())
                .collect(),
        })
    }

    /// The hash of the operators, their code and their expressions. The rows of small sides are not
    /// in it, since they are known only once they have been computed.
    pub fn hash(&self) -> ContentHash {
        self.hash
    }

    /// Whether an operation on the path is so costly that any result is worth saving.
    pub fn is_costly(&self) -> bool {
        self.is_costly
    }

    /// Whether each row that it yields follows from one of the source and nothing else. Less input
    /// then gives some of the same rows, in the same order.
    pub fn is_row_wise(&self) -> bool {
        self.is_row_wise
    }

    /// The joins on the path, in order.
    pub fn joins(&self) -> &[NodeId] {
        &self.joins
    }

    /// The source's fields that are the keys of the operator at its end, if all of those are fields
    /// as they were read. The scan can then leave out the rows of other keys.
    pub fn key_fields(&self) -> Option<&[usize]> {
        self.key_fields.as_deref()
    }

    /// Whether the result can change with the type or the values of a field of the source.
    pub fn uses_field(&self, field: usize) -> bool {
        self.fields.contains(field)
    }

    /// Whether a segment would give other rows if it had another place among the segments, as it
    /// does under `sample` or `first_value`.
    pub fn depends_on_segment_id(&self) -> bool {
        self.depends_on_segment_id
    }

    /// The result's columns that hold the segment's id.
    pub fn segment_id_columns(&self) -> &[usize] {
        &self.segment_id_columns
    }

    /// The result's columns that hold the split's id.
    pub fn split_id_columns(&self) -> &[usize] {
        &self.split_id_columns
    }
}

/// The nodes through which the rows of `scan` stream to `output`, both included.
fn path(dataflow: &Dataflow, scan: NodeId, output: NodeId) -> Option<Vec<NodeId>> {
    if output == scan {
        return Some(vec![scan]);
    }
    let inputs = dataflow[output].streamed_inputs();
    let mut nodes = inputs
        .iter()
        .find_map(|&input| path(dataflow, scan, input))?;
    nodes.push(output);
    Some(nodes)
}

/// A set of fields, by index. Fields that are 128 apart stand for each other, which can only cost
/// some reuse.
#[derive(Clone, Copy, Debug, Default)]
struct FieldSet(u128);

impl FieldSet {
    fn of(field: usize) -> Self {
        Self(1 << (field % u128::BITS as usize))
    }

    fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn contains(self, field: usize) -> bool {
        self.0 & Self::of(field).0 != 0
    }
}

/// How a value is made.
#[derive(Clone, Copy)]
struct Lineage {
    hash: ContentHash,
    /// The source's fields that go into it.
    fields: FieldSet,
    /// Whether it is computed from the segment's id.
    uses_segment_id: bool,
    /// The scan's column that it still is.
    unchanged: Option<ScanColumn>,
}

impl Lineage {
    /// The lineage of what `recipe` makes of `inputs`.
    fn new(recipe: impl Serialize, inputs: &[Self]) -> Result<Self> {
        let hashes: Vec<ContentHash> = inputs.iter().map(|input| input.hash).collect();
        let own = Self {
            hash: digest(&(recipe, hashes))?,
            fields: FieldSet::default(),
            uses_segment_id: inputs
                .iter()
                .any(|input| input.unchanged == Some(ScanColumn::SegmentId)),
            unchanged: None,
        };
        Ok(inputs.iter().fold(own, Self::inheriting))
    }

    fn of_scan_column(column: &ScanColumn) -> Result<Self> {
        let fields = match column {
            ScanColumn::Field { index, .. } => FieldSet::of(*index),
            _ => FieldSet::default(),
        };
        Ok(Self {
            hash: digest(column)?,
            fields,
            uses_segment_id: false,
            unchanged: Some(*column),
        })
    }

    fn of_expression(expression: &Expression, columns: &[Self]) -> Result<Self> {
        match expression {
            Expression::Column(index) => Ok(columns[*index]),
            Expression::Computed {
                recipe,
                columns: indices,
            } => Self::new(
                recipe,
                &indices
                    .iter()
                    .map(|&index| columns[index])
                    .collect::<Vec<_>>(),
            ),
        }
    }

    fn of_expressions(expressions: &[Expression], columns: &[Self]) -> Result<Vec<Self>> {
        expressions
            .iter()
            .map(|expression| Self::of_expression(expression, columns))
            .collect()
    }

    /// The same hash, depending also on all that `other` depends on.
    fn inheriting(self, other: &Self) -> Self {
        Self {
            fields: self.fields.union(other.fields),
            uses_segment_id: self.uses_segment_id || other.uses_segment_id,
            ..self
        }
    }
}

/// How the rows that leave a node are made.
struct RowLineage {
    /// Which rows there are before `conditions`, and what the operators so far have reported.
    rows: Lineage,
    /// The conditions that rows have passed since the last operator. They are a set, because the
    /// optimiser moves them about.
    conditions: BTreeSet<ContentHash>,
    columns: Vec<Lineage>,
    /// As [`PlanFingerprint::key_fields`].
    key_fields: Option<Vec<usize>>,
}

impl RowLineage {
    fn of_scan(scan: &ScanNode) -> Result<Self> {
        let lineages = |columns: &[ScanColumn]| -> Result<Vec<Lineage>> {
            columns.iter().map(Lineage::of_scan_column).collect()
        };
        let checked = scan
            .checked
            .iter()
            .copied()
            .map(FieldSet::of)
            .fold(FieldSet::default(), FieldSet::union);
        let mut rows = Self {
            rows: Lineage {
                fields: checked,
                ..Lineage::new(scan.recipe, &[])?
            },
            conditions: BTreeSet::new(),
            columns: lineages(&scan.columns)?,
            key_fields: None,
        };
        rows.add_conditions(&Lineage::of_expressions(
            &scan.conditions,
            &lineages(&scan.tested)?,
        )?);
        Ok(rows)
    }

    /// The fields of a result's table are its saved columns. Nothing reads the others.
    fn of_result(subplan: &KeyedSubplan) -> Result<Self> {
        let rows = Lineage::new("result", &[])?;
        let width = subplan.saved.last().map_or(0, |last| last + 1);
        let mut columns = vec![rows; width];
        for (index, &column) in subplan.saved.iter().enumerate() {
            let recipe = rows.hash;
            columns[column] = Lineage::of_scan_column(&ScanColumn::Field { index, recipe })?;
        }
        Ok(Self {
            rows,
            conditions: BTreeSet::new(),
            columns,
            key_fields: None,
        })
    }

    /// The saved chunks hold the codes of the consumer's keys. And if it computes with the id of a
    /// segment, a segment that moves must count as changed.
    fn add_keyed_consumer(
        &mut self,
        dataflow: &Dataflow,
        subplan: &KeyedSubplan,
        input: usize,
    ) -> Result<()> {
        let keys = match &dataflow[subplan.operator()].kind {
            NodeKind::Window(window) => &window.keys[..],
            NodeKind::WideJoin(join) => &join.keys[input],
            NodeKind::CoGroup { keys, .. } => &keys[input],
            // An aggregate is the last node of its input's pipeline.
            _ => return self.add_operator("keys", &[]),
        };
        self.key_fields = self.fields_that_are(keys);
        self.add_operator("keys", &self.lineages(keys)?)?;
        let is_segment_id = |at: usize| self.columns[at].unchanged == Some(ScanColumn::SegmentId);
        self.rows.uses_segment_id |= subplan.computed_with(input).any(is_segment_id);
        Ok(())
    }

    fn pass_through(&mut self, node: &NodeKind) -> Result<()> {
        match node {
            NodeKind::Shared | NodeKind::Union => {}
            NodeKind::Project(expressions) => self.columns = self.lineages(expressions)?,
            NodeKind::Filter(conditions) => self.add_conditions(&self.lineages(conditions)?),
            NodeKind::Each {
                recipe,
                arguments,
                results,
                is_costly: _,
            } => {
                self.add_operator(recipe, &self.lineages(arguments)?)?;
                self.columns.extend(self.new_columns(*results)?);
            }
            NodeKind::Join(join) => self.add_join(join)?,
            NodeKind::Aggregate {
                recipe,
                arguments,
                keys,
                has_sets,
                folds: _,
            } => {
                if !has_sets {
                    self.key_fields = self.fields_that_are(&arguments[..*keys]);
                }
                self.add_operator(recipe, &self.lineages(arguments)?)?;
                // The keys and the states follow from the operator alone.
                self.columns.clear();
            }
            NodeKind::Top { recipe, keys, .. } => {
                let mut keys = self.lineages(keys)?;
                // The segments of a unit keep their order among themselves wherever they stand, so
                // ordering by the segment's id does not depend on its value.
                for key in &mut keys {
                    key.unchanged = None;
                }
                self.add_operator(recipe, &keys)?;
            }
            NodeKind::ProgramPerFile { recipe } => self.add_operator(recipe, &[])?,
            NodeKind::WriteParts {
                recipe,
                partition_by,
            } => {
                self.columns.truncate(partition_by.end);
                self.add_operator(recipe, &[])?;
            }
            NodeKind::Scan(_)
            | NodeKind::WideJoin(_)
            | NodeKind::Window(_)
            | NodeKind::CoGroup { .. }
            | NodeKind::Rows
            | NodeKind::Collect
            | NodeKind::Opaque(_) => {
                return Err(Error::internal(
                    "a pipeline holds an operator that is not narrow",
                ));
            }
        }
        Ok(())
    }

    fn fields_that_are(&self, expressions: &[Expression]) -> Option<Vec<usize>> {
        let field = |expression: &Expression| match self.columns[expression.as_column()?].unchanged
        {
            Some(ScanColumn::Field { index, .. }) => Some(index),
            _ => None,
        };
        expressions.iter().map(field).collect()
    }

    fn lineages(&self, expressions: &[Expression]) -> Result<Vec<Lineage>> {
        Lineage::of_expressions(expressions, &self.columns)
    }

    fn add_conditions(&mut self, conditions: &[Lineage]) {
        for condition in conditions {
            self.conditions.insert(condition.hash);
            self.rows = self.rows.inheriting(condition);
        }
    }

    /// Adds an operator that decides which rows there are.
    fn add_operator(&mut self, recipe: impl Serialize, arguments: &[Lineage]) -> Result<()> {
        let conditions = std::mem::take(&mut self.conditions);
        let recipe = (recipe, conditions, self.rows.hash);
        self.rows = Lineage::new(recipe, arguments)?.inheriting(&self.rows);
        Ok(())
    }

    /// So many columns that the last operator has made.
    fn new_columns(&self, count: usize) -> Result<Vec<Lineage>> {
        (0..count)
            .map(|index| Lineage::new(index, &[self.rows]))
            .collect()
    }

    fn add_join(&mut self, join: &JoinNode) -> Result<()> {
        self.add_operator("small side", &[])?;
        let small = self.new_columns(join.small_columns)?;
        let streamed = std::mem::take(&mut self.columns);
        let mut columns = if join.streamed == 0 {
            [streamed, small].concat()
        } else {
            [small, streamed].concat()
        };
        let conditions = Lineage::of_expressions(&join.conditions, &columns)?;
        self.add_operator((join.recipe, join.streamed), &conditions)?;
        let mark = self.new_columns(1)?;
        columns.extend(mark);
        self.columns = join.output.iter().map(|&index| columns[index]).collect();
        Ok(())
    }
}
