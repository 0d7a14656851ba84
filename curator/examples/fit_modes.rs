//! Fits the labeller's weights on films, and writes them to `src/label/weights.json`. With
//! `--video`, it takes each film without its log, and writes `src/label/video_weights.json`.
//!
//! ```sh
//! cargo run --release --example fit_modes -- [--video] CORPORA FILM...
//! ```
//!
//! Each film is curated into a corpus of its own in the folder CORPORA, which a later run reuses.
//! Confidence is calibrated on labels from weights that were fitted without the film's game. The
//! printed scores are those of the same labels.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result};
use playtrace_curator::{
    Options, curate,
    label::{Features, Footage, GameModel, Regression, Verdict, WeightSet, Weights, read_footage},
};
use playtrace_schemas::{Mode, document::Document, recording::Manifest};
use playtrace_testbed::Film;
use playtrace_util::progress::Collected;
use rayon::prelude::*;

/// This L2 penalty on the weights of standardised features is strong, since there are few games to
/// learn from. A second regression with a weak one then restores the scale of the log-odds.
const STRONG_PENALTY: f64 = 0.12;
const WEAK_PENALTY: f64 = 0.005;
const CONFIDENCE_PENALTY: f64 = 0.0003;
const SWEEPS: usize = 25;

struct Take {
    name: String,
    game: String,
    footage: Footage,
    /// The number of steps in each segment, and the share of them that is truly GUI.
    lengths: Vec<f64>,
    gui_shares: Vec<f64>,
}

/// One take's features, and the probability that a regression should give for each segment.
struct Examples<'a> {
    take: &'a Take,
    features: &'a Features,
    targets: Vec<f64>,
}

fn main() -> Result<()> {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let is_video = arguments.extract_if(.., |argument| argument == "--video").count() > 0;
    let (corpora, films) =
        arguments.split_first().context("give a folder for corpora, and films")?;
    let read = |film: &String| Take::read(film.as_ref(), corpora.as_ref(), is_video);
    let takes: Vec<Take> = films.par_iter().map(read).collect::<Result<_>>()?;

    let behaviour: Vec<_> =
        takes.iter().map(|take| take.examples(take.footage.behaviour_features())).collect();
    let mut weights =
        Weights { behaviour: fit_and_rescale(&behaviour, None), ..Weights::default() };
    let first: Vec<_> =
        takes.par_iter().map(|take| take.footage.first_features(&weights)).collect();
    let mut examples: Vec<_> =
        takes.iter().zip(&first).map(|(take, own)| take.examples(own)).collect();
    weights.mode = fit_and_rescale(&examples, None);
    // The same regression scores the second round, whose novelty depends on the first.
    let second: Vec<_> = takes.par_iter().map(|take| take.judge(&weights)).collect();
    examples.extend(takes.iter().zip(&second).map(|(take, own)| take.examples(&own.mode_features)));
    weights.mode = fit_and_rescale(&examples, None);

    let games: BTreeSet<&str> = takes.iter().map(|take| &*take.game).collect();
    let judge_unseen = |&game: &&str| {
        let without_game = Weights {
            behaviour: fit_and_rescale(&behaviour, Some(game)),
            mode: fit_and_rescale(&examples, Some(game)),
            ..Weights::default()
        };
        let own = takes.iter().filter(|take| take.game == game);
        own.map(|take| (take, take.judge(&without_game))).collect::<Vec<_>>()
    };
    let unseen: Vec<(&Take, Verdict)> = games.par_iter().flat_map(judge_unseen).collect();
    let mut rightness = Vec::new();
    for (take, verdict) in &unseen {
        let targets = take.shares_right(verdict);
        println!("{:32} {}", take.name, take.score(verdict));
        rightness.push(Examples { take, features: &verdict.confidence_features, targets });
    }
    weights.confidence = fit(&rightness, None, CONFIDENCE_PENALTY);
    let name = if is_video { "video_weights.json" } else { "weights.json" };
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/label").join(name);
    Ok(fs_err::write(path, serde_json::to_string_pretty(&weights)? + "\n")?)
}

impl Take {
    fn read(folder: &Path, corpora: &Path, is_video: bool) -> Result<Self> {
        let film = Film::open(folder)?;
        let out = corpora.join(film.name());
        let game = Some("unknown".into());
        let mut input = film.recording();
        let mut start_ns = 0;
        if is_video {
            input = corpora.join(film.name() + ".mkv");
            start_ns = film.copy_video(&input)?;
        }
        let options = Options { inputs: vec![input], out, game, ..Options::default() };
        curate(&options, &Collected::default())?;
        let footage = read_footage(&options.out)?.pop().context("the film has no step")?;
        let rounding_ns = if is_video { Film::VIDEO_ROUNDING_NS } else { 0 };
        let is_gui = |step: &usize| {
            film.is_gui_at(start_ns + footage.times[*step].picture_ns() + rounding_ns) == Some(true)
        };
        let lengths: Vec<f64> = footage.spans().map(|steps| steps.len() as f64).collect();
        let gui_steps = footage.spans().map(|steps| steps.filter(is_gui).count() as f64);
        let gui_shares = gui_steps.zip(&lengths).map(|(gui, all)| gui / all).collect();
        let game = Manifest::read(&film.recording())?.game;
        Ok(Self { name: film.name(), game, footage, lengths, gui_shares })
    }

    fn examples<'a>(&'a self, features: &'a Features) -> Examples<'a> {
        Examples { take: self, features, targets: self.gui_shares.clone() }
    }

    fn judge(&self, weights: &Weights) -> Verdict {
        let weights = WeightSet { with_log: weights.clone(), without_log: weights.clone() };
        GameModel::fit(&[&self.footage], &weights).expect("a film has pictures").1.remove(0)
    }

    fn shares_right(&self, verdict: &Verdict) -> Vec<f64> {
        let pairs = verdict.guesses.iter().zip(&self.gui_shares);
        pairs.map(|(guess, &gui)| if guess.mode == Mode::Gui { gui } else { 1.0 - gui }).collect()
    }

    fn score(&self, verdict: &Verdict) -> String {
        let [mut truly, mut labelled, mut both] = [0.0; 3];
        for ((guess, steps), gui) in verdict.guesses.iter().zip(&self.lengths).zip(&self.gui_shares)
        {
            let labelled_steps = if guess.mode == Mode::Gui { *steps } else { 0.0 };
            truly += steps * gui;
            labelled += labelled_steps;
            both += labelled_steps * gui;
        }
        match truly > 0.0 {
            true => format!("GUI F1 {:.3}", 2.0 * both / (truly + labelled)),
            false => format!("labelled GUI {:.3}", labelled / self.lengths.iter().sum::<f64>()),
        }
    }
}

fn fit_and_rescale(all: &[Examples], left_out: Option<&str>) -> Regression {
    let shrunk = fit(all, left_out, STRONG_PENALTY);
    let logits = |own: &Examples| Features([("logit", shrunk.logits(own.features))].into());
    let logits: Vec<Features> = all.iter().map(logits).collect();
    let examples = all.iter().zip(&logits).map(|(own, logits)| own.take.examples(logits));
    let outer = fit(&examples.collect::<Vec<_>>(), left_out, WEAK_PENALTY);
    let slope = outer.weights["logit"];
    let weights = shrunk.weights.into_iter().map(|(name, weight)| (name, rounded(slope * weight)));
    Regression { bias: rounded(outer.bias + slope * shrunk.bias), weights: weights.collect() }
}

fn rounded(weight: f32) -> f32 {
    (weight * 1000.0).round() / 1000.0
}

/// Fits a logistic regression with no negative weight, by coordinate descent with Newton's steps.
/// Every game but the one `left_out` counts alike, and so does every take of a game.
fn fit(all: &[Examples], left_out: Option<&str>, penalty: f64) -> Regression {
    let all: Vec<_> = all.iter().filter(|own| Some(&*own.take.game) != left_out).collect();
    let mut shares = Vec::new();
    for Examples { take, .. } in &all {
        let takes_of_game = all.iter().filter(|other| other.take.game == take.game).count() as f64;
        let steps: f64 = take.lengths.iter().sum();
        shares.extend(take.lengths.iter().map(|length| length / steps / takes_of_game));
    }
    let total: f64 = shares.iter().sum();
    let mean = |value: &dyn Fn(usize) -> f64| {
        shares.iter().enumerate().map(|(row, share)| share * value(row)).sum::<f64>() / total
    };
    let targets: Vec<f64> = all.iter().flat_map(|own| own.targets.clone()).collect();
    let centred = |&name: &&'static str| {
        let values: Vec<f64> =
            all.iter().flat_map(|own| &own.features.0[name]).map(|&own| own.into()).collect();
        let centre = mean(&|row| values[row]);
        (name, centre, values.iter().map(|value| value - centre).collect::<Vec<_>>())
    };
    let columns: Vec<_> = all[0].features.0.keys().map(centred).collect();

    let mut logits = vec![0.0; targets.len()];
    // Returns the weight after one step, and updates the logits to match.
    let mut descend = |values: &[f64], weight: f64, penalty: f64, least: f64| {
        let probs: Vec<f64> =
            logits.iter().map(|logit: &f64| 1.0 / (1.0 + (-logit).exp())).collect();
        let slope = mean(&|row| (probs[row] - targets[row]) * values[row]) + penalty * weight;
        let curvature =
            mean(&|row| probs[row] * (1.0 - probs[row]) * values[row].powi(2)) + penalty;
        let next = (weight - slope / (curvature + 1e-9)).max(least);
        logits.iter_mut().zip(values).for_each(|(logit, value)| *logit += (next - weight) * value);
        next
    };
    let penalties: Vec<f64> =
        columns.iter().map(|(_, _, values)| penalty * mean(&|row| values[row].powi(2))).collect();
    let ones = vec![1.0; targets.len()];
    let mut weights = vec![0.0; columns.len()];
    let mut bias = 0.0;
    for _ in 0..SWEEPS {
        bias = descend(&ones, bias, 0.0, f64::MIN);
        for (index, (_, _, values)) in columns.iter().enumerate() {
            weights[index] = descend(values, weights[index], penalties[index], 0.0);
        }
    }

    let offset: f64 =
        columns.iter().zip(&weights).map(|((_, centre, _), weight)| centre * weight).sum();
    let named = columns
        .iter()
        .zip(weights)
        .map(|((name, ..), weight)| (name.to_string(), rounded(weight as f32)));
    Regression { bias: rounded((bias - offset) as f32), weights: named.collect() }
}
