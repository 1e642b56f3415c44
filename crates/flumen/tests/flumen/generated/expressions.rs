//! Values of each row, and aggregates of them. None of them can fail.

use super::scope::{QueryGenerator, SqlValue};
use super::tables::SqlType::{
    self, Bool, Date, Decimal, Float, Instant, Int, List, Struct, Text, Timestamp,
};

pub const COMPARISONS: [&str; 7] = ["=", "=", "<>", "<", "<=", ">", ">="];

/// For each type, forms in which `{Type}` stands for a value of that type.
fn forms(sql_type: SqlType) -> &'static [&'static str] {
    match sql_type {
        Int => &[
            "({Int} + {Int})",
            "({Int} - 1)",
            "({Int} % 3)",
            "abs({Int})",
            "CAST({Decimal} AS BIGINT)",
            "CAST({Bool} AS BIGINT)",
            "length({Text})",
            "year({Date})",
            "hour({Timestamp})",
            "hour({Instant})",
            "TRY(CAST({Int} + 0 AS TINYINT)::BIGINT)",
            "({List})[2]",
            "({Struct})['x']",
        ],
        Decimal => &[
            "({Decimal} + {Int})",
            "({Decimal} * 2)",
            "round({Decimal}, 1)",
            "CAST({Int} AS DECIMAL(12, 2))",
        ],
        Float => &[
            "({Float} + {Float})",
            "({Int} / 2)",
            "CAST({Int} AS DOUBLE)",
        ],
        Text => &[
            "lower({Text})",
            "({Text}).upper()",
            "({Text} || {Text})",
            "concat({Text}, {Text})",
            "substr({Text}, 1, 1)",
            "CAST({Int} AS VARCHAR)",
            "({Struct})['y']",
        ],
        Date => &["CAST({Timestamp} AS DATE)", "({Date} + 1)"],
        Timestamp => &[
            "CAST({Date} AS TIMESTAMP)",
            "({Timestamp} + INTERVAL '6 hours')",
            "({Instant} AT TIME ZONE 'Europe/Berlin')",
        ],
        Instant => &[
            "({Instant} + INTERVAL '6 hours')",
            "CAST({Timestamp} AS TIMESTAMPTZ)",
        ],
        List => &["[coalesce({Int}, 0), 1]", "[coalesce({Int}, 2)]"],
        Struct => &["{'x': coalesce({Int}, 0), 'y': coalesce({Text}, 'a')}"],
        Bool => &[
            "({Bool} AND {Bool})",
            "({Bool} AND {Bool})",
            "({Bool} OR {Bool})",
            "({Bool} OR {Bool})",
            "(NOT {Bool})",
            "(NOT {Bool})",
            "({Bool} IS NOT TRUE)",
            "({Text} LIKE 'a%')",
            "({Int} < {Decimal})",
            "({Int} >= 1.5)",
            "({Decimal} = 1)",
            "({Decimal} > 0.255)",
            "({Float} > {Int})",
            "({Date} >= {Timestamp})",
            "({Instant} > {Timestamp})",
            "(year({Date}) = 2024)",
            "(TRY_CAST({Int} AS TINYINT) > 1)",
            "(CAST({Decimal} AS BIGINT) = 3)",
            "(CAST({Timestamp} AS TIME) > TIME '12:00:00')",
        ],
    }
}

impl QueryGenerator {
    pub fn literal(&mut self, sql_type: SqlType) -> String {
        if sql_type != Struct && self.chance(0.07) {
            return format!("CAST(NULL AS {})", sql_type.name());
        }
        let value = sql_type.value(&mut self.random);
        match sql_type {
            Text => format!("'{value}'"),
            Date | Timestamp | Instant => format!("{} '{value}'", sql_type.name()),
            _ if value.starts_with('-') => format!("({value})"),
            _ => value.into(),
        }
    }

    pub fn any_value(&mut self, scope: &[SqlValue], depth: u32) -> SqlValue {
        let sql_type = self.pick(scope).sql_type;
        let sql = self.value(scope, sql_type, depth);
        SqlValue { sql, sql_type }
    }

    /// A list or a struct, which no table has.
    pub fn nested_value(&mut self, scope: &[SqlValue]) -> SqlValue {
        let sql_type = self.pick(&[List, Struct]);
        let form = self.pick(forms(sql_type)).to_owned();
        SqlValue::new(self.fill(form, scope, 1), sql_type)
    }

    /// An expression that is at most `depth` operators deep.
    pub fn value(&mut self, scope: &[SqlValue], sql_type: SqlType, depth: u32) -> String {
        if depth == 0 || self.chance(if sql_type == Bool { 0.1 } else { 0.55 }) {
            return match self.field(scope, sql_type) {
                Some(field) if self.chance(0.85) => field,
                _ => self.literal(sql_type),
            };
        }
        if sql_type == Bool && self.chance(0.55) {
            return self.comparison(scope, depth - 1);
        }
        let form = if self.chance(0.7) {
            self.pick(forms(sql_type)).to_owned()
        } else {
            let conditionals = [
                "coalesce({}, {})",
                "nullif({}, {})",
                "CASE WHEN {Bool} THEN {} END",
                "CASE WHEN {Bool} THEN {} ELSE {} END",
            ];
            let conditional = self.pick(&conditionals);
            conditional.replace("{}", &format!("{{{sql_type:?}}}"))
        };
        self.fill(form, scope, depth - 1)
    }

    fn fill(&mut self, mut form: String, scope: &[SqlValue], depth: u32) -> String {
        for operand_type in SqlType::ALL {
            let hole = format!("{{{operand_type:?}}}");
            while form.contains(&hole) {
                form = form.replacen(&hole, &self.value(scope, operand_type, depth), 1);
            }
        }
        form
    }

    fn comparison(&mut self, scope: &[SqlValue], depth: u32) -> String {
        let SqlValue { sql, sql_type } = self.any_value(scope, depth);
        let operand = |generator: &mut Self| {
            if generator.chance(0.65) {
                generator.literal(sql_type)
            } else {
                generator.value(scope, sql_type, depth)
            }
        };
        let test = |generator: &mut Self| {
            let not = generator.pick(&["", "", "NOT "]);
            match generator.below(9) {
                0 => format!("({sql} IS {not}NULL)"),
                1 => format!("({sql} IS {not}DISTINCT FROM {})", operand(generator)),
                2 => {
                    let low = operand(generator);
                    format!("({sql} {not}BETWEEN {low} AND {})", operand(generator))
                }
                3 | 4 => {
                    let members = 0..=generator.below(5);
                    let members: Vec<String> = members.map(|_| operand(generator)).collect();
                    format!("({sql} {not}IN ({}))", members.join(", "))
                }
                _ => {
                    let operator = generator.pick(&COMPARISONS);
                    format!("({sql} {operator} {})", operand(generator))
                }
            }
        };
        let first = test(self);
        // Two tests of one value are what optimisers merge.
        if self.chance(0.25) {
            let connective = self.pick(&["AND", "OR"]);
            format!("({first} {connective} {})", test(self))
        } else {
            first
        }
    }

    /// A call that can be an aggregate or a window function, and whose value depends on no order.
    pub fn aggregate_call(&mut self, scope: &[SqlValue]) -> SqlValue {
        let SqlValue { sql, sql_type } = self.any_value(scope, 1);
        let is_number = matches!(sql_type, Int | Decimal | Float);
        let (mut sql, sql_type) = match self.below(8) {
            0 => ("count(*)".into(), Int),
            1 => (format!("count({sql})"), Int),
            2 => (format!("count(DISTINCT {sql})"), Int),
            3 | 4 if is_number => (format!("sum({sql})"), sql_type),
            5 if matches!(sql_type, Int | Float) => (format!("avg({sql})"), Float),
            _ => (format!("{}({sql})", self.pick(&["min", "max"])), sql_type),
        };
        if self.chance(0.12) {
            sql += &format!(" FILTER (WHERE {})", self.value(scope, Bool, 1));
        }
        SqlValue { sql, sql_type }
    }
}
