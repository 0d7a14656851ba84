//! Finds footage that the corpus has twice, even if it was cut differently or encoded again.
//!
//! A sample of the signatures serve as landmarks. Two that recur at the same offset suggest a copy,
//! which is then followed step by step. A copy has the same input too: the same arena, seen from the
//! same spot in another game, has not.

mod fingerprint;

use std::{
    cmp::Reverse,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Entry, Manifest},
};
use rayon::prelude::*;

use crate::{features::statistics::mix_bits, store::Staging};
use fingerprint::Fingerprint;

/// Raise this when the same evidence would have other duplicates, to search every corpus again.
const METHOD_VERSION: &str = "2";
/// One signature in so many is a landmark, or fewer if they would be too many to hold.
const MIN_ONE_IN: u64 = 4;
const MAX_LANDMARKS: u64 = 3_000_000;
/// A signature has 64 bits. Pictures of one game often agree in more than half.
const MAX_DIFFERING_BITS: u32 = 6;
/// A copy is followed past this many steps that differ.
const MAX_MISMATCHES: usize = 2;
const MIN_SECONDS: usize = 3;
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

/// Lists in each entry the steps that are copies, unless the corpus's evidence is unchanged.
pub fn update(manifest: &mut Manifest, staging: &Staging) {
    let evidence = manifest.recordings.iter().filter_map(|entry| entry.evidence.as_ref());
    let inputs = evidence.fold(METHOD_VERSION.to_owned(), |all, file| all + &file.sha256);
    let digest = sha256_of(inputs.as_bytes());
    if manifest.duplicates_digest == digest {
        return;
    }
    let mut ranked: Vec<&mut Entry> = manifest.recordings.iter_mut().collect();
    ranked.sort_by_key(|entry| Reverse(entry.stats.steps));
    // Evidence that cannot be read has no duplicates, until it is mended.
    let is_whole = AtomicBool::new(true);
    let load = |rank: u32| {
        fingerprint::read(ranked[rank as usize], staging)
            .inspect_err(|_| is_whole.store(false, Relaxed))
            .unwrap_or_default()
    };
    let steps = ranked.iter().map(|entry| entry.stats.steps).sum();
    let rates: Vec<_> = ranked.iter().map(|entry| entry.rate.per_second() as usize).collect();
    let found = find(steps, &rates, load);
    ranked.into_iter().zip(found).for_each(|(entry, runs)| entry.labelling.duplicates = runs);
    manifest.duplicates_digest = if is_whole.into_inner() { digest } else { String::new() };
}

/// Returns, for each recording, the runs of steps that one of a lower rank has too.
fn find(
    total_steps: u64,
    rates: &[usize],
    load: impl Fn(u32) -> Vec<Fingerprint> + Sync,
) -> Vec<Runs> {
    let one_in = (total_steps / MAX_LANDMARKS).next_power_of_two().max(MIN_ONE_IN);
    let load_landmarks = |recording: u32| landmarks(recording, &load(recording), one_in);
    let mut landmarks: Vec<Landmark> =
        (0..rates.len() as u32).into_par_iter().flat_map_iter(load_landmarks).collect();
    landmarks.par_sort_unstable();
    let mut matches = Vec::new();
    for same in landmarks.chunk_by(|a, b| a.signature == b.signature) {
        let original = same[0].recording;
        for &Landmark { recording: copy, step, .. } in &same[1..] {
            let offset = same[0].step.wrapping_sub(step) as i32;
            let is_far = offset.unsigned_abs() as usize >= MIN_LOOP_SECONDS * rates[copy as usize];
            if copy != original || is_far {
                matches.push(Match { copy, original, offset, step });
            }
        }
    }
    drop(landmarks);
    matches.par_sort_unstable();
    let find_in = |copy: u32| {
        let own = &matches[matches.partition_point(|found| found.copy < copy)
            ..matches.partition_point(|found| found.copy <= copy)];
        confirm(own, rates[copy as usize], &load)
    };
    (0..rates.len() as u32).into_par_iter().map(find_in).collect()
}

fn landmarks(recording: u32, steps: &[Fingerprint], one_in: u64) -> Vec<Landmark> {
    let fresh = steps.windows(2).zip(1..).filter(|(pair, _)| pair[0].picture != pair[1].picture);
    let all = fresh.map(|(pair, step)| Landmark { signature: pair[1].picture, recording, step });
    // A picture that is nearly plain is like many others.
    let detailed = all.filter(|landmark| landmark.signature.count_ones() >= 6);
    detailed.filter(|landmark| mix_bits(landmark.signature).is_multiple_of(one_in)).collect()
}

/// Follows one recording's matches, and returns the runs that are copies, sorted and disjoint.
fn confirm(matches: &[Match], rate: usize, load: impl Fn(u32) -> Vec<Fingerprint>) -> Runs {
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
                if is_distinctive(copy.get(extended.clone()).unwrap_or_default(), rate) {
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

    fn found(recordings: &[Vec<u64>]) -> Vec<Vec<(u32, u32)>> {
        let steps = recordings.concat().len() as u64;
        let without_input = |&picture: &u64| Fingerprint { picture, ..Fingerprint::default() };
        let load = |rank| recordings[rank as usize].iter().map(without_input).collect();
        let found = find(steps, &vec![20; recordings.len()], load);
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
        !find(400, &[20; 2], |rank| (0..200).map(|step| row(step, rank)).collect())[1].is_empty()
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
