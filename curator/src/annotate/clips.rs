//! The index of clips: the recordings' events, within a budget that their types share fairly.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use playtrace_schemas::corpus::{Clip, Clips, Manifest, read_table, sha256_of};

use crate::{
    features::statistics::scrambled,
    store::{CLIPS, Draft, Staging},
};

/// The event of a span that a correction gave a task. Such a clip is never crowded out.
pub const TASK: &str = "task";
/// GameWAM's spacing, in steps: of any two starts, and of two anchors of one type.
const STARTS_APART: u32 = 64;
const ANCHORS_APART: u32 = 97;

#[derive(Clone, Copy)]
struct Candidate {
    /// A hash that orders it among its type, whatever else the corpus holds.
    lot: u32,
    /// Its place among all events.
    index: u32,
    episode: u32,
    start: u32,
    anchor: u32,
}

pub fn update(manifest: &mut Manifest, staging: &Staging) -> Result<()> {
    let (tables, budget) = (
        || manifest.recordings.iter().flat_map(|entry| &entry.events),
        manifest.settings.clip_budget,
    );
    let digest =
        sha256_of(tables().fold(budget.to_string(), |all, file| all + &file.sha256).as_bytes());
    if manifest
        .clips
        .as_ref()
        .is_some_and(|clips| clips.digest == digest && staging.has(&clips.file))
    {
        return Ok(());
    }
    let each_event = |visit: &mut dyn FnMut(u32, Clip) -> Result<()>| {
        let mut indices = 0..;
        tables().try_for_each(|file| {
            read_table(&staging.find(file)?, |clip| visit(indices.next().unwrap_or_default(), clip))
        })
    };
    let (mut types, mut episodes) = (BTreeMap::<String, Vec<Candidate>>::new(), HashMap::new());
    each_event(&mut |index, Clip { episode_id, start, anchor, event, .. }| {
        let lot =
            episode_id.bytes().fold(anchor.into(), |hash, byte| scrambled(hash ^ u64::from(byte)))
                as u32;
        let next = episodes.len() as u32;
        let episode = *episodes.entry(episode_id).or_insert(next);
        types.entry(event).or_default().push(Candidate { lot, index, episode, start, anchor });
        Ok(())
    })?;
    let mut chosen: BTreeSet<u32> =
        types.remove(TASK).iter().flatten().map(|candidate| candidate.index).collect();
    chosen.extend(choose(types.into_values().collect(), budget as usize));

    let mut table = Draft::create(staging)?;
    each_event(&mut |index, clip| if chosen.contains(&index) { table.push(clip) } else { Ok(()) })?;
    manifest.clips = Some(Clips {
        file: table.seal(staging, CLIPS, "clips")?,
        count: chosen.len() as u64,
        digest,
    });
    Ok(())
}

/// Max-min fair: the rarest type goes first, and what it leaves of its share passes to the rest.
fn choose(mut types: Vec<Vec<Candidate>>, budget: usize) -> Vec<u32> {
    let is_crowded = |taken: &BTreeSet<(u32, u32)>, episode: u32, at: u32, apart: u32| {
        taken
            .range((episode, at.saturating_sub(apart - 1))..(episode, at.saturating_add(apart)))
            .next()
            .is_some()
    };
    types.sort_by_key(Vec::len);
    let (mut chosen, mut starts) = (Vec::new(), BTreeSet::new());
    for (types_left, mut candidates) in (1..=types.len()).rev().zip(types) {
        let (mut anchors, share) = (BTreeSet::new(), (budget - chosen.len()).div_ceil(types_left));
        candidates.sort_by_key(|candidate| candidate.lot);
        for Candidate { index, episode, start, anchor, .. } in candidates {
            if anchors.len() < share
                && !is_crowded(&starts, episode, start, STARTS_APART)
                && !is_crowded(&anchors, episode, anchor, ANCHORS_APART)
            {
                starts.insert((episode, start));
                anchors.insert((episode, anchor));
                chosen.push(index);
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each candidate's index is its anchor.
    fn of_type(anchors: impl IntoIterator<Item = u32>) -> Vec<Candidate> {
        anchors
            .into_iter()
            .map(|anchor| Candidate {
                lot: anchor,
                index: anchor,
                episode: 0,
                start: anchor - 87,
                anchor,
            })
            .collect()
    }

    #[test]
    fn what_a_rare_type_cannot_use_is_shared_by_the_rest() {
        let spread =
            |kind: u32, count: u32| of_type((1..=count).map(|nth| kind * 100_000 + nth * 100));
        let chosen = choose(vec![spread(0, 50), spread(1, 2), spread(2, 30)], 20);
        let count = |kind| chosen.iter().filter(|&&index| index / 100_000 == kind).count();
        assert_eq!([0, 1, 2].map(count), [9, 2, 9]);
    }

    #[test]
    fn the_rarer_of_two_near_events_wins_and_one_type_keeps_its_distance() {
        assert_eq!(
            choose(vec![of_type([163, 164, 260, 261]), of_type([100])], 10),
            [100, 164, 261]
        );
    }
}
