//! Gives the parameters of lambdas their types.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::HigherOrderFunction;

use crate::bind::relation::Relation;

/// Takes the types from the call's other arguments, which have been checked. The types that the
/// parameters had when the SQL was read may be others.
pub(super) fn retype_parameters(rows: &Relation, call: &mut HigherOrderFunction) -> Result<()> {
    let parameters = call.lambda_parameters(rows.plan.schema())?;
    let lambdas = call.args.iter_mut().filter_map(|argument| match argument {
        Expr::Lambda(lambda) => Some(lambda),
        _ => None,
    });
    for (lambda, fields) in lambdas.zip(parameters) {
        for (name, field) in lambda.params.iter().zip(fields) {
            let retype = |mut node: Expr| {
                match &mut node {
                    Expr::Lambda(inner) if inner.params.contains(name) => {
                        return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
                    }
                    Expr::LambdaVariable(variable) if variable.name == *name => {
                        variable.field = Some(field.as_ref().clone().with_name(name).into());
                    }
                    _ => {}
                }
                Ok(Transformed::yes(node))
            };
            *lambda.body = std::mem::take(&mut *lambda.body)
                .transform_down(retype)?
                .data;
        }
    }
    Ok(())
}
