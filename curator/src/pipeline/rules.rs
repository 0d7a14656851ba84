//! Chooses the privacy rules that apply to a recording.

use playtrace_schemas::{
    corpus::{Entry, Player, Redaction},
    profile::GameIdentity,
};

use super::{context::Config, input::ScannedInput, transaction::Transaction};
use crate::{privacy, profiles::Profiles};

/// Returns the rules that the corpus's profiles give an input which replaces the `old` entry.
pub fn from_profiles(
    input: &ScannedInput,
    old: Option<&Entry>,
    config: &Config,
    profiles: &Profiles,
) -> Redaction {
    let names = [config.game_for(&input.origin, old), &input.origin.game];
    privacy::rules(input.origin.player.unwrap_or(Player::Other), &names, profiles)
}

/// Returns every rule for an input that is being encoded, given what its `recorder` kept out. A
/// chat, mask or erasure that it once had holds for good; only the search for typing can be undone.
pub fn for_input(
    recorder: &Redaction,
    old: Option<&Entry>,
    current: &Redaction,
    erasures: &Redaction,
) -> Redaction {
    let mut rules = recorder.clone();
    let earlier = old.map(|old| &old.redaction);
    earlier.into_iter().chain([current, erasures]).for_each(|more| rules.add(more));
    Redaction { typing: current.typing, ..rules }
}

/// Returns the rules that a stored entry does not follow yet. The corpus may be the only copy of
/// the play, so a command removes only what it was asked to: its inputs get all the rules, and other
/// entries get only those of the profile that the command was given.
pub fn for_entry(entry: &Entry, txn: &Transaction, profiles: &Profiles) -> Redaction {
    let names = [&*entry.game, &entry.origin.game];
    let given = txn.given_profile.as_slice();
    let mut rules = match entry.origin.player.filter(|_| txn.input_ids.contains(&entry.id)) {
        Some(player) => privacy::rules(player, &names, profiles),
        None => privacy::rules_written_for_game(&names, given),
    };
    let matching = GameIdentity::named(&names).matches(given);
    rules.typing |=
        entry.may_be_by_tester() && matching.iter().any(|own| own.asks_to_detect_typing());
    rules.add(&privacy::erasures(txn.corrections.for_recording(&entry.id)));
    rules.without(&entry.redaction)
}
