//! However a chain of joins is written, it gives the same rows, and makes few more on the way.

use flumen::prelude::*;
use rand::prelude::*;

use crate::project::TestProject;

const SALES: usize = 600;
const TABLES: [&str; 5] = ["lands", "buyers", "sellers", "sales", "stock"];
/// `stock` is joined by two fields of a sale, one of which must equal two of its own.
const CONDITIONS: &str = "buyers.land = sellers.land AND sellers.land = lands.land \
    AND sales.buyer = buyers.buyer AND sales.seller = sellers.seller \
    AND stock.seller = sales.seller AND stock.item = sales.item AND stock.depot = sales.item";

fn project_of_sales(random: &mut StdRng) -> TestProject {
    let project = TestProject::new();
    let mut put = |name: &str, header: &str, rows: usize, key_values: &[usize]| {
        let mut text = format!("{header}\n");
        for row in 0..rows {
            text += &row.to_string();
            for &values in key_values {
                let key = random.random_range(0..values).to_string();
                text += &format!(",{}", if random.random_ratio(1, 20) { "" } else { &key });
            }
            text.push('\n');
        }
        project.put(&format!("{name}.csv"), text);
    };
    put("lands", "land,tax", 3, &[9]);
    put("buyers", "buyer,land", 300, &[3]);
    put("sellers", "seller,land", 60, &[3]);
    put("sales", "sale,buyer,seller,item", SALES, &[300, 60, 2]);
    put("stock", "lot,seller,item,depot", 120, &[60, 2, 2]);
    project
}

/// The most rows that any join yielded, by what `run -v` printed.
fn most_joined_rows(printed: &str) -> usize {
    let joins = printed.lines().filter(|line| line.contains(" join"));
    let rows_of = |line: &str| {
        let (before, _) = line.split_once(" rows ")?;
        before.rsplit(' ').next()?.replace(',', "").parse().ok()
    };
    joins.filter_map(rows_of).max().unwrap()
}

#[test]
fn any_order_gives_the_same_rows_and_multiplies_none() {
    let mut random = StdRng::seed_from_u64(1);
    let project = project_of_sales(&mut random);
    let query = |tables: [&str; 5]| {
        let from = tables.map(|table| format!("'{table}.csv' {table}"));
        let from = from.join(", ");
        format!("SELECT sale, lot, tax, buyers.land FROM {from} WHERE {CONDITIONS} ORDER BY ALL")
    };
    let plain = project.engine(Settings {
        optimize: false,
        ..Settings::default()
    });
    let as_joins = "SELECT sale, lot, tax, buyers.land FROM 'sales.csv' sales \
        JOIN 'buyers.csv' buyers USING (buyer) \
        JOIN 'sellers.csv' sellers ON sellers.seller = sales.seller AND sellers.land = buyers.land \
        JOIN 'lands.csv' lands ON lands.land = buyers.land JOIN 'stock.csv' stock \
        ON stock.seller = sales.seller AND stock.item = sales.item AND depot = sales.item \
        ORDER BY ALL";
    let _report = Pipe::query(as_joins, [])
        .write("plain.csv")
        .run(&plain)
        .unwrap();
    let expected = project.text("plain.csv");
    assert!(expected.lines().count() > 20, "{expected}");

    // As the first order is written, each seller meets a third of the buyers.
    let mut tables = TABLES;
    for _ in 0..8 {
        let step = format!("sql: {}", query(tables));
        let run = project
            .flow(&[&step, "write: out.csv"])
            .attempt(&["run", "-v"]);
        assert_eq!(project.text("out.csv"), expected, "{tables:?}");
        let most = most_joined_rows(&run.stderr);
        assert!(most <= 2 * SALES, "{tables:?}\n{}", run.stderr);
        tables.shuffle(&mut random);
    }
}
