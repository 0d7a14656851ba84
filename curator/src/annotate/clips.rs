//! Builds the index of clips from the recordings' events, within a budget that their types share.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Clip, Clips, LiveFile, Manifest, read_table},
};

use crate::{
    features::statistics::hash_text,
    store::{CLIPS, StagedTable, Staging},
};

/// This is the event of a span that a correction gave a task. Such a clip is always indexed.
pub const TASK: &str = "task";
/// As in GameWAM, any two starts are so many steps apart, and so are two anchors of one type.
const STARTS_APART: u32 = 64;
const ANCHORS_APART: u32 = 97;

#[derive(Clone, Copy)]
struct Candidate {
    /// This hash orders the candidate among its type, whatever else the corpus holds.
    rank: u32,
    /// This is the candidate's place among all events.
    index: u32,
    episode: u32,
    start: u32,
    anchor: u32,
}

pub fn update(manifest: &mut Manifest, staging: &Staging) -> Result<()> {
    let budget = manifest.settings.clip_budget;
    let own_tables = manifest.recordings.iter().flat_map(|entry| &entry.events);
    let inputs = own_tables.fold(budget.to_string(), |all, file| all + &file.sha256);
    let digest = sha256_of(inputs.as_bytes());
    if manifest.clips.as_ref().is_some_and(|old| old.digest == digest && staging.has(&old.file)) {
        return Ok(());
    }
    let unpacked = manifest.recordings.iter().filter(|entry| !entry.is_packed());
    let packed = manifest.packs.iter().map(|pack| &pack.events);
    let tables: Vec<&LiveFile> = unpacked.flat_map(|entry| &entry.events).chain(packed).collect();
    let clips = choose_from(&tables, budget as usize, staging)?;
    let count = clips.len() as u64;
    let mut table = StagedTable::create(staging)?;
    clips.into_iter().try_for_each(|clip| table.push(clip))?;
    manifest.clips = Some(Clips { file: table.seal(staging, CLIPS, "clips")?, count, digest });
    Ok(())
}

/// Chooses among the candidates in tables of events, and returns the clips in order of episode.
pub fn choose_from(tables: &[&LiveFile], budget: usize, staging: &Staging) -> Result<Vec<Clip>> {
    let each_event = |visit: &mut dyn FnMut(u32, Clip) -> Result<()>| {
        let mut indices = 0..;
        tables.iter().try_for_each(|file| {
            read_table(&staging.find(file)?, |clip| visit(indices.next().unwrap_or_default(), clip))
        })
    };
    let mut types = BTreeMap::<String, Vec<Candidate>>::new();
    let mut episodes = HashMap::new();
    each_event(&mut |index, Clip { episode_id, start, anchor, event, .. }| {
        let rank = hash_text(anchor.into(), &episode_id) as u32;
        let next = episodes.len() as u32;
        let episode = *episodes.entry(episode_id).or_insert(next);
        types.entry(event).or_default().push(Candidate { rank, index, episode, start, anchor });
        Ok(())
    })?;
    let mut chosen: BTreeSet<u32> =
        types.remove(TASK).iter().flatten().map(|candidate| candidate.index).collect();
    chosen.extend(choose(types.into_values().collect(), budget));

    let mut clips = Vec::new();
    each_event(&mut |index, clip| {
        clips.extend(chosen.contains(&index).then_some(clip));
        Ok(())
    })?;
    clips.sort_by(|a, b| a.episode_id.cmp(&b.episode_id));
    Ok(clips)
}

/// Shares the budget max-min fairly: the rarest type goes first, and passes on what it leaves.
fn choose(mut types: Vec<Vec<Candidate>>, budget: usize) -> Vec<u32> {
    let is_crowded = |taken: &BTreeSet<(u32, u32)>, episode: u32, at: u32, apart: u32| {
        let near = (episode, at.saturating_sub(apart - 1))..(episode, at.saturating_add(apart));
        taken.range(near).next().is_some()
    };
    types.sort_by_key(Vec::len);
    let mut chosen = Vec::new();
    let mut starts = BTreeSet::new();
    for (types_left, mut candidates) in (1..=types.len()).rev().zip(types) {
        let share = (budget - chosen.len()).div_ceil(types_left);
        let mut anchors = BTreeSet::new();
        candidates.sort_by_key(|candidate| candidate.rank);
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

    /// Returns the candidates of one type. Each one's index is its anchor.
    fn candidates(anchors: impl IntoIterator<Item = u32>) -> Vec<Candidate> {
        let new = |at| Candidate { rank: at, index: at, episode: 0, start: at - 87, anchor: at };
        anchors.into_iter().map(new).collect()
    }

    #[test]
    fn what_a_rare_type_cannot_use_is_shared_by_the_rest() {
        let spread =
            |kind: u32, count: u32| candidates((1..=count).map(|nth| kind * 100_000 + nth * 100));
        let chosen = choose(vec![spread(0, 50), spread(1, 2), spread(2, 30)], 20);
        let count = |kind| chosen.iter().filter(|&&index| index / 100_000 == kind).count();
        assert_eq!([0, 1, 2].map(count), [9, 2, 9]);
    }

    #[test]
    fn the_rarer_of_two_near_events_wins_and_one_type_keeps_its_distance() {
        let types = vec![candidates([163, 164, 260, 261]), candidates([100])];
        assert_eq!(choose(types, 10), [100, 164, 261]);
    }
}
