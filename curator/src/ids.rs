//! Ids as people type them: any unique prefix names one.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

const LISTED: usize = 3;

/// The one of `ids` that is `given` or begins with it, if any. Several are an error.
pub fn resolve(given: &str, ids: impl Iterator<Item = String>) -> Result<Option<String>> {
    let mut matches: BTreeSet<String> = ids.filter(|id| id.starts_with(given)).collect();
    if let Some(exact) = matches.take(given) {
        return Ok(Some(exact));
    }
    ensure!(
        matches.len() <= 1,
        "{} ids begin with {given}, such as {}, and nothing was changed; give more of the one you mean",
        matches.len(),
        matches.iter().take(LISTED).cloned().collect::<Vec<_>>().join(", ")
    );
    Ok(matches.pop_first())
}
