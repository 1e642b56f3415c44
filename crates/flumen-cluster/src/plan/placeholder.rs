//! The leaf that stands for a subplan which is encoded or executed elsewhere, and its codec.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{
    AcrossPartitions, ConstExpr, EquivalenceProperties, PhysicalSortExpr,
};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use datafusion_proto::generated::datafusion_common::Constraints;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{self, PhysicalExprNode};
use flumen_exec::Codec;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;

use super::partitions::unknown_partitioning;

/// The rows of one partition of a [`PlaceholderExec`].
pub(crate) type PlaceholderRows = BoxStream<'static, Result<RecordBatch>>;

/// A leaf that stands for a subplan, such as one which runs in other tasks.
///
/// The leaf declares the subplan's orderings, constants and equalities, because the operators above
/// it were planned with them. A window, for example, does not sort by a key that it knows to be
/// constant. Ballista's own shuffle reader declares none of these.
#[derive(Clone)]
pub(crate) struct PlaceholderExec {
    /// While an operator is encoded, the index of the input that this leaf stands for.
    input: Option<u32>,
    properties: Arc<PlanProperties>,
    open: Arc<dyn Fn(usize, Arc<TaskContext>) -> PlaceholderRows + Send + Sync>,
}

impl PlaceholderExec {
    /// A leaf with no rows, until a worker gives it some with [`with_rows`](Self::with_rows).
    pub(crate) fn new(equivalences: EquivalenceProperties, partitions: usize) -> Self {
        Self::with_properties(None, unknown_partitioning(equivalences, partitions))
    }

    /// The leaf in place of an operator's input, of which only the index is encoded.
    pub(super) fn for_input(index: usize, input: &Arc<dyn ExecutionPlan>) -> Self {
        Self::with_properties(Some(index as u32), Arc::clone(input.properties()))
    }

    fn with_properties(input: Option<u32>, properties: Arc<PlanProperties>) -> Self {
        Self {
            input,
            properties,
            open: Arc::new(|_, _| stream::empty().boxed()),
        }
    }

    /// A copy of the leaf that calls `open` with a partition's number to get that partition's rows.
    pub(crate) fn with_rows(
        &self,
        open: impl Fn(usize, Arc<TaskContext>) -> PlaceholderRows + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            open: Arc::new(open),
            ..self.clone()
        })
    }
}

impl fmt::Debug for PlaceholderExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PlaceholderExec: input={:?}", self.input)
    }
}

impl DisplayAs for PlaceholderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for PlaceholderExec {
    fn name(&self) -> &str {
        "PlaceholderExec"
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = RecordBatchStreamAdapter::new(self.schema(), (self.open)(partition, context));
        Ok(make_cooperative(Box::pin(rows)))
    }
}

#[derive(Message)]
struct PlaceholderProto {
    #[prost(uint32, optional, tag = "1")]
    input: Option<u32>,
    #[prost(uint32, tag = "2")]
    partitions: u32,
    #[prost(message, required, tag = "3")]
    schema: protobuf::Schema,
    #[prost(message, required, tag = "4")]
    constraints: Constraints,
    /// Expressions that have a single value within each partition.
    #[prost(message, repeated, tag = "5")]
    constants: Vec<PhysicalExprNode>,
    #[prost(message, repeated, tag = "6")]
    equalities: Vec<EqualityProto>,
    #[prost(message, repeated, tag = "7")]
    orderings: Vec<OrderingProto>,
}

/// Two expressions that are equal in every row.
#[derive(Message)]
struct EqualityProto {
    #[prost(message, required, tag = "1")]
    left: PhysicalExprNode,
    #[prost(message, required, tag = "2")]
    right: PhysicalExprNode,
}

#[derive(Message)]
struct OrderingProto {
    #[prost(message, repeated, tag = "1")]
    keys: Vec<SortKeyProto>,
}

#[derive(Message)]
struct SortKeyProto {
    #[prost(message, required, tag = "1")]
    expr: PhysicalExprNode,
    #[prost(bool, tag = "2")]
    descending: bool,
    #[prost(bool, tag = "3")]
    nulls_first: bool,
}

/// Encodes and decodes [`PlaceholderExec`], without its rows.
#[derive(Debug)]
pub(super) struct PlaceholderCodec {
    /// The engine's codec, for the functions in the expressions that the leaf declares.
    engine_codec: Codec,
    /// The inputs of the operator that is being decoded.
    inputs: Vec<Arc<dyn ExecutionPlan>>,
}

impl PlaceholderCodec {
    pub(super) fn new(engine_codec: Codec, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Self {
        Self {
            engine_codec,
            inputs,
        }
    }
}

impl PhysicalExtensionCodec for PlaceholderCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(leaf) = node.downcast_ref::<PlaceholderExec>() else {
            return internal_err!("`{}` cannot be encoded", node.name());
        };
        if leaf.input.is_some() {
            let proto = PlaceholderProto {
                input: leaf.input,
                ..PlaceholderProto::default()
            };
            bytes.extend(proto.encode_to_vec());
            return Ok(());
        }
        let equivalences = leaf.properties.equivalence_properties();
        let encode = |expr: &Arc<dyn PhysicalExpr>| {
            converter.physical_expr_to_proto(expr, &self.engine_codec)
        };

        let mut constants = Vec::new();
        let mut equalities = Vec::new();
        for constant in equivalences.constants() {
            match constant.across_partitions {
                // A constant whose value is known travels as an equality with that value.
                AcrossPartitions::Uniform(Some(value)) => equalities.push(EqualityProto {
                    left: encode(&constant.expr)?,
                    right: encode(&lit(value))?,
                }),
                _ => constants.push(encode(&constant.expr)?),
            }
        }
        // Linking each member of a class to the next is enough to rebuild the class.
        for class in equivalences.eq_group().iter() {
            for (member, next) in class.iter().zip(class.iter().skip(1)) {
                equalities.push(EqualityProto {
                    left: encode(member)?,
                    right: encode(next)?,
                });
            }
        }
        let mut orderings = Vec::new();
        for ordering in equivalences.oeq_class().iter() {
            let mut keys = Vec::new();
            for key in ordering.iter() {
                keys.push(SortKeyProto {
                    expr: encode(&key.expr)?,
                    descending: key.options.descending,
                    nulls_first: key.options.nulls_first,
                });
            }
            orderings.push(OrderingProto { keys });
        }

        let proto = PlaceholderProto {
            input: None,
            partitions: leaf.properties.partitioning.partition_count() as u32,
            schema: equivalences.schema().as_ref().try_into()?,
            constraints: equivalences.constraints().clone().into(),
            constants,
            equalities,
            orderings,
        };
        bytes.extend(proto.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let proto =
            PlaceholderProto::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        if let Some(index) = proto.input {
            let input = self.inputs.get(index as usize).cloned();
            return input.ok_or_else(|| internal_datafusion_err!("an operator lacks an input"));
        }
        let schema = Arc::new(Schema::try_from(&proto.schema)?);
        let context = PhysicalPlanDecodeContext::new(context, &self.engine_codec);
        let decode = |expr| converter.proto_to_physical_expr(expr, &schema, &context);

        let mut equivalences = EquivalenceProperties::new(Arc::clone(&schema))
            .with_constraints(proto.constraints.into());
        for expr in &proto.constants {
            let constant = ConstExpr::new(decode(expr)?, AcrossPartitions::Heterogeneous);
            equivalences.add_constants([constant])?;
        }
        for equality in &proto.equalities {
            equivalences.add_equal_conditions(decode(&equality.left)?, decode(&equality.right)?)?;
        }
        for ordering in &proto.orderings {
            let mut keys = Vec::new();
            for key in &ordering.keys {
                let options = SortOptions::new(key.descending, key.nulls_first);
                keys.push(PhysicalSortExpr::new(decode(&key.expr)?, options));
            }
            equivalences.add_ordering(keys);
        }
        let leaf = PlaceholderExec::new(equivalences, proto.partitions as usize);
        Ok(Arc::new(leaf))
    }
}
