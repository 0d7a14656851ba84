//! Reading the TOML files that people write, with errors that suggest what was meant.

use std::{io, path::Path};

use serde::de::DeserializeOwned;

use crate::{limits::SETTINGS_BYTES, text::read_up_to};

/// Reads the text of a settings file whose path a person typed.
pub fn read_named(path: &Path) -> anyhow::Result<String> {
    read_up_to(path, SETTINGS_BYTES).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow::anyhow!("{} does not exist; check the path", path.display())
        }
        _ => error.into(),
    })
}

/// Reads and parses a settings file.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let text = read_named(path)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = text.lines().nth(before.matches('\n').count()).unwrap_or_default();
        let hint = if line.contains(['“', '”', '‘', '’']) {
            "\nUse straight quotes (\"), not curly ones."
        } else if line.contains('\\') {
            "\nPut a path with backslashes in single quotes, as in 'C:\\Games'."
        } else {
            ""
        };
        // The parser's message quotes the line, and people paste errors into chats.
        let cause = match line.to_lowercase().contains("secret") {
            true => format!(
                "line {}, which has a secret, has a mistake",
                before.matches('\n').count() + 1
            ),
            false => error.to_string(),
        };
        let meant = suggestion_for(error.message()).replacen(' ', "\n", 1);
        anyhow::anyhow!("{} cannot be used: {}{meant}{hint}", path.display(), cause.trim_end())
    })
}

/// Returns " Did you mean `x`?" for the name in `known` that is nearest to `typed`, or nothing if
/// none is near. In a dotted name the last part counts most, so a setting in the wrong table is
/// found too.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let typed_last = last(typed);
    let distances = |name: &'a str| {
        let distance = strsim::damerau_levenshtein(&typed_last, &last(name));
        (distance, strsim::damerau_levenshtein(typed, name), name)
    };
    let max_typos = typed_last.chars().count().div_ceil(3);
    let nearest = known.into_iter().map(distances).filter(|(distance, ..)| *distance <= max_typos);
    let nearest = nearest.min_by_key(|(last, whole, _)| last + whole);
    nearest.map(|(.., name)| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

/// Returns a [`suggestion`] for serde's "unknown field `a`, expected one of `b`, `c`", or for its
/// message about an unknown variant. serde gives the expected names in no other form.
pub(crate) fn suggestion_for(complaint: &str) -> String {
    let mut names = complaint.split('`').skip(1).step_by(2);
    match names.next() {
        Some(typed) if complaint.starts_with("unknown ") => suggestion(typed, names),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;

    fn refusal<T: DeserializeOwned>(text: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        let error = read_toml::<T>(file.path()).err().unwrap().to_string();
        assert!(error.starts_with(file.path().to_str().unwrap()), "{error}");
        error
    }

    #[test]
    fn a_misspelt_setting_gets_a_suggestion() {
        assert!(refusal::<Profile>("nmae = 'doom'").ends_with("\nDid you mean `name`?"));
    }

    #[test]
    fn settings_that_are_too_long_or_too_deep_are_refused() {
        assert!(refusal::<toml::Table>(&"#".repeat(2 << 20)).contains("is over 1 MiB"));
        for (open, close) in [("[", "]"), ("{a=", "}")] {
            let nested = |depth| format!("a = {}1{}", open.repeat(depth), close.repeat(depth));
            assert!(nested(64).parse::<toml::Table>().is_ok());
            assert!(refusal::<toml::Table>(&nested(20_000)).contains("recurs"));
        }
    }

    #[test]
    fn the_nearest_name_is_proposed_and_a_far_one_is_not() {
        let known = ["training.batch", "tokenizer.training.batch", "model.width", "frame_rate"];
        for (typed, meant) in [
            ("training.bach", "training.batch"),
            ("tokenizer.training.btach", "tokenizer.training.batch"),
            ("training.width", "model.width"),
            ("Frame-Rate", "frame_rate"),
        ] {
            assert_eq!(suggestion(typed, known), format!(" Did you mean `{meant}`?"));
        }
        assert_eq!(suggestion("colour", known), "");
    }

    #[test]
    fn only_a_complaint_about_a_name_gets_a_suggestion() {
        let unknown = "unknown field `tsak`, expected one of `mode`, `task`";
        assert_eq!(suggestion_for(unknown), " Did you mean `task`?");
        assert_eq!(suggestion_for("invalid type: integer `1`, expected `2`"), "");
    }
}
