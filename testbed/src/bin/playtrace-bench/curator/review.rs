//! Measures a game's labels as a reviewer meets them: at first, after answering five questions about
//! screens, and after true corrections.

use std::{collections::BTreeMap, ops::Range, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use playtrace_schemas::{Mode, corpus::Step, document::Document, recording::Manifest};
use playtrace_testbed::{Corpus, Film, Score, copy_folder, run};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;

use super::planted::UNKNOWN_GAME;
use crate::support::playtrace_executable;

const ANSWERS: usize = 5;
const CORRECTIONS: usize = 3;
const RANDOM_CORRECTIONS: usize = 12;
/// The length of a random correction is a power of two, up to this exponent.
const MAX_LENGTH_BITS: u32 = 7;
const CONFIDENCE_BANDS: [Range<f32>; 4] = [0.5..0.8, 0.8..0.95, 0.95..0.985, 0.985..1.01];

/// A corpus of all the films of one game, with the true mode of each step.
struct Review {
    folder: TempDir,
    playtrace: PathBuf,
    corpus: Corpus,
    truth: Vec<Mode>,
}

pub fn review(films: &[Film]) -> Result<()> {
    let mut games = BTreeMap::<String, Vec<&Film>>::new();
    for film in films {
        games.entry(Manifest::read(&film.recording())?.game).or_default().push(film);
    }
    println!(
        "game             steps  screens  GUI F1  5 answers  3 corrections  worst loss  warned"
    );
    let mut sums = [0.0; 3];
    let mut outcomes = Vec::new();
    for (game, films) in &games {
        let first = Review::curate(films)?;
        let scores = [first.f1(), first.copy()?.answer()?, first.copy()?.correct_longest()?];
        let loss = first.copy()?.correct_at_random()?;
        println!(
            "{game:15} {:6} {:8} {:7.3} {:10.3} {:14.3} {loss:11.3} {:>7}",
            first.truth.len(),
            first.corpus.manifest.screens().len(),
            scores[0],
            scores[1],
            scores[2],
            first.is_doubted()?,
        );
        sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score / games.len() as f64);
        let steps = first.corpus.steps.iter().enumerate();
        outcomes.extend(steps.map(|(row, step)| (step.mode_confidence, first.is_wrong(row))));
    }
    println!("{:31} {:7.3} {:10.3} {:14.3}", "mean", sums[0], sums[1], sums[2]);
    print_calibration(outcomes);
    Ok(())
}

/// Each outcome is a step's confidence, and whether its label is wrong.
fn print_calibration(mut outcomes: Vec<(f32, bool)>) {
    let errors = |outcomes: &[(f32, bool)]| outcomes.iter().filter(|own| own.1).count() as f64;
    // Among equally confident steps, the wrong ones come last.
    outcomes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let share = errors(&outcomes[..outcomes.len() / 10]) / errors(&outcomes).max(1.0);
    println!("the least confident tenth of the steps has {:.1}% of the errors", 100.0 * share);
    for band in CONFIDENCE_BANDS {
        let inside: Vec<_> = outcomes.iter().copied().filter(|own| band.contains(&own.0)).collect();
        let count = inside.len().max(1) as f64;
        let claimed = inside.iter().map(|own| f64::from(own.0)).sum::<f64>() / count;
        let right = 1.0 - errors(&inside) / count;
        println!("{:7} steps claim {claimed:.3}, and {right:.3} are right", inside.len());
    }
}

impl Review {
    fn curate(films: &[&Film]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let playtrace = playtrace_executable()?;
        let mut curate = Command::new(&playtrace);
        curate.arg("curate").args(films.iter().map(|film| film.recording()));
        run(curate.args(["--game", UNKNOWN_GAME, "--out"]).arg(folder.path()))?;
        let corpus = Corpus::read(folder.path())?;
        let ids = films.iter().map(|film| Ok(Manifest::read(&film.recording())?.id));
        let ids: Vec<String> = ids.collect::<Result<_>>()?;
        let true_mode = |step: &Step| {
            let film = films[ids.iter().position(|id| step.episode_id.starts_with(id))?];
            film.is_gui_at(step.frame_t_ns?).map(Mode::gui_if)
        };
        let truth: Option<_> = corpus.steps.iter().map(true_mode).collect();
        Ok(Self {
            folder,
            playtrace,
            truth: truth.context("a step's picture has no truth")?,
            corpus,
        })
    }

    fn copy(&self) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        copy_folder(self.folder.path(), folder.path())?;
        let corpus = Corpus::read(folder.path())?;
        Ok(Self { folder, playtrace: self.playtrace.clone(), corpus, truth: self.truth.clone() })
    }

    fn is_wrong(&self, row: usize) -> bool {
        self.corpus.steps[row].mode != Some(self.truth[row])
    }

    fn f1(&self) -> f64 {
        let truth: Vec<bool> = self.truth.iter().map(|&mode| mode == Mode::Gui).collect();
        Score::for_episode(&truth, &self.corpus.column(|step| step.mode == Some(Mode::Gui))).f1()
    }

    fn is_doubted(&self) -> Result<bool> {
        let mut inspect = Command::new(&self.playtrace);
        let json = run(inspect.arg("inspect").arg(self.folder.path()).arg("--json"))?;
        let summary: serde_json::Value = serde_json::from_slice(&json)?;
        Ok(summary["doubtful_games"].as_array().is_some_and(|games| !games.is_empty()))
    }

    /// Answers the first questions with the true mode of the one picture that each shows.
    fn answer(mut self) -> Result<f64> {
        let screens = self.corpus.manifest.screens().into_iter().take(ANSWERS);
        for screen in screens.map(|summary| summary.screen.clone()).collect::<Vec<_>>() {
            let example = (&screen.example.episode_id, screen.example.step);
            let row =
                self.corpus.steps.iter().position(|own| (&own.episode_id, own.step) == example);
            self.correct(
                &["--screen", &screen.id],
                self.truth[row.context("an example is no step")?],
            )?;
        }
        Ok(self.f1())
    }

    fn correct_longest(mut self) -> Result<f64> {
        for _ in 0..CORRECTIONS {
            let runs = self.runs(|row| self.is_wrong(row)).into_iter();
            let longest = runs.filter(|run| self.is_wrong(run.start)).max_by_key(Range::len);
            longest.map(|run| self.correct_rows(run)).transpose()?;
        }
        Ok(self.f1())
    }

    /// Returns the furthest that F1 falls below its best so far. Half of the corrections begin at a
    /// wrong step, since those are the ones that teach.
    fn correct_at_random(mut self) -> Result<f64> {
        let mut random = StdRng::seed_from_u64(0);
        let runs = self.runs(|_| true);
        let mut best = self.f1();
        let mut loss = 0.0_f64;
        for number in 0..RANDOM_CORRECTIONS {
            let rows = (0..self.truth.len()).filter(|&row| number % 2 == 0 || self.is_wrong(row));
            let rows: Vec<usize> = rows.collect();
            let Some(&start) = rows.get(random.random_range(0..rows.len().max(1))) else {
                continue;
            };
            let run =
                runs.iter().find(|run| run.contains(&start)).context("runs cover every row")?;
            self.correct_rows(
                start..run.end.min(start + (1 << random.random_range(0..=MAX_LENGTH_BITS))),
            )?;
            best = best.max(self.f1());
            loss = loss.max(best - self.f1());
        }
        Ok(loss)
    }

    /// Splits the rows into runs that have one episode, one true mode and one `key`.
    fn runs(&self, key: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
        let rows: Vec<usize> = (0..self.truth.len()).collect();
        let describe = |row: usize| (&self.corpus.steps[row].episode_id, self.truth[row], key(row));
        let runs = rows.chunk_by(|&a, &b| describe(a) == describe(b));
        runs.map(|run| run[0]..run[0] + run.len()).collect()
    }

    fn correct_rows(&mut self, rows: Range<usize>) -> Result<()> {
        let Step { episode_id, step, .. } = self.corpus.steps[rows.start].clone();
        let steps = format!("{step}-{}", step as usize + rows.len() - 1);
        self.correct(&["--episode", &episode_id, "--steps", &steps], self.truth[rows.start])
    }

    fn correct(&mut self, target: &[&str], mode: Mode) -> Result<()> {
        let mut correct = Command::new(&self.playtrace);
        run(correct
            .arg("correct")
            .arg(self.folder.path())
            .args(target)
            .args(["--mode", mode.name()]))?;
        self.corpus = Corpus::read(self.folder.path())?;
        Ok(())
    }
}
