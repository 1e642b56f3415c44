//! Users' Functions, Filters, closures, Folds and Buffers, in steps and in expressions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Int64Type, Schema, SchemaRef};
use flumen_exec::Settings;
use flumen_graph::{
    Buffer, CoGroup, Context, ErrorKind, Filter, Fold, Function, Group, Pipe, Result, fields_of,
};
use serde::{Deserialize, Serialize};

use crate::support::TestEngine;

const NO_FIELDS: [&str; 0] = [];
const SALES: &str = "Shop,amount,price\nnorth,3,1.50\nsouth,5,2.25\nnorth,,1.00\nnorth,4,0.25\n";

#[derive(Serialize, Deserialize)]
struct Sale {
    shop: String,
    amount: i32,
}

/// Gives the shop in capitals, rejects the shop `south`, and counts its rows as `shouted`.
#[derive(Deserialize)]
struct Shout;

impl Function for Shout {
    fn arguments(&self) -> Option<Vec<String>> {
        Some(vec!["shop".into()])
    }

    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(vec![Field::new("loud", DataType::Utf8, true)].into())
    }

    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>> {
        let shops = rows.column(0).as_string::<i32>();
        context.count("shouted", rows.num_rows() as u64);
        for (row, shop) in shops.iter().enumerate() {
            if shop == Some("south") {
                context.reject(row, "too quiet");
            }
        }
        let loud: StringArray = shops
            .iter()
            .map(|shop| shop.map(str::to_uppercase))
            .collect();
        Ok(vec![Arc::new(loud)])
    }
}

/// Lists the amounts of a group, sorted.
#[derive(Deserialize)]
struct Joined;

#[derive(Deserialize)]
struct SaleAmount {
    amount: Option<i64>,
}

impl Fold for Joined {
    type Row = SaleAmount;
    type State = Vec<i64>;
    type Value = String;

    fn partial(&self, state: &mut Vec<i64>, row: SaleAmount) {
        state.extend(row.amount);
    }

    fn merge(&self, state: &mut Vec<i64>, other: Vec<i64>) {
        state.extend(other);
    }

    fn finish(&self, mut state: Vec<i64>) -> String {
        state.sort_unstable();
        format!("{state:?}").replace(' ', "")
    }
}

/// Says what each side of a group holds.
struct Census;

#[derive(Serialize, Deserialize)]
struct SideCount {
    side: u8,
    first: Option<i64>,
    rows: usize,
}

impl Buffer for Census {
    fn results(&self, _: &[SchemaRef]) -> Result<Fields> {
        fields_of::<SideCount>()
    }

    fn operate(&self, group: &Group<'_>) -> Result<()> {
        group.count("groups", 1);
        for side in 0..2 {
            let rows = group.rows::<SaleAmount>(side).collect::<Result<Vec<_>>>()?;
            group.emit(&[SideCount {
                side: side as u8,
                first: rows.first().and_then(|row| row.amount),
                rows: rows.len(),
            }])?;
        }
        Ok(())
    }
}

#[test]
fn a_function_counts_and_rejects() {
    let engine = TestEngine::new();
    let loud = engine.file("in.csv", SALES).each(Shout).select(["loud"]);
    let error = engine.run(&loud).unwrap_err();
    assert_eq!(
        error.message(),
        "in.csv, line 3: too quiet in `apply Shout`, where `Shop` is \"south\""
    );
    let summary = engine
        .run(&loud.trap("bad.jsonl").write("out.csv"))
        .unwrap();
    assert_eq!(summary.rows_written, 3);
    assert_eq!(summary.rows_trapped, 1);
    assert_eq!(summary.counters["shouted"], 4);
    let trapped = engine.text("bad.jsonl");
    assert!(trapped.ends_with("\"record\":\"south,5,2.25\"}\n"));
}

#[test]
fn a_counter_counts_once_when_the_flow_starts_again() {
    let engine = TestEngine::new();
    let rows = engine.file(
        "in.csv",
        format!("shop,n\n{}x,0.5\n", "x,1\n".repeat(50_000)),
    );
    // The last row widens the type of `n`, which makes the flow start again.
    let summary = engine.run(&rows.each(Shout).write("out.csv")).unwrap();
    assert_eq!(summary.counters["shouted"], 50_001);
}

#[test]
fn closures_see_structs() {
    #[derive(Serialize, Deserialize)]
    struct Priced {
        price: f64,
    }
    let engine = TestEngine::new();
    let sales = engine.file("in.csv", SALES);
    assert_eq!(
        engine.rows(&sales.filter_with(|row: Priced| row.price > 1.2)),
        ["north 3 1.50", "south 5 2.25"]
    );
    let doubled = sales.map(|row: Priced| Priced {
        price: row.price * 2.0,
    });
    assert_eq!(engine.rows(&doubled.limit(2)), ["3.0", "4.5"]);

    let units = sales.flat_map(|sale: Sale| {
        (0..sale.amount).map(move |_| Sale {
            shop: sale.shop.clone(),
            amount: 1,
        })
    });
    assert!(
        engine
            .error(&units)
            .starts_with("in.csv, line 4: the row does not fit the struct")
    );
    let totals = units
        .trap("bad.csv")
        .reduce_by_key(["shop"], |a: Sale, b: Sale| Sale {
            amount: a.amount + b.amount,
            ..a
        });
    assert_eq!(
        engine.table(&totals).unwrap(),
        ["shop amount", "north 7", "south 5"]
    );

    let small = sales.try_map(|row: Priced| {
        if row.price < 2.0 {
            Ok(row)
        } else {
            Err("too dear")
        }
    });
    assert_eq!(engine.run(&small.trap("dear.csv")).unwrap().rows_trapped, 1);
}

#[test]
fn closures_that_differ_only_in_what_they_hold_stay_apart() {
    let engine = TestEngine::new();
    let sales = Pipe::from_rows((1..=4).map(|amount| Sale {
        shop: "x".into(),
        amount,
    }));
    let [over_one, over_three] = [1, 3].map(|least| {
        sales
            .filter_with(move |sale: Sale| sale.amount > least)
            .version("1")
    });
    assert_eq!(
        engine.rows(&over_one.merge([&over_three])),
        ["x 2", "x 3", "x 4", "x 4"]
    );
}

#[test]
fn a_fold_merges_partial_states() {
    let engine = TestEngine::new();
    let sales = engine.file("in.csv", SALES);
    assert_eq!(
        engine.rows(&sales.group_by(["shop"]).every("all", Joined)),
        ["north [3,4]", "south [5]"]
    );
    let all = sales.group_all().every("all", Joined);
    assert_eq!(engine.rows(&all.every("n", "count(*)")), ["[3,4,5] 4"]);
    assert_eq!(
        engine.rows(&sales.filter("amount > 9").group_all().every("all", Joined)),
        ["[]"]
    );
}

#[test]
fn registered_operations_stand_in_expressions() {
    let mut settings = Settings::default();
    settings.services.operations.register::<Shout, _>("shout");
    settings.services.operations.register::<Joined, _>("joined");
    let engine = TestEngine::with(settings);
    let sales = engine.file("in.csv", SALES);
    let query = sales.sql(
        "SELECT shout(shop), joined(amount * 2), joined(DISTINCT length(shop))
         FROM input GROUP BY 1",
    );
    assert_eq!(engine.rows(&query.trap("bad.csv")), ["NORTH [6,8] [5]"]);
    let running = sales.derive("so_far", "joined(amount) over (rows unbounded preceding)");
    assert_eq!(
        engine.rows(&running.select(["so_far"])),
        ["[3]", "[3,5]", "[3,5]", "[3,4,5]"]
    );
    assert!(
        engine
            .error(&sales.derive("x", "shout(shop, 1)"))
            .contains("takes these arguments: shop")
    );
}

#[test]
fn a_buffer_gets_each_sides_rows_in_order() {
    for batch_size in [1, 8192] {
        let engine = TestEngine::with(Settings {
            batch_size,
            parallelism: 3,
            ..Settings::default()
        });
        let sales = engine.file("in.csv", SALES);
        let returns = engine.file("returns.csv", "shop,amount\nwest,1\nnorth,2\n,9\n");
        let census = CoGroup::by(["shop"], &sales)
            .optional(&returns)
            .buffer(["amount desc"], Census);
        let expected = [
            "north 0 4 3",
            "north 1 2 1",
            "south 0 5 1",
            "south 1 - 0",
            "west 0 - 0",
            "west 1 1 1",
            "- 0 - 0",
            "- 1 9 1",
        ];
        assert_eq!(engine.rows(&census), expected);
        assert_eq!(engine.run(&census).unwrap().counters["groups"], 4);
        let one_group = CoGroup::by(NO_FIELDS, &sales).optional(&returns);
        assert_eq!(
            engine.rows(&one_group.buffer(NO_FIELDS, Census)),
            ["0 3 4", "1 1 3"]
        );
        assert!(
            engine
                .error(&sales.group_by(["shop"]).buffer(NO_FIELDS, Census))
                .contains("no side 1")
        );
    }
}

#[test]
fn a_panic_fails_the_flow_and_names_the_step() {
    struct Touchy;
    impl Filter for Touchy {
        fn keep(&self, rows: &RecordBatch, _: &mut Context) -> Result<BooleanArray> {
            let amounts = rows.column(1).as_primitive::<Int64Type>();
            let is_positive = |amount: Option<i64>| Some(amount.expect("an amount") > 0);
            Ok(amounts.iter().map(is_positive).collect())
        }
    }
    let engine = TestEngine::new();
    let pipe = engine.file("in.csv", SALES).each(Touchy);
    let line = line!() - 1;
    let error = engine
        .run(&pipe.trap("bad.csv").write("out.csv"))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Operation);
    assert_eq!(
        error.message(),
        "apply Touchy: the code panicked: an amount"
    );
    assert_eq!(error.location().unwrap().line, line as usize);
    assert!(!engine.folder.path().join("out.csv").exists());
}

#[test]
fn nothing_runs_before_an_action_and_persisted_rows_are_computed_once() {
    let engine = TestEngine::new();
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let sales = engine
        .file("in.csv", SALES)
        .filter_with(move |_: SaleAmount| {
            counted.fetch_add(1, Ordering::Relaxed);
            true
        });
    let kept = sales.sort(["price"]).persist();
    assert_eq!(calls.load(Ordering::Relaxed), 0);
    assert_eq!(
        engine.rows(&kept.select(["price"])),
        ["0.25", "1.00", "1.50", "2.25"]
    );
    std::fs::remove_file(engine.folder.path().join("in.csv")).unwrap();
    assert_eq!(
        engine.rows(&kept.merge([&kept]).group_all().every("total", "sum(price)")),
        ["10.00"]
    );
    assert_eq!(calls.load(Ordering::Relaxed), 4);
}
