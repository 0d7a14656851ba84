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

use playtrace_schemas::corpus::{Entry, Manifest, sha256_of};
use rayon::prelude::*;

use crate::{features::statistics::scrambled, store::Staging};
use fingerprint::Fingerprint;

/// Raised when the same evidence would have other duplicates, so that every corpus is searched again.
const METHOD: &str = "2";
/// One signature in so many is a landmark, or fewer if they would be too many to hold.
const DENSEST: u64 = 4;
const MAX_LANDMARKS: u64 = 3_000_000;
/// Of 64 bits. Pictures of one game often agree in more than half.
const MAX_DIFFERING_BITS: u32 = 6;
/// A copy is followed past this many steps that differ.
const MAX_LAPSE: usize = 2;
const MIN_SECONDS: usize = 3;
/// Anyone can stand in the same spot or open the same menu, so a copy must change this often.
const MIN_CHANGES: usize = 20;
const BITS_OF_A_CHANGE: u32 = 4;
/// Anyone can hold a key or keep turning, so a copy's input must change this often, if it has any.
const MIN_INPUT_CHANGES: usize = 12;
/// One burst of aiming can make all those changes, so they must be spread over this much time.
const MIN_ACTIVE_HALF_SECONDS: usize = 2 * MIN_SECONDS;
/// Within one recording, anything that recurs sooner is an animation.
const NEAREST_SECONDS: usize = 10;

/// Recordings are numbered by rank, and the lower keeps its footage unflagged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Landmark {
    signature: u64,
    recording: u32,
    step: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Echo {
    copy: u32,
    original: u32,
    /// The step of the original less that of the copy.
    offset: i32,
    step: u32,
}

pub fn update(manifest: &mut Manifest, staging: &Staging) {
    let evidence = manifest.recordings.iter().filter_map(|entry| entry.evidence.as_ref());
    let digest =
        sha256_of(evidence.fold(METHOD.to_owned(), |all, file| all + &file.sha256).as_bytes());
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
    let sizes: Vec<_> =
        ranked.iter().map(|entry| (entry.stats.steps, entry.rate.per_second() as usize)).collect();
    let found = find(&sizes, load);
    ranked.into_iter().zip(found).for_each(|(entry, runs)| entry.labelling.duplicates = runs);
    manifest.duplicates_digest = if is_whole.into_inner() { digest } else { String::new() };
}

/// For recordings of so many steps and steps a second, the runs that an earlier one has too.
fn find(
    sizes: &[(u64, usize)],
    load: impl Fn(u32) -> Vec<Fingerprint> + Sync,
) -> Vec<Vec<Range<u32>>> {
    let one_in = (sizes.iter().map(|(steps, _)| steps).sum::<u64>() / MAX_LANDMARKS)
        .next_power_of_two()
        .max(DENSEST);
    let of_recording = |recording: u32| landmarks(recording, &load(recording), one_in);
    let mut landmarks: Vec<Landmark> =
        (0..sizes.len() as u32).into_par_iter().flat_map_iter(of_recording).collect();
    landmarks.par_sort_unstable();
    let mut echoes = Vec::new();
    for same in landmarks.chunk_by(|a, b| a.signature == b.signature) {
        let echo = |copy: &Landmark| {
            let offset = same[0].step.wrapping_sub(copy.step) as i32;
            Echo { copy: copy.recording, original: same[0].recording, offset, step: copy.step }
        };
        echoes.extend(same[1..].iter().map(echo));
    }
    drop(landmarks);
    echoes.retain(|echo| {
        echo.copy != echo.original
            || echo.offset.unsigned_abs() as usize >= NEAREST_SECONDS * sizes[echo.copy as usize].1
    });
    echoes.par_sort_unstable();
    let of_copy = |copy: u32| {
        let own = &echoes[echoes.partition_point(|echo| echo.copy < copy)
            ..echoes.partition_point(|echo| echo.copy <= copy)];
        confirmed(own, sizes[copy as usize].1, &load)
    };
    (0..sizes.len() as u32).into_par_iter().map(of_copy).collect()
}

fn landmarks(recording: u32, steps: &[Fingerprint], one_in: u64) -> Vec<Landmark> {
    let fresh = steps.windows(2).zip(1..).filter(|(pair, _)| pair[0].picture != pair[1].picture);
    let all = fresh.map(|(pair, step)| Landmark { signature: pair[1].picture, recording, step });
    // A picture that is nearly plain is like many others.
    all.filter(|at| {
        at.signature.count_ones() >= 6 && scrambled(at.signature).is_multiple_of(one_in)
    })
    .collect()
}

/// The runs of one recording that its echoes lead to, in order and apart.
fn confirmed(
    echoes: &[Echo],
    per_second: usize,
    load: impl Fn(u32) -> Vec<Fingerprint>,
) -> Vec<Range<u32>> {
    let (mut copy, mut runs) = (None, Vec::<Range<u32>>::new());
    for of_original in echoes.chunk_by(|a, b| a.original == b.original) {
        let mut original = None;
        for agreeing in
            of_original.chunk_by(|a, b| a.offset == b.offset).filter(|agreeing| agreeing.len() >= 2)
        {
            let copy: &Vec<Fingerprint> = copy.get_or_insert_with(|| load(agreeing[0].copy));
            let original: &Vec<Fingerprint> =
                original.get_or_insert_with(|| load(agreeing[0].original));
            let mut followed = 0..0;
            for echo in agreeing {
                if followed.contains(&(echo.step as usize)) {
                    continue;
                }
                followed = follow(copy, original, echo);
                if is_distinctive(copy.get(followed.clone()).unwrap_or_default(), per_second) {
                    runs.push(followed.start as u32..followed.end as u32);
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

/// Whether two games could not have gone through these steps alike by chance.
fn is_distinctive(run: &[Fingerprint], per_second: usize) -> bool {
    let pairs = || run.windows(2).map(|pair| (pair[0], pair[1]));
    let picture_changes =
        pairs().filter(|(a, b)| (a.picture ^ b.picture).count_ones() >= BITS_OF_A_CHANGE);
    let input_changes =
        pairs().filter(|(a, b)| a.input.held != b.input.held).count() + count_swings(run);
    let half_seconds = run.chunks((per_second / 2).max(2));
    let active = half_seconds.filter(|steps| steps.iter().any(|step| step.input != steps[0].input));
    let has_no_input = run.iter().all(|step| step.input == Default::default());
    run.len() >= MIN_SECONDS * per_second
        && picture_changes.count() >= MIN_CHANGES
        && (has_no_input
            || input_changes >= MIN_INPUT_CHANGES && active.count() >= MIN_ACTIVE_HALF_SECONDS)
}

/// How often the motion turns from rising to falling, or back. One smooth aim counts once, however
/// many steps it takes.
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

fn follow(copy: &[Fingerprint], original: &[Fingerprint], echo: &Echo) -> Range<usize> {
    let matches = |step: usize| {
        let Some(twin) = step.checked_add_signed(echo.offset as isize) else { return false };
        copy.get(step).zip(original.get(twin)).is_some_and(|(ours, theirs)| {
            (ours.picture ^ theirs.picture).count_ones() <= MAX_DIFFERING_BITS
                && ours.input.is_within(around(original, twin))
                && theirs.input.is_within(around(copy, step))
        })
    };
    let furthest = |direction: isize| {
        let next = |&step: &usize| {
            (1..=MAX_LAPSE as isize + 1)
                .filter_map(|by| step.checked_add_signed(direction * by))
                .find(|&step| matches(step))
        };
        std::iter::successors(Some(echo.step as usize), next).last().unwrap_or_default()
    };
    furthest(-1)..furthest(1) + 1
}

fn around(steps: &[Fingerprint], step: usize) -> &[Fingerprint] {
    &steps[step.saturating_sub(1)..steps.len().min(step + 2)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(recordings: &[Vec<u64>]) -> Vec<Vec<(u32, u32)>> {
        let sizes: Vec<_> =
            recordings.iter().map(|signatures| (signatures.len() as u64, 20)).collect();
        let without_input = |&picture: &u64| Fingerprint { picture, ..Fingerprint::default() };
        let found =
            find(&sizes, |rank| recordings[rank as usize].iter().map(without_input).collect());
        found.iter().map(|runs| runs.iter().map(|run| (run.start, run.end)).collect()).collect()
    }

    fn footage(steps: Range<u64>) -> Vec<u64> {
        steps.map(|step| scrambled(step + 1)).collect()
    }

    #[test]
    fn an_overlap_is_flagged_in_the_later_recording_even_if_encoded_again() {
        let noisy = footage(300..400)
            .into_iter()
            .zip(0..)
            .map(|(signature, step)| signature ^ (step % 2 * 0b101));
        let second = [footage(1000..1050), noisy.collect(), footage(2000..2050)].concat();
        assert_eq!(found(&[footage(0..400), second]), [vec![], vec![(50, 150)]]);
    }

    #[test]
    fn the_same_pictures_are_a_copy_only_with_the_same_varied_input() {
        let is_copy = |held: fn(u64, u32) -> u32| {
            let step = |step: u64, rank| Fingerprint {
                picture: scrambled(step + 1),
                input: fingerprint::InputFingerprint {
                    held: held(step, rank),
                    ..Default::default()
                },
            };
            let load = |rank| (0..200).map(|number| step(number, rank)).collect();
            !find(&[(200, 20); 2], load)[1].is_empty()
        };
        assert!(is_copy(|step, _| 1 << (step / 8 % 3)));
        assert!(is_copy(|step, rank| 1 << ((step + u64::from(rank)) / 8 % 3)), "cut within a step");
        assert!(!is_copy(|step, rank| 1 << ((step / 8 + u64::from(rank)) % 3)));
        assert!(!is_copy(|_, _| 1), "one key held throughout");
    }

    #[test]
    fn one_smooth_aim_is_too_little_input_to_make_a_copy() {
        let is_copy = |motion: fn(u64) -> f32| {
            let step = |step: u64| Fingerprint {
                picture: scrambled(step + 1),
                input: fingerprint::InputFingerprint { motion: [motion(step), 0.0, 0.0], held: 0 },
            };
            !find(&[(200, 20); 2], |_| (0..200).map(step).collect())[1].is_empty()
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
