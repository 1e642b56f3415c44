//! Rounding a float by its shortest decimal form, against the same done on that form's text.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::prelude::{Expr, col, lit};
use flumen_exec::{Rounding, Scalar};
use rand::prelude::*;

use crate::support::session;

/// Mostly numbers with few digits, which lie at or near the points where a result changes.
fn random_floats(seed: u64) -> Vec<f64> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut float = |_| {
        let limit = 10i64.pow(random.random_range(1..18));
        let digits = random.random_range(-limit..limit);
        let last = [0, 5][random.random_range(0..2)];
        let exponent = random.random_range(-9..3);
        format!("{digits}{last}e{exponent}").parse().unwrap()
    };
    (0..5000).map(&mut float).collect()
}

fn round_text(value: f64, scale: usize, rounding: Rounding) -> f64 {
    let text = value.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let fraction = format!("{fraction:0<width$}", width = scale + 1);
    let kept: i128 = format!("{whole}{}", &fraction[..scale]).parse().unwrap();
    let goes_up = rounding == Rounding::HalfAwayFromZero && fraction.as_bytes()[scale] >= b'5';
    let rounded = format!("{}e-{scale}", kept + i128::from(goes_up));
    rounded.parse::<f64>().unwrap().copysign(value)
}

async fn compute(values: &[f64], expr: Expr) -> Vec<f64> {
    let column = Arc::new(Float64Array::from(values.to_vec()));
    let rows = RecordBatch::try_from_iter([("v", column as _)]).unwrap();
    let frame = session().read_batch(rows).unwrap().select([expr]).unwrap();
    let batches = frame.collect().await.unwrap();
    let columns = batches.iter().map(|batch| batch.column(0));
    assert!(
        columns
            .clone()
            .all(|column| *column.data_type() == DataType::Float64)
    );
    columns
        .flat_map(|column| column.as_primitive::<Float64Type>().values().to_vec())
        .collect()
}

#[tokio::test]
async fn floats_are_rounded_as_their_text_is() {
    for scale in 0..7 {
        let values = random_floats(scale as u64);
        let expected = |rounding| -> Vec<f64> {
            let round = |&value| round_text(value, scale, rounding);
            values.iter().map(round).collect()
        };
        for rounding in [Rounding::HalfAwayFromZero, Rounding::TowardZero] {
            let rounded = Scalar::RoundFloat(rounding).call(vec![col("v"), lit(scale as i64)]);
            assert!(
                compute(&values, rounded).await == expected(rounding),
                "{rounding:?} to {scale}"
            );
        }
        let to_decimal = Scalar::FloatToDecimal {
            precision: 38,
            scale: scale as i8,
            or_null: false,
        };
        let and_back = Scalar::DecimalToFloat.call(vec![to_decimal.call(vec![col("v")])]);
        assert!(
            compute(&values, and_back).await == expected(Rounding::HalfAwayFromZero),
            "{scale}"
        );
    }
}
