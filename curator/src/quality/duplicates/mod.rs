//! Finds footage that the corpus has twice, even if it was cut differently or encoded again.
//!
//! A sample of the signatures serve as landmarks. Two that recur at the same offset suggest a copy,
//! which is then followed step by step. A copy has the same input too: the same arena, seen from the
//! same spot in another game, has not. A plain video has no input, and is compared by its pictures.
//!
//! The landmarks are kept in an index, and a recording's matches are followed again only when they
//! change. Adding a recording therefore reads only the evidence of those that it resembles.

mod fingerprint;

use std::{
    cmp::Reverse,
    collections::HashMap,
    fmt::Write,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, IndexPart, Manifest};
use rayon::prelude::*;

use crate::{
    features::statistics::mix_bits,
    ids::short_hash,
    store::{Staging, index},
};
use fingerprint::Fingerprint;

/// Raise this when the same evidence would have other duplicates, to search every corpus again.
const METHOD_VERSION: &str = "2";
const INDEX_NAME: &str = "landmarks";
/// The index stores a landmark as its signature and its step.
const LANDMARK_BYTES: usize = 8 + 4;
/// One signature in so many is a landmark, or fewer if they would be too many to hold.
const MIN_ONE_IN: u64 = 4;
const MAX_LANDMARKS: u64 = 3_000_000;
/// A signature has 64 bits. Pictures of one game often agree in more than half.
const MAX_DIFFERING_BITS: u32 = 6;
/// A copy is followed past this many steps that differ.
const MAX_MISMATCHES: usize = 2;
const MIN_SECONDS: usize = 3;
/// With no input to tell two rounds in one arena apart, a copy must be longer and closer.
const MIN_VIDEO_SECONDS: usize = 6;
const MAX_MEAN_VIDEO_BITS: usize = 2;
/// Anyone can stand in the same spot or open the same menu, so a copy must change this often.
const MIN_CHANGES: usize = 20;
const MIN_CHANGED_BITS: u32 = 4;
/// Anyone can hold a key or keep turning, so a copy's input must change this often, if it has any.
const MIN_INPUT_CHANGES: usize = 12;
/// One burst of aiming can make all those changes, so they must be spread over this much time.
const MIN_ACTIVE_HALF_SECONDS: usize = 2 * MIN_SECONDS;
/// Within one recording, anything that recurs sooner is an animation.
const MIN_LOOP_SECONDS: usize = 10;

type Runs = Vec<Range<u32>>;

/// Recordings are numbered by rank, and the lower keeps its footage unflagged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Landmark {
    signature: u64,
    recording: u32,
    step: u32,
}

/// A landmark of `copy` that `original` has too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    copy: u32,
    original: u32,
    /// The step of the original less that of the copy.
    offset: i32,
    step: u32,
}

/// Lists in each entry the steps that are copies. Evidence that cannot be read has no duplicates,
/// until it is mended.
pub fn update(manifest: &mut Manifest, staging: &Staging) -> Result<()> {
    let steps: u64 = manifest.recordings.iter().map(|entry| entry.stats.steps).sum();
    let one_in = (steps / MAX_LANDMARKS).next_power_of_two().max(MIN_ONE_IN);
    let method = format!("{METHOD_VERSION}, one in {one_in}");
    index::update(manifest, staging, INDEX_NAME, &method, &|entry| {
        let landmarks = landmarks(0, &fingerprint::read(entry, staging)?, one_in).into_iter();
        Ok(landmarks.flat_map(Landmark::to_bytes).collect())
    })?;
    let parts = &manifest.indexes[INDEX_NAME].parts;
    let digest = short_hash(&parts.iter().fold(method, |all, part| all + &part.file.sha256));
    if manifest.duplicates_digest == digest {
        return Ok(());
    }

    let mut ranked: Vec<&Entry> = manifest.recordings.iter().collect();
    // A logged recording is the original of any plain video that shows the same play.
    ranked.sort_by_key(|entry| (entry.is_plain_video(), Reverse(entry.stats.steps)));
    let rates: Vec<_> = ranked.iter().map(|entry| entry.rate.per_second() as usize).collect();
    let matches = find_matches(read_landmarks(parts, &ranked, staging)?, &rates);
    let is_whole = AtomicBool::new(true);
    let examine = |(rank, entry): (usize, &&Entry)| {
        let own = matches_of(rank as u32, &matches);
        let digest = digest_of(own, &ranked);
        if entry.labelling.duplicates_digest == digest {
            return None;
        }
        let is_read = AtomicBool::new(true);
        let load = |rank: u32| {
            let steps = fingerprint::read(ranked[rank as usize], staging);
            let mut steps =
                steps.inspect_err(|_| is_read.store(false, Relaxed)).unwrap_or_default();
            if entry.is_plain_video() {
                steps.iter_mut().for_each(|step| step.input = Default::default());
            }
            steps
        };
        let runs = confirm(own, rates[rank], entry.is_plain_video(), load);
        let is_read = is_read.into_inner();
        is_whole.fetch_and(is_read, Relaxed);
        Some((entry.id.clone(), (runs, if is_read { digest } else { String::new() })))
    };
    let mut found: HashMap<_, _> = ranked.par_iter().enumerate().filter_map(examine).collect();
    for Entry { id, labelling, .. } in &mut manifest.recordings {
        if let Some(result) = found.remove(id) {
            (labelling.duplicates, labelling.duplicates_digest) = result;
        }
    }
    manifest.duplicates_digest = if is_whole.into_inner() { digest } else { String::new() };
    Ok(())
}

impl Landmark {
    fn to_bytes(self) -> impl Iterator<Item = u8> {
        self.signature.to_le_bytes().into_iter().chain(self.step.to_le_bytes())
    }

    fn from_bytes(recording: u32, bytes: &[u8; LANDMARK_BYTES]) -> Self {
        let signature = u64::from_le_bytes(bytes.as_chunks().0[0]);
        Self { signature, recording, step: u32::from_le_bytes(bytes.as_chunks().0[2]) }
    }
}

fn read_landmarks(
    parts: &[IndexPart],
    ranked: &[&Entry],
    staging: &Staging,
) -> Result<Vec<Landmark>> {
    // Two recordings may have the very same evidence.
    let mut ranks = HashMap::<&str, Vec<u32>>::new();
    for (entry, rank) in ranked.iter().zip(0..) {
        entry.evidence.iter().for_each(|file| ranks.entry(&file.sha256).or_default().push(rank));
    }
    let mut landmarks = Vec::new();
    for part in parts {
        for row in index::read_part(&staging.find(&part.file)?)? {
            for rank in ranks.remove(&*row.evidence).unwrap_or_default() {
                let stored = row.data.as_chunks().0.iter();
                landmarks.extend(stored.map(|bytes| Landmark::from_bytes(rank, bytes)));
            }
        }
    }
    Ok(landmarks)
}

/// Matches each landmark with the first that has its signature. Returns the matches in order.
fn find_matches(mut landmarks: Vec<Landmark>, rates: &[usize]) -> Vec<Match> {
    landmarks.sort_unstable_by_key(|landmark| landmark.signature);
    let mut matches = Vec::new();
    for same in landmarks.chunk_by(|a, b| a.signature == b.signature) {
        let Some(&Landmark { recording: original, step: first_step, .. }) = same.iter().min()
        else {
            continue;
        };
        for &Landmark { recording: copy, step, .. } in same {
            let offset = first_step.wrapping_sub(step) as i32;
            let is_far = offset.unsigned_abs() as usize >= MIN_LOOP_SECONDS * rates[copy as usize];
            if copy != original || is_far {
                matches.push(Match { copy, original, offset, step });
            }
        }
    }
    drop(landmarks);
    matches.sort_unstable();
    matches
}

fn matches_of(copy: u32, matches: &[Match]) -> &[Match] {
    let start = matches.partition_point(|found| found.copy < copy);
    &matches[start..matches.partition_point(|found| found.copy <= copy)]
}

/// Hashes all that [`confirm`] reads for one recording's matches.
fn digest_of(matches: &[Match], ranked: &[&Entry]) -> String {
    let evidence =
        |rank: u32| ranked[rank as usize].evidence.as_ref().map_or("", |own| &own.sha256);
    let mut inputs = METHOD_VERSION.to_owned();
    let by_offset = matches.chunk_by(|a, b| (a.original, a.offset) == (b.original, b.offset));
    for agreeing in by_offset.filter(|agreeing| agreeing.len() >= 2) {
        let Match { copy, original, offset, .. } = agreeing[0];
        let steps =
            agreeing.iter().fold(0, |hash, found| mix_bits(hash + u64::from(found.step)) >> 1);
        let _ = write!(inputs, " {} {} {offset} {steps}", evidence(copy), evidence(original));
    }
    short_hash(&inputs)[..16].into()
}

fn landmarks(recording: u32, steps: &[Fingerprint], one_in: u64) -> Vec<Landmark> {
    let fresh = steps.windows(2).zip(1..).filter(|(pair, _)| pair[0].picture != pair[1].picture);
    let all = fresh.map(|(pair, step)| Landmark { signature: pair[1].picture, recording, step });
    // A picture that is nearly plain is like many others.
    let detailed = all.filter(|landmark| landmark.signature.count_ones() >= 6);
    detailed.filter(|landmark| mix_bits(landmark.signature).is_multiple_of(one_in)).collect()
}

/// Follows one recording's matches, and returns the runs that are copies, sorted and disjoint.
fn confirm(
    matches: &[Match],
    rate: usize,
    is_plain_video: bool,
    load: impl Fn(u32) -> Vec<Fingerprint>,
) -> Runs {
    let mut copy = None;
    let mut runs = Runs::new();
    for with_original in matches.chunk_by(|a, b| a.original == b.original) {
        let mut original = None;
        let by_offset = with_original.chunk_by(|a, b| a.offset == b.offset);
        for agreeing in by_offset.filter(|agreeing| agreeing.len() >= 2) {
            let copy = copy.get_or_insert_with(|| load(agreeing[0].copy));
            let original = original.get_or_insert_with(|| load(agreeing[0].original));
            let mut extended = 0..0;
            for found in agreeing {
                if extended.contains(&(found.step as usize)) {
                    continue;
                }
                extended = extend_match(copy, original, found);
                let run = copy.get(extended.clone()).unwrap_or_default();
                let twins =
                    original.get(extended.start.saturating_add_signed(found.offset as isize)..);
                let is_sure =
                    !is_plain_video || is_same_footage(run, twins.unwrap_or_default(), rate);
                if is_sure && is_distinctive(run, rate) {
                    runs.push(extended.start as u32..extended.end as u32);
                }
            }
        }
    }
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let touches = next.start <= run.end;
        run.end = if touches { run.end.max(next.end) } else { run.end };
        touches
    });
    runs
}

/// Returns whether two games could not have gone through these steps alike by chance.
fn is_distinctive(run: &[Fingerprint], rate: usize) -> bool {
    let pairs = || run.windows(2).map(|pair| (pair[0], pair[1]));
    let picture_changes =
        pairs().filter(|(a, b)| (a.picture ^ b.picture).count_ones() >= MIN_CHANGED_BITS);
    let input_changes =
        pairs().filter(|(a, b)| a.input.held != b.input.held).count() + count_swings(run);
    let half_seconds = run.chunks((rate / 2).max(2));
    let active = half_seconds.filter(|steps| steps.iter().any(|step| step.input != steps[0].input));
    let has_no_input = run.iter().all(|step| step.input == Default::default());
    run.len() >= MIN_SECONDS * rate
        && picture_changes.count() >= MIN_CHANGES
        && (has_no_input
            || input_changes >= MIN_INPUT_CHANGES && active.count() >= MIN_ACTIVE_HALF_SECONDS)
}

/// Returns whether the pictures alone show `run` to be a copy of the steps that `twins` begins with.
fn is_same_footage(run: &[Fingerprint], twins: &[Fingerprint], rate: usize) -> bool {
    let differing =
        |(a, b): (&Fingerprint, &Fingerprint)| (a.picture ^ b.picture).count_ones() as usize;
    run.len() >= MIN_VIDEO_SECONDS * rate
        && run.iter().zip(twins).map(differing).sum::<usize>() <= MAX_MEAN_VIDEO_BITS * run.len()
}

/// Counts how often the motion turns from rising to falling, or back. One smooth aim counts once,
/// however many steps it takes.
fn count_swings(run: &[Fingerprint]) -> usize {
    let swings = |axis: usize| {
        let changes =
            run.windows(2).map(|pair| pair[1].input.motion[axis] - pair[0].input.motion[axis]);
        let mut is_rising: Vec<bool> =
            changes.filter(|&change| change != 0.0).map(|change| change > 0.0).collect();
        is_rising.dedup();
        is_rising.len()
    };
    (0..3).map(swings).sum()
}

/// Returns the steps around a match over which `copy` goes on agreeing with `original`.
fn extend_match(copy: &[Fingerprint], original: &[Fingerprint], found: &Match) -> Range<usize> {
    let agrees = |step: usize| {
        let Some(twin) = step.checked_add_signed(found.offset as isize) else { return false };
        copy.get(step).zip(original.get(twin)).is_some_and(|(ours, theirs)| {
            (ours.picture ^ theirs.picture).count_ones() <= MAX_DIFFERING_BITS
                && ours.input.is_within(around(original, twin))
                && theirs.input.is_within(around(copy, step))
        })
    };
    let furthest = |direction: isize| {
        let next = |&step: &usize| {
            (1..=MAX_MISMATCHES as isize + 1)
                .filter_map(|by| step.checked_add_signed(direction * by))
                .find(|&step| agrees(step))
        };
        std::iter::successors(Some(found.step as usize), next).last().unwrap_or_default()
    };
    furthest(-1)..furthest(1) + 1
}

fn around(steps: &[Fingerprint], step: usize) -> &[Fingerprint] {
    &steps[step.saturating_sub(1)..steps.len().min(step + 2)]
}

#[cfg(test)]
mod tests {
    use super::{fingerprint::InputFingerprint, *};

    /// Returns, for each of `count` recordings, the runs of steps that one of a lower rank has too.
    fn find(count: u32, load: impl Fn(u32) -> Vec<Fingerprint>) -> Vec<Runs> {
        let all = (0..count).flat_map(|rank| landmarks(rank, &load(rank), MIN_ONE_IN)).collect();
        let matches = find_matches(all, &vec![20; count as usize]);
        (0..count).map(|rank| confirm(matches_of(rank, &matches), 20, false, &load)).collect()
    }

    fn found(recordings: &[Vec<u64>]) -> Vec<Vec<(u32, u32)>> {
        let without_input = |&picture: &u64| Fingerprint { picture, ..Fingerprint::default() };
        let load = |rank| recordings[rank as usize].iter().map(without_input).collect();
        let found = find(recordings.len() as u32, load);
        found.iter().map(|runs| runs.iter().map(|run| (run.start, run.end)).collect()).collect()
    }

    fn footage(steps: Range<u64>) -> Vec<u64> {
        steps.map(|step| mix_bits(step + 1)).collect()
    }

    #[test]
    fn an_overlap_is_flagged_in_the_later_recording_even_if_encoded_again() {
        let noisy = (300..400).map(|step| mix_bits(step + 1) ^ (step % 2 * 0b101));
        let second = [footage(1000..1050), noisy.collect(), footage(2000..2050)].concat();
        assert_eq!(found(&[footage(0..400), second]), [vec![], vec![(50, 150)]]);
    }

    /// Compares two recordings of the same pictures. `input` takes a step and a recording's rank.
    fn is_copy_with(input: impl Fn(u64, u32) -> InputFingerprint + Sync) -> bool {
        let row = |at, rank| Fingerprint { picture: mix_bits(at + 1), input: input(at, rank) };
        !find(2, |rank| (0..200).map(|step| row(step, rank)).collect())[1].is_empty()
    }

    #[test]
    fn the_same_pictures_are_a_copy_only_with_the_same_varied_input() {
        let is_copy = |held: fn(u64, u32) -> u32| {
            is_copy_with(|step, rank| InputFingerprint { motion: [0.0; 3], held: held(step, rank) })
        };
        assert!(is_copy(|step, _| 1 << (step / 8 % 3)));
        assert!(is_copy(|step, rank| 1 << ((step + u64::from(rank)) / 8 % 3)), "cut within a step");
        assert!(!is_copy(|step, rank| 1 << ((step / 8 + u64::from(rank)) % 3)));
        assert!(!is_copy(|_, _| 1), "one key held throughout");
    }

    #[test]
    fn one_smooth_aim_is_too_little_input_to_make_a_copy() {
        let is_copy = |motion: fn(u64) -> f32| {
            is_copy_with(|step, _| InputFingerprint { motion: [motion(step), 0.0, 0.0], held: 0 })
        };
        assert!(is_copy(|step| (step % 7) as f32));
        assert!(!is_copy(|step| 90.0 * 0.7_f32.powi(step.saturating_sub(100) as i32)));
    }

    #[test]
    fn a_loop_within_a_recording_is_flagged_and_a_shared_still_is_not() {
        assert_eq!(found(&[[footage(0..300), footage(0..100)].concat()]), [[(300, 400)]]);
        let still = [footage(0..15), vec![7; 200]].concat();
        assert!(found(&[still.clone(), still]).iter().all(Vec::is_empty));
    }
}
