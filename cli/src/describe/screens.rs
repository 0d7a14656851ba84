//! A corpus's screens, and the warning that some games' labels are doubtful, as text.

use std::path::{Path, PathBuf};

use playtrace_cli::output::{one_line, say};
use playtrace_schemas::{
    corpus::{CorpusSummary, DoubtfulGame, ScreenLabel, ScreenSummary},
    folder::is_remote,
};
use serde::Serialize;

use super::corpus::{LISTED_NAMES, columns};

#[derive(Serialize)]
pub struct ListedScreen<'a> {
    #[serde(flatten)]
    pub summary: ScreenSummary<'a>,
    /// An answer that is saved, and that the tables and the other fields do not have yet.
    pub pending_answer: Option<ScreenLabel>,
    /// The file that `--pictures` wrote.
    pub picture: Option<PathBuf>,
}

pub fn list(screens: &[ListedScreen], corpus: &Path) -> String {
    if screens.is_empty() {
        return "no screens".into();
    }
    let row = |ListedScreen { summary, pending_answer, .. }: &ListedScreen| {
        let screen = summary.screen;
        let state = match pending_answer {
            Some(ScreenLabel { mode, .. }) => format!("answered {}, not applied", mode.name()),
            None if screen.answered => "answered".into(),
            None => "guessed".into(),
        };
        let name = pending_answer.as_ref().map_or(&screen.name, |answer| &answer.name);
        [
            screen.id.clone(),
            summary.game.into(),
            name.as_deref().unwrap_or("-").into(),
            screen.mode.name().into(),
            format!("{:.2}", screen.confidence),
            format!("{:5.1}%", 100.0 * summary.share),
            state,
            screen.example.episode_id.clone(),
            screen.example.step.to_string(),
        ]
    };
    let heading =
        ["id", "game", "name", "mode", "confidence", " share", "state", "example episode", "step"];
    let table =
        columns([heading.map(String::from)].into_iter().chain(screens.iter().map(row)).collect());
    let corpus = one_line(corpus.display());
    let look = match screens[0].picture.as_deref().and_then(Path::parent) {
        Some(folder) => format!("Each screen's picture is ID.png in {}.", folder.display()),
        None => "Add --pictures DIR to get a picture of each screen.".into(),
    };
    format!(
        "{table}\nWithin each game, the screens that are most worth checking come first.\n{look}\n\
         To settle a screen in all recordings, run\n  \
         playtrace correct {corpus} --screen ID --mode gameplay|gui [--name TEXT]"
    )
}

/// Says why some games have no screens, and how to get them.
pub fn note_missing(games: &[&str], corpus: &Path) {
    if !games.is_empty() {
        say(&format!(
            "there are no screens for {}. If an older playtrace labelled the corpus, run `playtrace \
             curate --out {}` to find them. A game has none if it has no pictures, or if its \
             engine logs its modes. A corpus of version 1 gets them when you curate its sources again",
            first_few(games.iter().map(one_line)),
            corpus.display()
        ));
    }
}

pub fn warn_if_doubtful(CorpusSummary { doubtful_games, .. }: &CorpusSummary, corpus: &Path) {
    if doubtful_games.is_empty() {
        return;
    }
    let games = doubtful_games.iter().map(|DoubtfulGame { game, expected_error_share: share }| {
        format!("{} (about {:.0}% of its steps may be wrong)", one_line(game), 100.0 * share)
    });
    // The studio opens only folders on a disk.
    let in_studio = match is_remote(corpus) {
        true => String::new(),
        false => format!("open Review in `playtrace studio {}`, or ", corpus.display()),
    };
    let corpus = corpus.display();
    say(&format!(
        "warning: the gameplay and GUI labels are doubtful in {}. Check the first screens of each \
         game: {in_studio}run `playtrace list {corpus} screens` and answer with `playtrace correct \
         {corpus} --screen ID --mode MODE`",
        first_few(games)
    ));
}

fn first_few(names: impl ExactSizeIterator<Item = String>) -> String {
    let rest = names.len().saturating_sub(LISTED_NAMES);
    let listed = names.take(LISTED_NAMES).collect::<Vec<_>>().join(", ");
    if rest == 0 { listed } else { format!("{listed} and {rest} more") }
}
