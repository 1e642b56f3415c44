//! What is rebuilt, what is not, and what a failure leaves behind.

use crate::project::Project;

#[test]
fn flows_run_in_the_order_of_their_taps_and_types_survive_csv() {
    let project = Project::new();
    project.put("in.csv", "code,amount\n12,5\n12,3\n").put(
        "flumen.yaml",
        "flows:
           totals: [{read: clean.csv}, {group: {by: [code], aggregate: {total: sum(amount)}}}, {write: totals.jsonl}]
           clean: [{read: {path: in.csv, types: {code: text}}}, {write: clean.csv}]",
    );
    project.flumen(&["run"]);
    assert_eq!(project.text("totals.jsonl"), "{\"code\":\"12\",\"total\":8}\n");
}
