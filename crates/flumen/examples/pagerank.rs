//! PageRank as a loop. `persist` keeps each round's ranks, so that the next round does not compute
//! them again.

use flumen::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct PageLink {
    page: String,
    target: String,
}

const LINKS: [(&str, &str); 5] = [("a", "b"), ("a", "c"), ("b", "c"), ("c", "a"), ("d", "c")];
const TOLERANCE: f64 = 0.01;

/// Each page with its rank, the highest first.
pub fn ranks(engine: &Engine) -> flumen::Result<Pipe> {
    let links = Pipe::from_rows(LINKS.map(|(page, target)| PageLink {
        page: page.into(),
        target: target.into(),
    }));
    let links = links
        .derive("share", "1 / count(*) over (partition by page)")
        .persist();
    let mut ranks = links
        .select(["page"])
        .distinct(["page"])
        .derive("rank", "cast(1 as double)");
    loop {
        let received = links
            .join(&ranks, Join::on(["page"]))
            .group_by(["target"])
            .every("received", "sum(rank * share)");
        let next = ranks
            .join(
                &received,
                Join::on_pairs([("page", "target")]).how(How::Left),
            )
            .rename("rank", "before")
            .derive("rank", "0.15 + 0.85 * coalesce(received, 0)")
            .persist();
        ranks = next.select(["page", "rank"]);
        let has_moved = Expr::new("abs(rank - before) > $tolerance").bind("tolerance", TOLERANCE);
        if next.filter(has_moved).count(engine)? == 0 {
            return Ok(ranks.sort(["rank desc"]));
        }
    }
}

fn main() -> flumen::Result<()> {
    let engine = Engine::new()?;
    for (page, rank) in ranks(&engine)?.collect::<(String, f64)>(&engine)? {
        println!("{page}: {rank:.2}");
    }
    Ok(())
}
