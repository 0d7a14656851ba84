//! Which of a corpus's recordings and steps to use.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Rate,
    corpus::{Entry, flag},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// With none, all games; and likewise all testers.
    pub games: Vec<String>,
    pub testers: Vec<String>,
    /// Besides `excluded`, which is always skipped, and those that are known to be wrong.
    pub skip_flags: Vec<String>,
    /// Flags to disregard, of those that by default leave out a step or its motion.
    pub keep_flags: Vec<String>,
    /// Flags to skip by default too, because the reader cannot do without what such steps lack.
    pub unusable_flags: &'static [&'static str],
    /// With one, recordings at other rates are left out.
    pub rate: Option<Rate>,
}

impl Filter {
    /// A misspelt name would silently keep or lose play, so each must be one that is there.
    pub(crate) fn check<'a>(&self, entries: impl Iterator<Item = &'a Entry> + Clone) -> Result<()> {
        let games = entries.clone().map(|entry| &*entry.game).collect();
        let testers = entries.clone().map(|entry| &*entry.tester).collect();
        let lists: [(_, _, BTreeSet<&str>); 4] = [
            ("games", &self.games, games),
            ("testers", &self.testers, testers),
            ("skip_flags", &self.skip_flags, flag::GRAVEST_FIRST.into()),
            ("keep_flags", &self.keep_flags, flag::left_out_by_default().collect()),
        ];
        for (setting, names, known) in lists {
            for name in names {
                ensure!(
                    known.contains(&**name),
                    "data.{setting} has {name:?}; choose from: {}",
                    known.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
                );
            }
        }
        ensure!(
            entries.clone().any(|entry| self.keeps(entry)),
            "none of data.testers played any of data.games; widen one of them"
        );
        Ok(())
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
        flag::GRAVEST_FIRST.into_iter().filter(is_skipped).collect()
    }

    pub(crate) fn disregards(&self, name: &str) -> bool {
        self.keep_flags.iter().any(|kept| kept == name)
    }
}
