//! What a recording's path says: `<version>/<alias>-<session>-<YYYYMMDD>-<HHMMSS>.jsonl`.

use std::path::Path;

pub struct Name {
    /// Only the whole name is unique: session ids recur under several aliases.
    pub whole: String,
    pub alias: String,
}

impl Name {
    pub fn of(file: &Path) -> Option<Self> {
        // File managers and browsers name a copy `NAME (1)`, `NAME - Copy` or `NAME copy`.
        let whole = file.file_stem()?.to_str()?.split([' ', '(']).next()?;
        // Aliases contain hyphens, so the name is read from the right.
        let [time, date, session, alias] = whole.rsplitn(4, '-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is = |text: &str, length, radix| {
            text.len() == length && text.chars().all(|c| c.is_digit(radix))
        };
        (is(time, 6, 10) && is(date, 8, 10) && is(session, 12, 16))
            .then(|| Self { whole: whole.into(), alias: alias.into() })
    }
}

/// Some versions of the recorder ran at another GUI scale. This turns their GUI units into ours.
pub fn gui_scale(log: &Path) -> f64 {
    match log.parent().and_then(|folder| folder.file_name()?.to_str()) {
        Some("5.7" | "5.8") => 0.5,
        Some("6.7" | "6.8" | "6.9") => 2.0,
        _ => 1.0,
    }
}
