//! Repeated measurements, and Markdown tables of them.

use std::time::Instant;

pub const MIB: f64 = 1024.0 * 1024.0;

/// Returns the duration of `action` in milliseconds, or `None` if it returns `None`.
pub fn measure_elapsed_millis<T>(action: impl FnOnce() -> Option<T>) -> Option<f64> {
    let started_at = Instant::now();
    action().map(|_| started_at.elapsed().as_secs_f64() * 1000.0)
}

/// Formats `value` with three significant digits and no exponent.
pub fn format_number(value: f64) -> String {
    let magnitude = if value == 0.0 {
        2.0
    } else {
        value.abs().log10().floor()
    };
    format!("{value:.*}", (2.0 - magnitude).clamp(0.0, 3.0) as usize)
}

pub fn compute_median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// Formats `values` as `median (min-max)`.
pub fn format_summary(values: impl IntoIterator<Item = f64>) -> String {
    let values: Vec<_> = values.into_iter().collect();
    let extreme =
        |pick: fn(f64, f64) -> f64| format_number(values.iter().copied().fold(f64::NAN, pick));
    match values[..] {
        [] => "-".into(),
        [only] => format_number(only),
        _ => format!(
            "{} ({}-{})",
            format_number(compute_median(&values)),
            extreme(f64::min),
            extreme(f64::max)
        ),
    }
}

pub fn print_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!(
        "\n| {} |\n|{}",
        headings.join(" | "),
        "---|".repeat(headings.len())
    );
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}
