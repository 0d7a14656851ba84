//! Which of a corpus's recordings and steps to use.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use playtrace_schemas::corpus::{Entry, flag};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// With none, all games; and likewise all testers.
    pub games: Vec<String>,
    pub testers: Vec<String>,
    /// Besides `excluded`, which is always skipped.
    pub skip_flags: Vec<String>,
}

impl Filter {
    /// A misspelt name would silently keep or lose play, so each must be one that is there.
    pub(crate) fn check<'a>(&self, entries: impl Iterator<Item = &'a Entry> + Clone) -> Result<()> {
        let games = entries.clone().map(|entry| &*entry.game).collect();
        let testers = entries.clone().map(|entry| &*entry.tester).collect();
        let lists: [(_, _, BTreeSet<&str>); 3] = [
            ("games", &self.games, games),
            ("testers", &self.testers, testers),
            ("skip_flags", &self.skip_flags, flag::GRAVEST_FIRST.into()),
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
        allows(&self.games, &entry.game) && allows(&self.testers, &entry.tester)
    }

    /// Whether a step that has this flag is left out.
    pub(crate) fn skips(&self, name: &str) -> bool {
        name == flag::EXCLUDED || self.skip_flags.iter().any(|skipped| skipped == name)
    }
}
