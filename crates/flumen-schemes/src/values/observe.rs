//! Collects statistics on a column without parsing it into an array.

use super::fast_path::FastClassifier;
use super::rules::ValueRules;
use super::stats::TypeStats;
use crate::grid::CellColumn;

/// Adds every cell of `column` to `stats`. Unless `count_all` is set, it stops once the field is
/// definitely text. `lenient` is for a field whose type is declared.
pub(crate) fn observe_column(
    stats: &mut TypeStats,
    column: CellColumn<'_>,
    rules: &ValueRules,
    lenient: bool,
    count_all: bool,
) {
    let mut classifier = FastClassifier::new(stats, rules);
    for (row, &cell) in column.cells.iter().enumerate() {
        if !count_all && stats.flags.is_definitely_text() {
            stats.counts.partial = true;
            return;
        }
        if let Some(flags) = classifier.recognise(column.bytes, cell) {
            stats.counts.count(flags, 1);
        } else if !cell.is_null() {
            let before = (stats.flags, stats.whole, stats.scale);
            stats.observe(column.bytes, cell, column.line(row), rules, lenient);
            if before != (stats.flags, stats.whole, stats.scale) {
                classifier = FastClassifier::new(stats, rules);
            }
        }
    }
}
