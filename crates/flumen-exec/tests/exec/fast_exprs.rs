//! The fast paths for expressions, against DataFusion's own evaluation.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::common::DFSchema;
use datafusion::prelude::SessionContext;
use flumen_exec::{evaluate, with_fast_exprs};
use rand::prelude::*;

#[test]
fn cases_conditions_and_patterns_give_what_their_references_give() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut numbers = || {
        let number = |_| random.random_bool(0.9).then(|| random.random_range(-3..9));
        Vec::from_iter((0..1003).map(number))
    };
    let ints = numbers();
    let floats = numbers()
        .into_iter()
        .map(|number| number.map(|it| it as f64 / 4.0));
    let floats = Float64Array::from_iter(floats);
    let texts = numbers().into_iter().map(|len| {
        let pieces = (0..len?).map(|_| *["a", "b", "é", "ab"].choose(random).unwrap());
        Some(String::from_iter(pieces))
    });
    let long =
        ["abaébaab", "abaébaaba", "abbéaaabé", "abbéaaaba"].map(|text| Some(text.to_owned()));
    let texts = texts.take(999).chain(long);
    let columns: [(&str, ArrayRef); 3] = [
        ("n", Arc::new(Int64Array::from(ints))),
        ("x", Arc::new(floats)),
        ("s", Arc::new(StringArray::from_iter(texts))),
    ];
    let rows = RecordBatch::try_from_iter(columns).unwrap().slice(3, 999);
    let schema = DFSchema::try_from(rows.schema()).unwrap();
    let session = SessionContext::new();
    for sql in [
        "s like '%aba%'",
        "s not like '%bb%'",
        "s like '%a_b%éa%'",
        "s like '%%aa%'",
        "s = ''",
        "s = 'aé'",
        "s = 'abaébaab' or s = 'abbéaaabé'",
        "n < 0 and x > 1 and s = 'a'",
        "n > 100 and x > 1",
        "(n is not distinct from 3) and 12 / n > 2",
        "case when n = 1 then x * 2 when n < 4 then x + 1 else 0 end",
        "case when x > 1 or s is null then n end",
        "case when n in (1, 2, 3, 5) then null when s like 'a%' then 7 else n end",
        "case when n > 0 then cast(n as decimal(9, 2)) else cast(x as decimal(9, 2)) end",
        "case when n <> 0 then 12 / n else -1 end",
        "case when n > 2 then s else 'none' end",
    ] {
        let parsed = session.parse_sql_expr(sql, &schema).unwrap();
        let reference = session.create_physical_expr(parsed, &schema).unwrap();
        let fast = with_fast_exprs(&reference).unwrap();
        assert!(!Arc::ptr_eq(&fast, &reference), "{sql}");
        let values = evaluate(&[fast, reference], &rows).unwrap();
        assert_eq!(&values[0], &values[1], "{sql}");
    }
}
