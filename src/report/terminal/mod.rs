//! The text output of the one-shot commands.

pub mod audit;
pub mod check;
pub mod explain;
pub mod keys;
mod pipeline;
pub mod status;
pub mod timeline;

use std::collections::BTreeMap;

use crate::support::format::escape_controls;
use comfy_table::{CellAlignment, Table, presets};

const MAX_ALIGNED_CHARS: usize = 100;

/// Renders a borderless table, escaping control characters in cells. A heading that starts with `>`
/// right-aligns its column.
pub fn render_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(
        headings
            .iter()
            .map(|heading| heading.trim_start_matches('>')),
    );
    // A group id can be 32 KB long, and must not set the width of every other row.
    let mut overlong = BTreeMap::new();
    for (line, row) in (1..).zip(rows) {
        let mut cells: Vec<_> = row.iter().map(|cell| escape_controls(cell)).collect();
        // No column follows the last, so its cell may be of any length.
        if cells[..cells.len() - 1]
            .iter()
            .any(|cell| cell.chars().count() > MAX_ALIGNED_CHARS)
        {
            overlong.insert(line, cells.join("  "));
            cells.fill(String::new());
        }
        table.add_row(cells);
    }
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let lines = table.lines().enumerate();
    lines
        .map(|(line, text)| overlong.remove(&line).unwrap_or(text).trim_end().to_owned() + "\n")
        .collect()
}

fn format_optional_value<T>(value: Option<T>, format_value: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "?".into(), format_value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlong_cell_is_not_truncated_and_does_not_widen_columns() {
        let long = "x".repeat(32_000);
        let rows = ["a", &long, "b"].map(|name| vec![name.into(), "1".into()]);
        assert_eq!(
            render_table(&["NAME", ">LAG"], rows),
            format!("NAME  LAG\na       1\n{long}  1\nb       1\n")
        );
    }

    #[test]
    fn cell_length_is_measured_in_characters() {
        let bar = "█".repeat(36);
        let rows = [vec!["1".into(), bar.clone()]];
        assert_eq!(
            render_table(&[">PARTITION", ""], rows),
            format!("PARTITION\n        1  {bar}\n")
        );
    }

    #[test]
    fn newline_in_cell_is_escaped() {
        let rows = [vec!["a\nb".into(), "1".into()]];
        assert_eq!(
            render_table(&["NAME", ">LAG"], rows),
            "NAME  LAG\na\\nb    1\n"
        );
    }
}
