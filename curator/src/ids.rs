//! Makes short ids from text, and resolves the prefixes of ids that people type.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use playtrace_schemas::{checksum::sha256_of, corpus::Entry};

const MAX_LISTED: usize = 3;

/// Returns enough digits of a hash to notice any change to `text`.
pub fn short_hash(text: &str) -> String {
    sha256_of(text.as_bytes())[..32].into()
}

/// Finds the one of `ids` that is `given` or begins with it. Several matches are an error.
pub fn resolve(given: &str, ids: impl Iterator<Item = String>) -> Result<Option<String>> {
    let mut matches: BTreeSet<String> = ids.filter(|id| id.starts_with(given)).collect();
    if let Some(exact) = matches.take(given) {
        return Ok(Some(exact));
    }
    ensure!(
        matches.len() <= 1,
        "{} ids begin with {given}, such as {}, and nothing was changed; give more of the one you mean",
        matches.len(),
        matches.iter().take(MAX_LISTED).cloned().collect::<Vec<_>>().join(", ")
    );
    Ok(matches.pop_first())
}

/// Returns the recording and the whole id of the episode whose id is `given` or begins with it.
pub fn find_episode<'a>(entries: &'a [Entry], given: &str) -> Result<Option<(&'a Entry, String)>> {
    let episode_ids =
        |entry: &'a Entry| (0..entry.stats.episodes).map(|number| entry.episode_id(number));
    let Some(id) = resolve(given, entries.iter().flat_map(episode_ids))? else {
        return Ok(None);
    };
    let entry = entries.iter().find(|entry| episode_ids(entry).any(|own| own == id));
    Ok(entry.map(|entry| (entry, id)))
}
