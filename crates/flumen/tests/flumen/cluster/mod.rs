//! Flows on a cluster of separate processes.

#![cfg(feature = "cluster")]

mod faults;
mod hosts;
mod nodes;
mod plans;
mod standing;
mod strangers;

/// Shop `sN` has the amounts from 0 to N.
fn sales(shops: usize) -> String {
    let rows = (0..shops)
        .flat_map(|amount| (amount..shops).map(move |shop| format!("s{shop},{amount}\n")));
    "shop,amount\n".to_owned() + &rows.collect::<String>()
}

const KINDS: &[&str] = &[
    "read: sales.csv",
    "group: {by: [shop], aggregate: {kinds: variety(amount)}}",
    "write: kinds.csv",
];
const KINDS_OF_FOUR: &str = "shop,kinds\ns0,1\ns1,2\ns2,3\ns3,4\n";
