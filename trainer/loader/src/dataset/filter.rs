//! Which of a corpus's recordings and steps to use.

use std::collections::BTreeSet;

use playtrace_schemas::{
    Rate,
    corpus::{Entry, flag},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// The games to use, or none for all games. `testers` works in the same way.
    pub games: Vec<String>,
    pub testers: Vec<String>,
    /// Flags to skip, besides `excluded`, which is always skipped, and those that are known to be
    /// wrong.
    pub skip_flags: Vec<String>,
    /// Flags to disregard, among those that by default leave out a step or its motion.
    pub keep_flags: Vec<String>,
    /// Flags to skip by default too, because the reader cannot do without what such steps lack.
    pub unusable_flags: &'static [&'static str],
    /// If set, recordings at other rates are left out.
    pub rate: Option<Rate>,
}

impl Filter {
    /// A misspelt name would silently keep or lose play, so each must be one that is there.
    pub(crate) fn check<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry> + Clone,
    ) -> Result<(), FilterError> {
        let games = entries.clone().map(|entry| &*entry.game).collect();
        let testers = entries.clone().map(|entry| &*entry.tester).collect();
        let lists: [(_, _, BTreeSet<&str>); 4] = [
            ("games", &self.games, games),
            ("testers", &self.testers, testers),
            ("skip_flags", &self.skip_flags, flag::BY_SEVERITY.into()),
            ("keep_flags", &self.keep_flags, flag::left_out_by_default().collect()),
        ];
        for (setting, names, known) in lists {
            if let Some(name) = names.iter().find(|name| !known.contains(name.as_str())) {
                let known = known.iter().map(|name| format!("{name:?}")).collect();
                return Err(FilterError::UnknownName { setting, name: name.clone(), known });
            }
        }
        entries.clone().find(|entry| self.keeps(entry)).map(drop).ok_or(FilterError::NothingLeft)
    }

    pub(crate) fn keeps(&self, entry: &Entry) -> bool {
        let allows = |names: &[String], name| names.is_empty() || names.contains(name);
        allows(&self.games, &entry.game)
            && allows(&self.testers, &entry.tester)
            && self.rate.is_none_or(|rate| rate == entry.rate)
    }

    /// The flags for which a step is left out, the gravest first.
    pub(crate) fn skipped_flags(&self) -> Vec<&'static str> {
        let is_skipped = |name: &&str| {
            let by_default = flag::KNOWN_WRONG.contains(name) || self.unusable_flags.contains(name);
            *name == flag::EXCLUDED
                || self.skip_flags.iter().any(|skipped| skipped == name)
                || by_default && !self.disregards(name)
        };
        flag::BY_SEVERITY.into_iter().filter(is_skipped).collect()
    }

    pub(crate) fn disregards(&self, name: &str) -> bool {
        self.keep_flags.iter().any(|kept| kept == name)
    }
}

/// The message names the settings as a run's configuration does.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.describe("data."))]
pub enum FilterError {
    UnknownName { setting: &'static str, name: String, known: Vec<String> },
    NothingLeft,
}

impl FilterError {
    /// The message, with `prefix` before the name of each setting.
    pub fn describe(&self, prefix: &str) -> String {
        match self {
            Self::UnknownName { setting, name, known } => {
                format!("{prefix}{setting} has {name:?}; choose from: {}", known.join(", "))
            }
            Self::NothingLeft => {
                format!("none of {prefix}testers played any of {prefix}games; widen one of them")
            }
        }
    }
}
