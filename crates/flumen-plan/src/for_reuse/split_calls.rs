//! Splits the calls of an aggregate over a join: a lower part over the facts alone, and an upper
//! part over those results and the dimension.
//!
//! With `f` computed from the facts and `d` from the dimension:
//!
//! | Call | Lower | Upper |
//! |---|---|---|
//! | `sum(f)`, `min(f)`, `max(f)` | The same | The same, of the lower value |
//! | `count(f)` | The same | Its sum |
//! | `min(d)`, `max(d)` | | The same |
//! | `sum(f * d)` | `sum(f)` | The sum of that times `d` |
//! | `sum(d)` | `count(*)` | The sum of that times `d` |
//! | `avg` | As for a sum and a count | Their quotient |

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, cast, ident, lit, when};
use flumen_exec::{ArithmeticOp, FunctionKey, NativeFunction, to_datafusion};
use flumen_graph::Operations;

use super::lower_aggregate::{LOWER_KEY, LOWER_VALUE};

/// The digits of the largest int.
const INT_DIGITS: u8 = 19;

/// The parts of an aggregate. Each expression has a name of its own.
#[derive(Default)]
pub(super) struct SplitAggregate {
    pub(super) lower_keys: Vec<Expr>,
    pub(super) lower_calls: Vec<Expr>,
    pub(super) upper_calls: Vec<Expr>,
}

pub(super) struct CallSplitter<'a> {
    facts: &'a DFSchema,
    dimension: &'a DFSchema,
    parts: SplitAggregate,
}

/// A call's argument as a product, of which either factor may be missing.
struct Factors {
    of_facts: Option<Expr>,
    of_dimension: Option<Expr>,
    /// The call's `FILTER`, which is over the facts.
    filter: Option<Box<Expr>>,
}

impl<'a> CallSplitter<'a> {
    pub(super) fn new(facts: &'a DFSchema, dimension: &'a DFSchema) -> Self {
        Self {
            facts,
            dimension,
            parts: SplitAggregate::default(),
        }
    }

    pub(super) fn is_of_facts(&self, expr: &Expr) -> bool {
        reads_only(expr, self.facts)
    }

    pub(super) fn is_of_dimension(&self, expr: &Expr) -> bool {
        reads_only(expr, self.dimension)
    }

    /// Makes an expression a key of the lower aggregate, and returns its column.
    pub(super) fn lower_key(&mut self, key: Expr) -> Expr {
        column_for(key, &mut self.parts.lower_keys, LOWER_KEY)
    }

    /// The value of each call, over the upper aggregate's columns. None if one cannot be split.
    pub(super) fn split_all(&mut self, calls: &[Expr]) -> Result<Option<Vec<Expr>>> {
        let split = |call: &Expr| match call.clone().unalias_nested().data {
            Expr::AggregateFunction(call) => self.split(call),
            _ => Ok(None),
        };
        calls.iter().map(split).collect()
    }

    pub(super) fn finish(self) -> SplitAggregate {
        self.parts
    }

    fn split(&mut self, call: AggregateFunction) -> Result<Option<Expr>> {
        let Some(factors) = self.factors(&call)? else {
            return Ok(None);
        };
        let key = FunctionKey::of_aggregate(&call.func);
        Ok(Some(match (key, call.func.name()) {
            (Some(FunctionKey::Sum), _) => self.sum(&factors)?,
            (None, "count") => self.count(&factors)?,
            (Some(FunctionKey::Average), _) => mean([self.sum(&factors)?, self.count(&factors)?])?,
            (None | Some(FunctionKey::FloatExtreme { .. }), "min" | "max") => {
                let value = match (factors.of_facts, factors.of_dimension) {
                    (Some(value), None) => self.lower(&call.func, value, factors.filter),
                    (None, Some(value)) if factors.filter.is_none() => value,
                    _ => return Ok(None),
                };
                self.upper(&call.func, value)
            }
            _ => return Ok(None),
        }))
    }

    fn factors(&self, call: &AggregateFunction) -> Result<Option<Factors>> {
        let params = &call.params;
        let [value] = &params.args[..] else {
            return Ok(None);
        };
        let filter = params.filter.clone();
        let filters_facts = filter.as_deref().is_none_or(|it| self.is_of_facts(it));
        if params.distinct || !params.order_by.is_empty() || !filters_facts {
            return Ok(None);
        }
        let (of_facts, of_dimension) = match value {
            _ if self.is_of_facts(value) => (Some(value), None),
            _ if self.is_of_dimension(value) => (None, Some(value)),
            Expr::ScalarFunction(product)
                if FunctionKey::of_scalar(&product.func)
                    == Some(FunctionKey::Arithmetic(ArithmeticOp::Multiply)) =>
            {
                let of_facts = product.args.iter().find(|it| self.is_of_facts(it));
                let of_dimension = product.args.iter().find(|it| self.is_of_dimension(it));
                if of_facts.is_none() || of_dimension.is_none() {
                    return Ok(None);
                }
                (of_facts, of_dimension)
            }
            _ => return Ok(None),
        };
        // Only for exact numbers is a sum of products the product of a sum.
        let is_extreme = matches!(call.func.name(), "min" | "max");
        if let Some(factor) = of_dimension
            && !is_extreme
            && !matches!(
                factor.get_type(self.dimension)?,
                DataType::Int64 | DataType::Decimal128(..)
            )
        {
            return Ok(None);
        }
        Ok(Some(Factors {
            of_facts: of_facts.cloned(),
            of_dimension: of_dimension.cloned(),
            filter,
        }))
    }

    fn sum(&mut self, factors: &Factors) -> Result<Expr> {
        let sum = sum_function()?;
        let mut total = match &factors.of_facts {
            Some(value) => self.lower(&sum, value.clone(), factors.filter.clone()),
            None => {
                let count = self.lower_count(factors);
                when(count.clone().gt(lit(0_i64)), count).end()?
            }
        };
        if let Some(factor) = &factors.of_dimension {
            if factors.of_facts.is_none() && factor.get_type(self.dimension)? != DataType::Int64 {
                total = cast(total, DataType::Decimal128(INT_DIGITS, 0));
            }
            total = arithmetic(ArithmeticOp::Multiply, [total, factor.clone()])?;
        }
        Ok(self.upper(&sum, total))
    }

    fn count(&mut self, factors: &Factors) -> Result<Expr> {
        let mut count = self.lower_count(factors);
        if let Some(factor) = &factors.of_dimension {
            count = when(factor.clone().is_not_null(), count).end()?;
        }
        let total = self.upper(&*sum_function()?, count);
        when(total.clone().is_not_null(), total).otherwise(lit(0_i64))
    }

    fn lower_count(&mut self, factors: &Factors) -> Expr {
        let value = factors.of_facts.clone().unwrap_or(lit(1_i64));
        self.lower(&count_udaf(), value, factors.filter.clone())
    }

    fn lower(
        &mut self,
        function: &Arc<AggregateUDF>,
        value: Expr,
        filter: Option<Box<Expr>>,
    ) -> Expr {
        let function = Arc::clone(function);
        let call =
            AggregateFunction::new_udf(function, vec![value], false, filter, Vec::new(), None);
        column_for(
            Expr::AggregateFunction(call),
            &mut self.parts.lower_calls,
            LOWER_VALUE,
        )
    }

    fn upper(&mut self, function: &AggregateUDF, value: Expr) -> Expr {
        column_for(
            function.call(vec![value]),
            &mut self.parts.upper_calls,
            "result ",
        )
    }
}

fn reads_only(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs().iter().all(|it| schema.has_column(it))
}

/// The column of an expression among `named`, to which it is added unless it is there.
fn column_for(expr: Expr, named: &mut Vec<Expr>, prefix: &str) -> Expr {
    let known = named.iter().position(|it| it.clone().unalias() == expr);
    let name = format!("{prefix}{}", known.unwrap_or(named.len()) + 1);
    if known.is_none() {
        named.push(expr.alias(&name));
    }
    ident(name)
}

/// What `avg` gives for values that have this sum and count.
pub(super) fn mean(sum_and_count: [Expr; 2]) -> Result<Expr> {
    NativeFunction::call("mean_of", sum_and_count.into()).map_err(to_datafusion)
}

pub(super) fn sum_function() -> Result<Arc<AggregateUDF>> {
    FunctionKey::Sum
        .aggregate(&Operations::default())
        .map_err(to_datafusion)
}

fn arithmetic(op: ArithmeticOp, sides: [Expr; 2]) -> Result<Expr> {
    let function = FunctionKey::Arithmetic(op).scalar(&Operations::default());
    Ok(function.map_err(to_datafusion)?.call(sides.into()))
}
