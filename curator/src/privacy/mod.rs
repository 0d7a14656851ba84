//! Keeps private text and erased steps out of a corpus.
//!
//! ```text
//! profiles, corrections ──rules──▶ Redaction ──plan──▶ spans to drop, areas to black out
//! ```
//!
//! A [`RedactionPlan`] is applied to a source while it is read. If a rule comes later, [`redact_stored`]
//! applies it to the corpus's own files, and needs no source.

mod plan;
mod stored;
pub mod typing;

use playtrace_schemas::{
    corpus::{Correction, Player, Redaction},
    profile::{GameIdentity, Profile},
};

use crate::profiles::Profiles;
pub use plan::RedactionPlan;
pub use stored::redact_stored;

/// Returns the rules for a recording of a game that goes by `names`.
///
/// Only a tester's recording gets the built-in chats and the search for typing. In any other
/// source, a key such as T may mean anything. A plain video has no keys by which to find either,
/// and gets the masks and the `mute` of every profile.
pub fn rules(player: Player, names: &[&str], profiles: &Profiles) -> Redaction {
    let profile = || profiles.resolve(names, Some(player));
    match player {
        Player::Model | Player::Other => rules_written_for_game(names, &profiles.from_flags),
        Player::Unknown => Redaction { chats: Vec::new(), ..profile_rules(&profile()) },
        Player::Tester => {
            let profile = profile();
            Redaction { typing: profile.detects_typing(), ..profile_rules(&profile) }
        }
    }
}

/// Returns the chats and masks that are written in those of `profiles` which are for the game.
pub fn rules_written_for_game(names: &[&str], profiles: &[Profile]) -> Redaction {
    let mut rules = Redaction::default();
    for profile in GameIdentity::named(names).matches(profiles) {
        rules.add(&profile_rules(profile));
    }
    rules
}

/// Returns the rules that a recording's corrections add.
pub fn erasures(corrections: &[Correction]) -> Redaction {
    let erasing = corrections.iter().filter(|correction| correction.erase);
    let erased_ns = erasing.map(|correction| [correction.start_ns, correction.end_ns]).collect();
    Redaction { erased_ns, ..Redaction::default() }
}

fn profile_rules(profile: &Profile) -> Redaction {
    Redaction {
        mute: profile.mute,
        ..Redaction::from_chats_and_masks(&profile.chats, &profile.masks)
    }
}
