//! Chooses the few pictures of each game that the image-text model sees.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use playtrace_schemas::corpus::Entry;
use rayon::prelude::*;

use super::cache::EmbeddingCache;
use crate::{
    features::statistics::{hash_text, mix_bits},
    search::{descriptor::Template, index, key_frames::KeyFrame, scope::Scope},
};

/// The representatives are chosen from a sample, which has this many key frames for each.
const SAMPLED_PER_PICTURE: usize = 8;
const MIN_SAMPLE: usize = 1024;
/// Choosing compares every pair of a sample, so more pictures than this are simply the sample.
const MAX_SAMPLE: usize = 4096;
/// A picture that has been embedded is preferred, so a corpus that grows needs few new ones.
const CACHED_ADVANTAGE: f32 = 3.0;

#[derive(Clone, Copy)]
pub struct Representative<'a> {
    pub entry: &'a Entry,
    pub frame: KeyFrame,
}

struct Sampled<'a> {
    picture: Representative<'a>,
    is_cached: bool,
    hash: u64,
}

/// Shares `count` pictures equally among the games, each of which gets at least one.
pub fn choose<'a>(
    scope: &'a Scope,
    count: usize,
    cache: &EmbeddingCache,
) -> Result<Vec<Representative<'a>>> {
    let entries = &scope.manifest.recordings;
    let mut game_steps = HashMap::<String, u64>::new();
    for entry in entries.iter().filter(|entry| entry.video.is_some()) {
        *game_steps.entry(entry.game.to_lowercase()).or_default() += entry.selected_steps();
    }
    let per_game = (count / game_steps.len().max(1)).max(1);
    let sample_size = per_game.saturating_mul(SAMPLED_PER_PICTURE).clamp(MIN_SAMPLE, MAX_SAMPLE);
    let sample_size = sample_size.max(per_game);
    let allowed = scope.without_excluded(entries.clone())?;
    let allowed: HashMap<&str, &Entry> = allowed.iter().map(|own| (&*own.id, own)).collect();

    let sample = |entry: &Entry, mut frames: Vec<KeyFrame>| {
        frames
            .retain(|own| allowed.get(&*entry.id).is_some_and(|entry| entry.is_selected(own.row)));
        let cached = cache.rows(entry);
        let seed = hash_text(0, &entry.id);
        let hashed =
            |own: KeyFrame| (!cached.contains(&own.row), mix_bits(seed ^ u64::from(own.row)), own);
        let mut frames: Vec<_> = frames.into_iter().map(hashed).collect();
        frames.sort_by_key(|&(is_new, hash, _)| (is_new, hash));
        let share = entry.selected_steps() as f64 / game_steps[&entry.game.to_lowercase()] as f64;
        frames.truncate(((share * sample_size as f64).ceil() as usize).max(cached.len()));
        frames.shrink_to_fit();
        frames
    };
    let mut games = BTreeMap::<String, Vec<Sampled>>::new();
    for (entry, frames) in index::map(scope, entries, sample)? {
        let sampled = |(is_new, hash, frame): (bool, _, _)| Sampled {
            picture: Representative { entry, frame },
            is_cached: !is_new,
            hash,
        };
        games.entry(entry.game.to_lowercase()).or_default().extend(frames.into_iter().map(sampled));
    }
    let mut chosen = Vec::new();
    for mut sample in games.into_values() {
        sample.sort_by_key(|own| (!own.is_cached, own.hash));
        sample.truncate(sample_size);
        sample.sort_by_key(|own| own.hash);
        chosen.extend(cover(&sample, per_game).into_iter().map(|at| sample[at].picture));
    }
    Ok(chosen)
}

/// Greedily picks up to `count` pictures, so that each of the others is as like one of them as it
/// can be. A screen that recurs gets a picture early, and then needs no second one.
fn cover(sample: &[Sampled], count: usize) -> Vec<usize> {
    if sample.len() > MAX_SAMPLE {
        return (0..sample.len()).collect();
    }
    let likeness_to = |own: &Sampled| -> Vec<u8> {
        let template = Template::new(own.picture.frame.descriptor);
        let similarity = |other: &Sampled| template.similarity(&other.picture.frame.descriptor);
        sample.iter().map(|other| (255.0 * similarity(other)) as u8).collect()
    };
    let likeness: Vec<Vec<u8>> = sample.par_iter().map(likeness_to).collect();
    let mut covered = vec![0_u8; sample.len()];
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let gain = |at: usize| {
            let gains =
                likeness[at].iter().zip(&covered).map(|(new, old)| new.saturating_sub(*old));
            let advantage = if sample[at].is_cached { CACHED_ADVANTAGE } else { 1.0 };
            (at, advantage * gains.map(u32::from).sum::<u32>() as f32)
        };
        let best = (0..sample.len()).map(gain).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((best, _)) = best.filter(|&(_, gain)| gain > 0.0) else { break };
        covered.iter_mut().zip(&likeness[best]).for_each(|(old, &new)| *old = new.max(*old));
        chosen.push(best);
    }
    chosen
}
