//! The first part of Review: each game's screens, with what has been answered for them.

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, DoubtfulGame, Entry, Manifest, ScreenLabel, ScreenSummary},
};
use serde::Serialize;

use super::{
    reader::{corpus_version, footage_digest, revision},
    state::Corpus,
};

const QUESTIONS_PER_GAME: usize = 5;

#[derive(Serialize)]
pub struct Questions {
    games: Vec<Game>,
    version: String,
}

#[derive(Serialize)]
struct Game {
    name: String,
    /// The one that is most worth asking about comes first.
    screens: Vec<ScreenRow>,
}

#[derive(Serialize)]
struct ScreenRow {
    id: String,
    /// The label is the one that the screen will have once the saved corrections are applied.
    #[serde(flatten)]
    label: ScreenLabel,
    /// The mode that the tables have now, and its confidence.
    table_mode: Mode,
    confidence: f32,
    share: f64,
    state: State,
    /// Whether this is one of its game's questions. The other screens may be left unanswered.
    is_asked: bool,
    episode_id: String,
    step: u32,
    footage: String,
    revision: String,
}

/// Only `Unanswered` and `Applied` are what the tables say. The other states wait for Apply.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Unanswered,
    Confirmed,
    Flipped,
    Applied,
    /// The tables have an answer that has since been removed.
    Removed,
}

pub fn questions(corpus: &Corpus) -> Result<Questions> {
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let screens = manifest.screens();
    let by_game = screens.chunk_by(ScreenSummary::is_same_game);
    Ok(Questions {
        games: by_game.map(|screens| game(screens, &manifest, &corrections)).collect(),
        version: corpus_version(&manifest, &corrections),
    })
}

fn game(screens: &[ScreenSummary], manifest: &Manifest, corrections: &Corrections) -> Game {
    // Applied answers count among a game's questions, unless its labels are doubtful even so.
    let answered = screens.iter().filter(|summary| summary.screen.answered).count();
    let mut questions_left = match DoubtfulGame::from_screens(screens) {
        Some(_) => QUESTIONS_PER_GAME,
        None => QUESTIONS_PER_GAME.saturating_sub(answered),
    };
    let may_be_answered_elsewhere = has_answer_on_no_example(screens, manifest, corrections);
    let row = |summary: &ScreenSummary| {
        let ScreenSummary { screen, entry, share, .. } = *summary;
        let is_removed = || {
            summary.saved_answer(corrections).is_none()
                && !corrections.are_applied_to(entry)
                && !may_be_answered_elsewhere
        };
        let state = match summary.pending_answer(corrections) {
            Some(answer) if answer.mode == screen.mode => State::Confirmed,
            Some(_) => State::Flipped,
            None if !screen.answered => State::Unanswered,
            None if is_removed() => State::Removed,
            None => State::Applied,
        };
        let is_new_question = !screen.answered && questions_left > 0;
        questions_left -= usize::from(is_new_question);
        ScreenRow {
            id: screen.id.clone(),
            label: summary.label(corrections),
            table_mode: screen.mode,
            confidence: screen.confidence,
            share,
            state,
            is_asked: is_new_question || screen.answered,
            episode_id: screen.example.episode_id.clone(),
            step: screen.example.step,
            footage: footage_digest(entry),
            revision: revision(entry, corrections),
        }
    };
    Game { name: screens[0].game.into(), screens: screens.iter().map(row).collect() }
}

/// Whether some answer of the game lies on a step that is no screen's example. More recordings can
/// regroup the screens, and such an answer still settles whichever screen its step now shows.
fn has_answer_on_no_example(
    screens: &[ScreenSummary],
    manifest: &Manifest,
    corrections: &Corrections,
) -> bool {
    let game = screens[0].game.to_lowercase();
    let has_one = |entry: &Entry| {
        let mut answers =
            corrections.for_recording(&entry.id).iter().filter(|line| line.screen.is_some());
        answers.any(|answer| !entry.screens.iter().any(|screen| answer.covers(screen.example.t_ns)))
    };
    manifest.recordings.iter().filter(|entry| entry.game.to_lowercase() == game).any(has_one)
}
