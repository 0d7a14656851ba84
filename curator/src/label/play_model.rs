//! What a game's play looks like, and the ways in which a picture departs from that.

use std::array::from_fn;

use super::{
    pictures::{WORD_COUNT, WORDS_PER_CELL, cell_differences, visual_words},
    segments::Segment,
};
use crate::features::{
    descriptor::{Appearance, CELL_COUNT, Plane},
    statistics::{ramp, weighted_mean},
};

/// Medians and quantiles of each cell are taken over so many pictures of play.
const REFERENCE_PICTURES: usize = 32;
/// So many levels are added to each cell's deviation, so that noise is not magnified.
const NOISE: f32 = 4.0;
/// A word is familiar if it covers more of the play than the end of this range, in natural logs.
const LOG_WORD_SHARE: std::ops::Range<f32> = -8.5..-5.5;
const VALUES: usize = Appearance::PLANES * CELL_COUNT;

/// The measures that [`PlayModel::novelty`] returns.
pub const NOVELTY_NAMES: [&str; 6] =
    ["hud_covered", "new_lines", "new_flat_area", "new_strokes", "new_words", "residual"];

/// A picture, with the seconds of play that it stands for.
pub type PlayExample<'a> = (&'a Appearance, f32);

pub struct PlayModel {
    median: Appearance,
    /// Nine in ten pictures of play have no more than this in each cell.
    ceiling: Appearance,
    /// How surely each cell belongs to the HUD: it is detailed, and it stays as it is.
    hud: [f32; CELL_COUNT],
    /// How unfamiliar each visual word is, from 0 to 1.
    word_surprise: Vec<f32>,
    means: Vec<f32>,
    inverse_deviations: Vec<f32>,
    /// The mean novelty of play itself, and the mean energy of its residuals.
    usual_novelty: [f32; NOVELTY_NAMES.len()],
    usual_energy: f32,
}

/// How each cell of a picture departs from play, in deviations beyond the first. Two visits to a
/// menu have like residuals, whatever world is behind them.
#[derive(Clone)]
pub struct Residual(Vec<f32>);

impl PlayModel {
    /// There must be at least one example.
    pub fn fit(examples: &[PlayExample]) -> Self {
        let total: f32 = examples.iter().map(|(_, seconds)| seconds).sum();
        let mut means = vec![0.0; VALUES];
        let mut squares = vec![0.0; VALUES];
        let mut word_shares = vec![0.0; WORD_COUNT];
        let negligible = 1e-3 * total / examples.len() as f32;
        let weighty = examples.iter().filter(|(_, seconds)| *seconds >= negligible);
        let total: f32 = weighty.clone().map(|(_, seconds)| seconds).sum();
        for &(picture, seconds) in weighty {
            let share = seconds / total;
            for ((mean, square), level) in means.iter_mut().zip(&mut squares).zip(levels(picture)) {
                *mean += share * level;
                *square += share * level * level;
            }
            for word in visual_words(picture) {
                word_shares[usize::from(word)] += share / CELL_COUNT as f32;
            }
        }
        let inverse_deviation =
            |(square, mean): (&f32, &f32)| 1.0 / ((square - mean * mean).max(0.0).sqrt() + NOISE);
        let surprise = |&share: &f32| match share > 0.0 {
            true => 1.0 - ramp(libm::logf(share), LOG_WORD_SHARE),
            false => 1.0,
        };
        let references = evenly_spaced(examples, REFERENCE_PICTURES);
        let median = quantile(&references, 0.5);
        let mut model = Self {
            hud: find_hud(&references, &median),
            ceiling: quantile(&references, 0.9),
            median,
            word_surprise: word_shares.iter().map(surprise).collect(),
            inverse_deviations: squares.iter().zip(&means).map(inverse_deviation).collect(),
            means,
            usual_novelty: Default::default(),
            usual_energy: 0.0,
        };
        let usual: Vec<_> = (references.iter())
            .map(|picture| {
                (model.measure(picture, &visual_words(picture)), model.residual(picture))
            })
            .collect();
        model.usual_novelty =
            from_fn(|at| weighted_mean(usual.iter().map(|(all, _)| (all[at], 1.0))));
        model.usual_energy = weighted_mean(usual.iter().map(|(_, own)| (own.dot(own), 1.0)));
        model
    }

    /// Returns how much further a segment's picture departs from play than play itself does.
    pub fn novelty(&self, segment: &Segment) -> [f32; NOVELTY_NAMES.len()] {
        let measures = self.measure(&segment.picture, &segment.words);
        from_fn(|at| measures[at] - self.usual_novelty[at])
    }

    fn measure(&self, picture: &Appearance, words: &[u16]) -> [f32; NOVELTY_NAMES.len()] {
        let differences = cell_differences(picture, &self.median);
        let covered = |at: usize| self.hud[at] * ramp(f32::from(differences[at]), 12.0..24.0);
        // The square root lets a small panel count.
        let excess = |own: &Plane, ceiling: &Plane, full: f32| {
            let cell = |at: usize| {
                (f32::from(own[at].saturating_sub(ceiling[at])) / full - 0.3).clamp(0.0, 1.0)
            };
            ((0..CELL_COUNT).map(cell).sum::<f32>() / CELL_COUNT as f32).sqrt()
        };
        let lines = |axis: usize| excess(&picture.lines[axis], &self.ceiling.lines[axis], 15.0);
        let surprise: f32 = words.iter().map(|&word| self.word_surprise[usize::from(word)]).sum();
        let residual = self.residual(picture);
        [
            (0..CELL_COUNT).map(covered).sum::<f32>() / (self.hud.iter().sum::<f32>() + 2.0),
            (lines(0) + lines(1)) / 2.0,
            excess(&picture.flat, &self.ceiling.flat, 80.0),
            excess(&picture.strokes, &self.ceiling.strokes, 40.0),
            (surprise / (WORDS_PER_CELL * CELL_COUNT) as f32).sqrt(),
            libm::logf(residual.dot(&residual).sqrt() + 5.0) / 3.0,
        ]
    }

    pub fn residual(&self, picture: &Appearance) -> Residual {
        let mut values = levels(picture);
        for ((value, mean), inverse) in
            values.iter_mut().zip(&self.means).zip(&self.inverse_deviations)
        {
            let score = ((*value - mean) * inverse).clamp(-4.0, 4.0);
            *value = score - score.clamp(-1.0, 1.0);
        }
        Residual(values)
    }

    /// Returns the point at which a picture is compared with others. It is the picture's residual
    /// with two more axes. One is the same for every picture, and keeps all ordinary play close
    /// together. The other sets apart a menu that a key opened, however little it shows.
    pub fn embed(&self, Residual(mut values): Residual, keyed_menu: f32) -> Embedding {
        let scale = (self.usual_energy + 20.0).sqrt();
        values.extend([scale, 2.0 * scale * keyed_menu]);
        Embedding::new(values)
    }
}

impl Residual {
    pub fn zero() -> Self {
        Self(vec![0.0; VALUES])
    }

    pub fn add(&mut self, other: &Self, weight: f32) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, value)| *sum += weight * value);
    }

    fn dot(&self, other: &Self) -> f32 {
        dot(&self.0, &other.0)
    }
}

/// A vector of length 1. Pictures of one screen have embeddings that are close.
#[derive(Clone)]
pub struct Embedding(Vec<f32>);

impl Embedding {
    fn new(mut values: Vec<f32>) -> Self {
        let length = dot(&values, &values).sqrt();
        values.iter_mut().for_each(|value| *value /= length);
        Self(values)
    }

    /// Returns the direction of the weighted mean of at least one embedding.
    pub fn centroid<'a>(members: impl Iterator<Item = (&'a Self, f32)>) -> Self {
        let mut sums = Vec::new();
        for (Self(values), weight) in members {
            sums.resize(values.len(), 0.0);
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
        }
        Self::new(sums)
    }

    /// Returns the cosine distance: 0 for like pictures, and about 1 for unrelated ones.
    pub fn distance(&self, other: &Self) -> f32 {
        (1.0 - dot(&self.0, &other.0)).max(0.0)
    }
}

/// Sums in eight lanes, which the compiler can vectorise.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let [(a, a_rest), (b, b_rest)] = [a, b].map(<[f32]>::as_chunks::<8>);
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

fn levels(picture: &Appearance) -> Vec<f32> {
    let mut levels = Vec::with_capacity(VALUES + 2);
    for plane in picture.planes() {
        levels.extend(plane.iter().map(|&level| f32::from(level)));
    }
    levels
}

/// Picks `count` pictures at even intervals of the examples' seconds.
pub fn evenly_spaced<'a>(examples: &[PlayExample<'a>], count: usize) -> Vec<&'a Appearance> {
    let mut total = 0.0;
    let mut ends = Vec::with_capacity(examples.len());
    for (_, seconds) in examples {
        total += seconds;
        ends.push(total);
    }
    let pick = |number: usize| {
        let time = (number as f32 + 0.5) / count as f32 * total;
        examples[ends.partition_point(|&end| end < time).min(examples.len() - 1)].0
    };
    (0..count).map(pick).collect()
}

/// Returns the picture that has, in each cell of each plane, this quantile of the pictures' levels.
fn quantile(pictures: &[&Appearance], share: f32) -> Appearance {
    let plane = |index: usize| {
        from_fn(|at| rank(pictures.iter().map(|picture| picture.planes()[index][at]), share))
    };
    Appearance::from_planes(from_fn(plane))
}

fn rank<T: Ord + Copy>(values: impl Iterator<Item = T>, share: f32) -> T {
    let mut values: Vec<T> = values.collect();
    let index = (share * (values.len() - 1) as f32).round() as usize;
    *values.select_nth_unstable(index).1
}

fn find_hud(references: &[&Appearance], median: &Appearance) -> [f32; CELL_COUNT] {
    let differences: Vec<_> = references.iter().map(|own| cell_differences(own, median)).collect();
    from_fn(|at| {
        let detail = f32::from(median.edges[0][at]) + f32::from(median.edges[1][at]);
        let unrest = rank(differences.iter().map(|cells| cells[at]), 0.75);
        ramp(detail, 6.0..26.0) * (1.0 - ramp(f32::from(unrest), 6.0..14.0))
    })
}
