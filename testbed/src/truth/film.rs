//! Recordings of real games with the true mode of every frame, and the curator's score on them.
//!
//! The game itself draws a magenta marker in its top left corner, on the very frames with a menu.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Picture, Video};
use playtrace_schemas::{
    MILLISECOND_NS, Rect, Size,
    document::Document,
    profile::Region,
    recording::{self, Manifest},
};

use super::score::Score;
use crate::{
    fixtures::files::{Corpus, reencode},
    games::{doom::Doom, launch::Game, minetest::Minetest},
    system::{controls::Controls, display::Display, process::start_recorder},
    testers::{doom::DOOM, menus::visit_menus, minetest::MINETEST},
};

const RECORDING: &str = "recording";
const TRUTH: &str = "truth.json";
/// The marker's whole macroblock is hidden, since compression smears the marker over it.
const MARKER_CORNER: Size = Size::new(16, 16);
/// This is half of the marker, and more than either game ever shows of its colour.
const MIN_MARKER_PIXELS: usize = 50;

/// A folder with an ordinary `recording`, and beside it `truth.json`.
pub struct Film {
    pub folder: PathBuf,
    /// Each kept frame's capture time, and whether it shows a menu.
    truth: Vec<(i64, bool)>,
}

impl Film {
    /// A step of a plain video may show a frame that is stamped this much after its `frame_t_ns`.
    pub const VIDEO_ROUNDING_NS: i64 = 2 * MILLISECOND_NS;

    /// Has `playtrace` record a tester who enters or leaves a menu `transitions` times.
    pub fn record(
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
        let record = |display: &Display, repertoire| {
            let mut command = Command::new(playtrace);
            command.args(["record", "--window", game.name()]).env("DISPLAY", &display.name);
            let _recorder = start_recorder(&mut command, &marked)?;
            let mut input = display.connect()?.injector()?;
            visit_menus(Controls::new(&mut *input, seed), repertoire, visits)
        };
        match game {
            Game::Doom => record(&Doom::start(seed)?.display, &DOOM)?,
            Game::Minetest => record(&Minetest::start_varied(seed)?.display, &MINETEST)?,
        }
        let truth = read_and_hide_marker(&marked, &recording)?;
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

    /// Copies the film's first five minutes of video to a place where it has no log. Returns the
    /// capture time of its first frame.
    pub fn copy_video(&self, to: &Path) -> Result<i64> {
        fs_err::create_dir_all(to.with_file_name(""))?;
        fs_err::copy(recording::video_segment(&self.recording(), 0), to)?;
        let first_ns = *Video::open(to)?.times_ns().first().context("the film has no frame")?;
        Ok(Manifest::read(&self.recording())?.time_of_video_ms(first_ns / MILLISECOND_NS))
    }

    /// Curates the film, as the game `game` if that is given, and scores the labels of its modes.
    pub fn score(&self, playtrace: &Path, game: Option<&str>) -> Result<Score> {
        let corpus = Corpus::curate(playtrace, &[self.recording()], game)?;
        Score::measure(&corpus.steps, |frame_t_ns| self.is_gui_at(frame_t_ns))
    }

    /// Returns the true mode of the picture that was captured at this time.
    pub fn is_gui_at(&self, frame_t_ns: i64) -> Option<bool> {
        let so_far = self.truth.partition_point(|&(t_ns, _)| t_ns <= frame_t_ns);
        self.truth[..so_far].last().map(|&(_, is_gui)| is_gui)
    }
}

/// Copies the `marked` recording to `clean`, with the marker's corner black in every frame.
/// Returns each frame's capture time, and whether it had the marker.
fn read_and_hide_marker(marked: &Path, clean: &Path) -> Result<Vec<(i64, bool)>> {
    let manifest = Manifest::read(marked)?;
    let mut truth = Vec::new();
    reencode(marked, clean, |video_ns, mut picture, _| {
        let video_ms = video_ns / MILLISECOND_NS;
        truth.push((manifest.time_of_video_ms(video_ms), shows_marker(&picture)));
        let corner = Region::from_pixels(Rect::at([0, 0], MARKER_CORNER), picture.size());
        picture.black_out(corner.context("a segment is empty")?);
        ensure!(!shows_marker(&picture), "the marker is outside its corner at {video_ms} ms");
        Ok(picture)
    })?;
    Ok(truth)
}

/// Looks everywhere, so that a misplaced marker is found too. Doom tints its whole picture
/// when something is picked up, hence the wide margins.
fn shows_marker(picture: &Picture) -> bool {
    let is_magenta = |rgb: &&[u8]| rgb[0] > 200 && rgb[1] < 110 && rgb[2] > 150;
    picture.to_rgb().chunks_exact(3).filter(is_magenta).count() >= MIN_MARKER_PIXELS
}
