//! Recordings of real games with the true mode of every frame, and the curator's score on them.

mod marker;
mod score;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

pub use score::Score;

use crate::{
    Corpus, Display, Doom, Game, Minetest, Owned,
    tester::{DOOM_HABITS, Hands, MINETEST_HABITS, visit_menus},
    wait_for,
};

const RECORDING: &str = "recording";
const TRUTH: &str = "truth.json";

/// A folder with an ordinary `recording`, and beside it `truth.json`.
pub struct Film {
    pub folder: PathBuf,
    /// Each kept frame's capture time, and whether it shows a menu.
    truth: Vec<(i64, bool)>,
}

impl Film {
    /// Has the `playtrace` executable record a tester who enters or leaves a menu `transitions` times.
    pub fn shoot(
        playtrace: &Path,
        game: Game,
        seed: u64,
        transitions: usize,
        folder: &Path,
    ) -> Result<Self> {
        let recording = folder.join(RECORDING);
        ensure!(!recording.exists(), "{} exists; choose a new folder", recording.display());
        let scratch = tempfile::tempdir()?;
        let marked = scratch.path().join(RECORDING);
        let visits = transitions.div_ceil(2);
        let record = |display: &Display, habits| {
            let _recorder = start_recorder(playtrace, display, game, &marked)?;
            visit_menus(Hands::new(&mut *display.connect()?.injector()?, seed), habits, visits)
        };
        match game {
            Game::Doom => record(&Doom::start(seed)?.display, &DOOM_HABITS)?,
            Game::Minetest => record(&Minetest::start_varied(seed)?.display, &MINETEST_HABITS)?,
        }
        let truth = marker::read_and_hide(&marked, &recording)?;
        let marked_visits = truth.windows(2).filter(|pair| !pair[0].1 && pair[1].1).count();
        ensure!(
            marked_visits == visits,
            "the marker shows {marked_visits} of the tester's {visits} visits to menus; \
             either this version of the game draws it elsewhere, or the machine is too busy"
        );
        fs_err::write(folder.join(TRUTH), serde_json::to_string(&truth)?)?;
        Ok(Self { folder: folder.into(), truth })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(TRUTH);
        let truth = serde_json::from_slice(&fs_err::read(&path)?)
            .with_context(|| format!("{} is no list of [frame_t_ns, is_gui]", path.display()))?;
        Ok(Self { folder: folder.into(), truth })
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or(self.folder.as_os_str()).to_string_lossy().into()
    }

    pub fn recording(&self) -> PathBuf {
        self.folder.join(RECORDING)
    }

    /// Has the `playtrace` executable curate it, under the name `game` if there is one.
    pub fn score(&self, playtrace: &Path, game: Option<&str>) -> Result<Score> {
        let corpus = tempfile::tempdir()?;
        let mut curate = Command::new(playtrace);
        curate.arg("curate").arg(self.recording()).arg("--out").arg(corpus.path());
        curate.args(game.iter().flat_map(|name| ["--game", name]));
        let curated = curate.output().with_context(|| cannot_start(playtrace))?;
        ensure!(curated.status.success(), "{}", String::from_utf8_lossy(&curated.stderr));
        Score::of(&Corpus::read(corpus.path())?.steps, |frame_t_ns| self.is_gui_at(frame_t_ns))
    }

    fn is_gui_at(&self, frame_t_ns: i64) -> Option<bool> {
        let so_far = self.truth.partition_point(|&(t_ns, _)| t_ns <= frame_t_ns);
        self.truth[..so_far].last().map(|&(_, is_gui)| is_gui)
    }
}

fn start_recorder(playtrace: &Path, display: &Display, game: Game, out: &Path) -> Result<Owned> {
    let mut record = Command::new(playtrace);
    record.args(["record", "--window", game.name(), "--out"]).arg(out);
    let recorder = record.env("DISPLAY", &display.name).stdin(Stdio::null()).spawn();
    let mut recorder = Owned(recorder.with_context(|| cannot_start(playtrace))?);
    wait_for("the recording to start", || {
        ensure!(recorder.0.try_wait()?.is_none(), "the recorder quit at once");
        Ok(out.join("recording.json").exists())
    })?;
    Ok(recorder)
}

fn cannot_start(playtrace: &Path) -> String {
    format!("cannot start {}", playtrace.display())
}
