//! Each route's verdict on an event, for `pokea events show`.

use console::style;
use pokea_operator::{RouteVerdict, Verdict};

use crate::output::{table::Table, text::Line};

/// Prints nothing if every route takes the event and has no `when` or transform, because the
/// event's deliveries already show that.
pub fn print(verdicts: &[RouteVerdict]) {
    if verdicts.iter().all(|it| it.verdict == Verdict::Taken && it.when.is_none() && !it.transforms)
    {
        return;
    }
    say!("\n{}", style("today's routes").dim());
    let mut table = Table::untitled();
    for it in verdicts {
        let when = it.when.as_deref().unwrap_or_default();
        let when = Vec::from_iter(when.split_whitespace()).join(" ");
        let verdict = match &it.verdict {
            Verdict::Taken if it.transforms => {
                style("takes it, and transforms it").green().to_string()
            }
            Verdict::Taken => style("takes it").green().to_string(),
            Verdict::OtherType => style("takes other types").dim().to_string(),
            Verdict::NotMet => format!("{}: {}", style("`when` is false").yellow(), Line(&when)),
            Verdict::Failed { error, reason } => {
                format!("{}: {}", style(error).red(), Line(reason))
            }
        };
        table.row([format!("  route {}", it.route), format!("to {}", it.to), verdict]);
    }
    table.print();
}
