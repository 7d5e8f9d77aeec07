//! Markdown tables.

pub fn format_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = format!(
        "| {} |\n|{}\n",
        header.join(" | "),
        "---|".repeat(header.len())
    );
    for row in rows {
        table += &format!("| {} |\n", row.join(" | "));
    }
    table
}

pub fn format_optional_value(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// One requirement and its result.
pub struct Total {
    pub measure: &'static str,
    pub passed_count: usize,
    pub count: usize,
    pub target_percent: usize,
}

impl Total {
    pub fn from_results(
        measure: &'static str,
        target_percent: usize,
        results: impl Iterator<Item = bool>,
    ) -> Self {
        let results = Vec::from_iter(results);
        Self {
            measure,
            passed_count: results.iter().filter(|&&passed| passed).count(),
            count: results.len(),
            target_percent,
        }
    }

    pub fn is_target_met(&self) -> bool {
        self.count > 0 && 100 * self.passed_count >= self.target_percent * self.count
    }
}

pub fn format_totals(totals: &[Total]) -> String {
    let rows = totals.iter().map(|total| {
        let percent = 100.0 * total.passed_count as f64 / total.count.max(1) as f64;
        vec![
            total.measure.into(),
            format!("{} of {} ({percent:.1}%)", total.passed_count, total.count),
            format!("{}%", total.target_percent),
            if total.is_target_met() {
                "yes"
            } else {
                "**no**"
            }
            .into(),
        ]
    });
    format_table(&["Measure", "Result", "Target", "Met"], rows)
}
