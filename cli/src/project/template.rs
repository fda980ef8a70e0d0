//! The SAM template, of which a project has its own copy.

use anyhow::{Result, bail};

use super::VERSION;
use crate::{error::problem, input};

pub const FILE: &str = "template.yaml";

/// A link to the repository's template, which `cargo package` replaces with the file.
pub const TEXT: &str = include_str!("../../template.yaml");

const _: () = assert!(TEXT.len() > 100, "check Pokea out with git's core.symlinks turned on");

/// The project's template, which must be of this version. The user may have added to it.
pub fn read() -> Result<String> {
    let help = format!("go to your project's folder, or run `pokea template > {FILE}`");
    let text = input::text_file(FILE, &help)?;
    match version_of(&text) {
        Some(VERSION) => Ok(text),
        Some(other) => bail!(problem(
            format!("{FILE} is for Pokea {other}, and this is {VERSION}"),
            format!(
                "run `pokea template > {FILE}`, then redo any changes of your own; \
                 or use Pokea {other}"
            ),
        )),
        None => bail!(problem(
            format!("{FILE} is not Pokea's, since it has no output `Version`"),
            "go to your project's folder; `pokea template` prints Pokea's template",
        )),
    }
}

/// The value of the output `Version`.
pub fn version_of(template: &str) -> Option<&str> {
    let lines = template.split(['\r', '\n']).filter_map(|line| line.split('#').next());
    let outputs = lines.map(str::trim_end).skip_while(|line| *line != "Outputs:");
    let mut output = outputs.skip_while(|line| line.trim_start() != "Version:");
    let value = output.find_map(|line| line.trim_start().strip_prefix("Value:"))?;
    Some(value.trim().trim_matches(['"', '\'']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_has_the_version_of_the_command() {
        assert_eq!(version_of(TEXT), Some(VERSION));
    }

    #[test]
    fn comments_and_line_ends_do_not_hide_the_version() {
        let text = "Outputs: # ours too\n  Version: # Pokea's\n    Value: '1.2.3' # keep\n";
        for end in ["\n", "\r\n", "\r"] {
            assert_eq!(version_of(&text.replace('\n', end)), Some("1.2.3"));
        }
    }
}
