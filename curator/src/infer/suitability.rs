//! Says why a model does not suit a recording, and what the user can do about it.

use std::path::Path;

use playtrace_schemas::{corpus::Entry, folder::is_remote};

use super::job::Job;
use crate::{diagnostics::shell_word, sources::known_folders, timeline::UNKNOWN_GAME};

pub fn has_game_name(entry: &Entry) -> bool {
    !["", UNKNOWN_GAME].contains(&entry.game.as_str())
}

pub fn other_game(entry: &Entry, Job { games, .. }: &Job) -> Option<String> {
    let is_other =
        has_game_name(entry) && !games.is_empty() && !games.contains(&entry.game.to_lowercase());
    is_other.then(|| {
        format!(
            "its game is {}, and the model learned {}; if they are the same game, curate the \
             recording again with --game {}",
            entry.game,
            games.join(", "),
            shell_word(games[0].as_ref())
        )
    })
}

pub fn other_rate(entry: &Entry, job: &Job, corpus: &Path) -> Option<String> {
    (entry.rate != job.rate).then(|| {
        let rate = job.rate.per_second();
        let name = Path::new(&entry.source);
        let folders = known_folders::read().into_iter().filter(|_| !is_remote(name));
        let found: Vec<_> = folders.map(|own| own.join(name)).filter(|own| own.exists()).collect();
        // Several folders may have a source of this name, and any of them may be another's.
        let source = if let [only] = &found[..] { only } else { name };
        format!(
            "it has {} steps a second, and the model learned {rate}; run `playtrace curate {} \
             --out {} --rate {rate}`, and then label again",
            entry.rate.per_second(),
            shell_word(source),
            shell_word(corpus)
        )
    })
}
