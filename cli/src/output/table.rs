//! Columns without borders, which `awk` reads as well as a person does.

use console::{Alignment, measure_text_width, pad_str, style};

/// One long id should not push every other row's cells off the screen.
const MAX_WIDTH: usize = 56;

/// Rows that are printed together. Later rows keep to the columns of earlier ones.
pub struct Table<const N: usize> {
    header: Option<[String; N]>,
    rows: Vec<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub fn new(header: [&str; N]) -> Self {
        let header = Some(header.map(|title| style(title).dim().to_string()));
        Self { header, ..Self::untitled() }
    }

    pub fn untitled() -> Self {
        Self { header: None, rows: Vec::new(), widths: [0; N] }
    }

    /// Adds a row. The caller must already have escaped any untrusted text.
    pub fn row(&mut self, cells: [String; N]) {
        self.rows.push(cells);
    }

    /// Prints the rows that have been added, if any.
    pub fn print(&mut self) {
        if self.rows.is_empty() {
            return;
        }
        let rows: Vec<_> = self.header.take().into_iter().chain(self.rows.drain(..)).collect();
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(measure_text_width(cell).min(MAX_WIDTH));
        }
        let mut text = String::new();
        for row in &rows {
            let cells = row.iter().zip(self.widths);
            let cells = cells.map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            text += cells.collect::<Vec<_>>().join("  ").trim_end();
            text.push('\n');
        }
        super::write(text.as_bytes());
    }
}
