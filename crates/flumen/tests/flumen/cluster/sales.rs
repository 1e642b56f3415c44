//! The sample data of the cluster's tests, and a flow over it.

/// CSV in which the shop `sN` has the amounts from 0 to N.
pub fn sales(shops: usize) -> String {
    let mut text = "shop,amount\n".to_owned();
    for amount in 0..shops {
        for shop in amount..shops {
            text += &format!("s{shop},{amount}\n");
        }
    }
    text
}

/// Counts each shop's different amounts, with an Aggregator that only `cluster_program` has.
pub const KINDS: &[&str] = &[
    "read: sales.csv",
    "group: {by: [shop], aggregate: {kinds: variety(amount)}}",
    "write: kinds.csv",
];
/// What [`KINDS`] writes for four shops.
pub const KINDS_OF_FOUR: &str = "shop,kinds\ns0,1\ns1,2\ns2,3\ns3,4\n";
