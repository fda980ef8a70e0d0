//! Cuts bodies and diffs down to what a browser lays out without stalling.

use pokea_operator::{Change, DiffLine};

/// The most bytes of text, and the most lines of a diff.
pub const MAX_SHOWN: usize = 100_000;
const MAX_DIFF_LINES: usize = 2_000;
/// The most bytes of one line of a diff, and how many of them come before its first change.
const MAX_LINE: usize = 2_000;
const LEAD_IN: usize = 200;
/// A body with more control characters is shown as bytes, because the page draws each control
/// character as a separate element.
const MAX_CONTROLS: usize = 500;
const DUMPED_BYTES: usize = 1_024;

/// Truncates the text to `max` bytes, and says whether it was longer.
pub fn cut(text: &mut String, max: usize) -> bool {
    let too_long = text.len() > max;
    text.truncate(text.floor_char_boundary(max));
    too_long
}

/// Whether a body is better shown as bytes than as text.
pub fn is_binary(body: &[u8]) -> bool {
    let start = &body[..body.len().min(MAX_SHOWN)];
    start.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count()
        > MAX_CONTROLS
}

/// The start of a body in hex, sixteen bytes to a line, and whether there is more.
pub fn hex_dump(body: &[u8]) -> (String, bool) {
    let line =
        |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ");
    let lines = body.chunks(16).take(DUMPED_BYTES / 16).map(line);
    (Vec::from_iter(lines).join("\n"), body.len() > DUMPED_BYTES)
}

/// Shortens each long line to the part in which it changes. Says whether lines were left out.
pub fn shorten(lines: &mut Vec<DiffLine>) -> bool {
    let total = lines.len();
    lines.truncate(MAX_DIFF_LINES);
    let is_change = |line: &DiffLine| matches!(line.change, Change::Removed | Change::Added);
    for run in lines.chunk_by_mut(|a, b| is_change(a) && is_change(b)) {
        let (removed, added) =
            run.split_at_mut(run.partition_point(|it| it.change == Change::Removed));
        for (old, new) in removed.iter_mut().zip(added).filter(|(old, _)| old.text.len() > MAX_LINE)
        {
            let same = old.text.bytes().zip(new.text.bytes()).take_while(|(a, b)| a == b).count();
            if same > LEAD_IN {
                let start = old.text.floor_char_boundary(same - LEAD_IN);
                [old, new].into_iter().for_each(|line| line.text.replace_range(..start, "…"));
            }
        }
    }
    let mut shown = 0;
    lines.retain_mut(|line| {
        let most = if is_change(line) { MAX_LINE } else { LEAD_IN };
        if cut(&mut line.text, most) {
            line.text.push('…');
        }
        shown += line.text.len();
        shown <= MAX_SHOWN
    });
    lines.len() < total
}
