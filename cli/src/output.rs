//! Results go to stdout, as text or JSON; errors go to stderr and set the exit status.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use clap::Args;
use playtrace_schemas::run::Metrics;
use playtrace_util::progress::Failure;
use serde::Serialize;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Format {
    pub fn print<T: Serialize>(self, result: &T, as_text: impl Fn(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(result)? } else { as_text(result) };
        match writeln!(io::stdout(), "{}", printable(text.trim_end())) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

pub fn exit(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    say(&error_line(&format!("{error:#}")));
    ExitCode::FAILURE
}

pub fn name_failures(failures: &[Failure]) {
    for failure in failures {
        say(&error_line(&format!("{}: {}", one_line(&failure.input), failure.cause)));
    }
}

/// Prints each failure, and then fails with their count, if there are any.
pub fn fail_with(failures: &[Failure], what_they_are: &str) -> Result<()> {
    name_failures(failures);
    ensure!(failures.is_empty(), "{what_they_are}: {}", failures.len());
    Ok(())
}

/// Formats an error, and adds the remedy for a full disk, which any write can meet. The cause is
/// text here because FFmpeg and the stored failures of a shard give no error code.
pub fn error_line(cause: &str) -> String {
    let is_full = ["No space left on device", "not enough space on the disk", "quota exceeded"]
        .iter()
        .any(|words| cause.contains(words));
    let lacks_remedy = is_full && !cause.contains("make room");
    format!("error: {cause}{}", if lacks_remedy { "; make room, and run it again" } else { "" })
}

/// Writes a line to stderr. Losing the terminal must not end a recording, so this cannot fail.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Spells out every character that a terminal would obey, apart from line breaks and tabs. The
/// spelling is JSON's, so JSON stays valid.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if (c.is_control() && !matches!(c, '\n' | '\t')) || reorders(c) {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Escapes the line breaks in a name, so that the name cannot pass for another line of a report.
pub fn one_line(name: impl Display) -> String {
    name.to_string().replace('\n', "\\n")
}

/// Formats a duration in seconds, minutes or hours, whichever reads best.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..180.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Lines of a label and a value, aligned.
#[derive(Default)]
pub struct Facts(String);

impl Facts {
    pub fn add(&mut self, label: &str, value: impl Display) -> &mut Self {
        self.0 += &one_line(format_args!("{label:<13} {value}"));
        self.0.push('\n');
        self
    }

    /// Adds a line for each loss, with its value in the first and the last row of metrics.
    pub fn add_losses(&mut self, first: &Option<Metrics>, last: &Option<Metrics>) -> &mut Self {
        let (Some(first), Some(last)) = (first, last) else { return self };
        let is_shown = |name: &str| name.starts_with("loss") || name == "validation_loss";
        for (name, end) in last.values.iter().filter(|(name, _)| is_shown(name)) {
            if let Some(start) = first.values.get(name) {
                self.add(name, format_args!("{start:.4} → {end:.4}"));
            }
        }
        self
    }

    pub fn text(&self) -> String {
        self.0.clone()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_cannot_command_a_terminal_or_fake_a_line() {
        let text = super::Facts::default().add("tester", "Zoé\x1b[2J\u{9b}\r\nverdict").text();
        assert_eq!(
            super::printable(&text),
            "tester        Zoé\\u001b[2J\\u009b\\u000d\\nverdict\n"
        );
    }

    #[test]
    fn a_full_disk_gets_its_remedy_once() {
        let cause = "cannot write a: No space left on device";
        let line = super::error_line(cause);
        assert_eq!(line, format!("error: {cause}; make room, and run it again"));
        assert_eq!(super::error_line(&line), format!("error: {line}"));
        assert_eq!(super::error_line("a is damaged"), "error: a is damaged");
    }
}
