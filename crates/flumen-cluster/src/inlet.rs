//! Where rows enter a task's plan from outside it.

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
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
};
use datafusion_proto::generated::datafusion_common::Constraints;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{self, PhysicalExprNode};
use flumen_engine::Codec;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;

use crate::Plan;

type Rows = BoxStream<'static, Result<RecordBatch>>;

/// A leaf that declares all that was known of the rows it stands for. The operators above it were planned on that:
/// a window, for one, does not sort by a key that it knows to be constant.
#[derive(Clone)]
pub(crate) struct InletExec {
    /// Which input of the phase it is. With none, it stands for rows that other tasks deal with.
    pub(crate) input: Option<u32>,
    properties: Arc<PlanProperties>,
    rows: Arc<dyn Fn(usize, Arc<TaskContext>) -> Rows + Send + Sync>,
}

impl InletExec {
    /// It has no rows until it is [fed](Self::fed).
    pub(crate) fn new(input: Option<u32>, known: EquivalenceProperties, partitions: usize) -> Self {
        let partitioning = Partitioning::UnknownPartitioning(partitions);
        let properties = PlanProperties::new(
            known,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            input,
            properties: Arc::new(properties),
            rows: Arc::new(|_, _| stream::empty().boxed()),
        }
    }

    /// With what `rows` makes of each partition's number.
    pub(crate) fn fed(
        &self,
        rows: impl Fn(usize, Arc<TaskContext>) -> Rows + Send + Sync + 'static,
    ) -> Plan {
        Arc::new(Self {
            rows: Arc::new(rows),
            ..self.clone()
        })
    }
}

impl fmt::Debug for InletExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "inlet {:?}", self.input)
    }
}

impl DisplayAs for InletExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for InletExec {
    fn name(&self) -> &str {
        "InletExec"
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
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
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            (self.rows)(partition, context),
        ))))
    }
}

#[derive(Message)]
struct Encoded {
    #[prost(uint32, optional, tag = "1")]
    input: Option<u32>,
    #[prost(uint32, tag = "2")]
    partitions: u32,
    #[prost(message, required, tag = "3")]
    schema: protobuf::Schema,
    #[prost(message, required, tag = "4")]
    constraints: Constraints,
    /// Each has one value in a partition.
    #[prost(message, repeated, tag = "5")]
    constants: Vec<PhysicalExprNode>,
    /// Pairs that are equal, one after the other.
    #[prost(message, repeated, tag = "6")]
    equal: Vec<PhysicalExprNode>,
    #[prost(message, repeated, tag = "7")]
    orders: Vec<Order>,
}

#[derive(Message)]
struct Order {
    #[prost(message, repeated, tag = "1")]
    keys: Vec<Key>,
}

#[derive(Message)]
struct Key {
    #[prost(message, required, tag = "1")]
    expr: PhysicalExprNode,
    #[prost(bool, tag = "2")]
    descending: bool,
    #[prost(bool, tag = "3")]
    nulls_first: bool,
}

/// Encodes inlets, with the engine's codec for the functions in what they declare.
#[derive(Debug)]
pub(crate) struct InletCodec(pub(crate) Codec);

impl PhysicalExtensionCodec for InletCodec {
    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(inlet) = node.downcast_ref::<InletExec>() else {
            return internal_err!("`{}` cannot be encoded", node.name());
        };
        let known = inlet.properties.equivalence_properties();
        let encode = |expr: &Arc<dyn PhysicalExpr>| converter.physical_expr_to_proto(expr, &self.0);
        let (mut constants, mut equal) = (Vec::new(), Vec::new());
        for ConstExpr {
            expr,
            across_partitions,
        } in known.constants()
        {
            match across_partitions {
                AcrossPartitions::Uniform(Some(value)) => {
                    equal.extend([encode(&expr)?, encode(&lit(value))?])
                }
                _ => constants.push(encode(&expr)?),
            }
        }
        for class in known.eq_group().iter() {
            for (one, next) in class.iter().zip(class.iter().skip(1)) {
                equal.extend([encode(one)?, encode(next)?]);
            }
        }
        let key = |PhysicalSortExpr { expr, options }: &PhysicalSortExpr| {
            Ok(Key {
                expr: encode(expr)?,
                descending: options.descending,
                nulls_first: options.nulls_first,
            })
        };
        let orders = known.oeq_class().iter().map(|keys| {
            Ok(Order {
                keys: keys.iter().map(key).collect::<Result<_>>()?,
            })
        });
        let encoded = Encoded {
            input: inlet.input,
            partitions: inlet.properties.partitioning.partition_count() as u32,
            schema: known.schema().as_ref().try_into()?,
            constraints: known.constraints().clone().into(),
            constants,
            equal,
            orders: orders.collect::<Result<_>>()?,
        };
        bytes.extend(encoded.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let encoded =
            Encoded::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        let (schema, context) = (
            Arc::new(Schema::try_from(&encoded.schema)?),
            PhysicalPlanDecodeContext::new(context, &self.0),
        );
        let decode = |expr| converter.proto_to_physical_expr(expr, &schema, &context);
        let mut known = EquivalenceProperties::new(Arc::clone(&schema))
            .with_constraints(encoded.constraints.into());
        for expr in &encoded.constants {
            known.add_constants([ConstExpr::new(
                decode(expr)?,
                AcrossPartitions::Heterogeneous,
            )])?;
        }
        for [one, other] in encoded.equal.as_chunks().0 {
            known.add_equal_conditions(decode(one)?, decode(other)?)?;
        }
        for Order { keys } in &encoded.orders {
            let keys = keys.iter().map(
                |&Key {
                     ref expr,
                     descending,
                     nulls_first,
                 }| {
                    Ok(PhysicalSortExpr::new(
                        decode(expr)?,
                        SortOptions {
                            descending,
                            nulls_first,
                        },
                    ))
                },
            );
            known.add_ordering(keys.collect::<Result<Vec<_>>>()?);
        }
        Ok(Arc::new(InletExec::new(
            encoded.input,
            known,
            encoded.partitions as usize,
        )))
    }
}
