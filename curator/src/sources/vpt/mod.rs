//! Reads OpenAI's VPT contractor recordings: a log of one JSON row for each tick, beside an MP4.
//!
//! Row *i* describes frame *i*, and its input produces frame *i* + 1, so they pair by index.

mod frames;
mod log;
mod steps;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use chrono::{DateTime, Datelike, NaiveDate};
use playtrace_media::arrow_cursor;
use playtrace_schemas::{MILLISECOND_NS, Mode, Rate};

use super::support::{READER_REVISION, id_from, paths::has_extension, recorded_on, stepped::Rows};
use crate::timeline::{Emit, GAP_NS, Input, RepairLog, Source, SourceInfo, Sprite, left_out};
use log::{RATE, Row};
use steps::VIDEO_SIZE;

pub const VPT: &str = "vpt";

pub const GAME: &str = "minecraft";

/// Returns the log that `file` is, or is the video of, and `None` if it is neither.
pub fn log_for(file: &Path) -> Option<PathBuf> {
    match has_extension(file, "jsonl") {
        true => Some(file.into()),
        false => sibling(file, "jsonl").filter(|_| has_extension(file, "mp4")),
    }
}

/// Whether a file met while searching a folder is the log of a VPT recording, even a broken one.
pub fn is_likely_log(file: &Path) -> bool {
    let is_evident = || sibling(file, "mp4").is_some() || log::looks_like_a_log(file);
    has_extension(file, "jsonl") && (RecordingName::parse(file).is_some() || is_evident())
}

/// Returns the tester's alias, if the file is named as VPT's recorder names its own.
pub fn tester_in_name(file: &Path) -> Option<String> {
    RecordingName::parse(file).map(|name| name.alias)
}

fn sibling(file: &Path, extension: &str) -> Option<PathBuf> {
    let spellings = [extension, &extension.to_uppercase()].map(|ext| file.with_extension(ext));
    spellings.into_iter().find(|path| path.is_file())
}

/// A log is held whole, since the recorder starts a new one after 6,000 rows.
pub struct Vpt(pub PathBuf);

impl Input for Vpt {
    fn path(&self) -> &Path {
        &self.0
    }

    fn cache_key(&self) -> String {
        format!("{READER_REVISION}, GUI scale {}", gui_scale(&self.0))
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        Ok([self.0.clone()].into_iter().chain(sibling(&self.0, "mp4")).collect())
    }

    fn open(
        &self,
        rate: Option<Rate>,
        repairs: &mut RepairLog,
    ) -> Result<(SourceInfo, Source<'_>)> {
        let rows = log::read(&self.0, repairs)?;
        let name = RecordingName::parse(&self.0);
        let rate = rate.unwrap_or(RATE);
        let content_id = id_from("vpt", &serde_json::to_vec(&rows)?);
        let id = name.as_ref().map_or(&content_id, |name| &name.whole).clone();
        // A pause writes no rows, so a step's time says little of the wall clock's, and only the day is kept.
        let logged = rows.iter().find_map(|row| DateTime::from_timestamp_millis(row.milli? as i64));
        let logged_day = logged.map(|time| time.date_naive()).filter(|day| day.year() > 2000);
        let day = logged_day.or(name.as_ref().and_then(|name| name.day));
        let info = SourceInfo {
            content_id: Some(content_id),
            game: GAME.into(),
            details: recorded_on(day),
            tester: name.map(|name| name.alias).unwrap_or_default(),
            has_video: sibling(&self.0, "mp4").is_some(),
            state_slots: steps::STATE_SLOTS.iter().map(|&slot| slot.into()).collect(),
            ..SourceInfo::new(VPT, id, rate)
        };
        Ok((info, Box::new(move |repairs, emit| self.read(&rows, rate, repairs, emit))))
    }
}

impl Vpt {
    fn read(
        &self,
        rows: &[Row],
        rate: Rate,
        repairs: &mut RepairLog,
        emit: &mut Emit,
    ) -> Result<()> {
        let gui_scale = gui_scale(&self.0);
        let steps = steps::from_rows(rows, gui_scale, repairs);
        let frames = sibling(&self.0, "mp4").map(|video| frames::pair(&video, rows, repairs));
        let episodes =
            rows.chunk_by(|row, next| pause_ns(row, next).is_none() && !skips_ticks(row, next));
        let gaps = rows.windows(2).filter(|pair| skips_ticks(&pair[0], &pair[1])).count();
        let explanation = "its log lacks the rows of some ticks; episodes ended there";
        repairs.count_loss("tick_gap", gaps, explanation);
        let episode_lengths = episodes.map(<[Row]>::len).collect();
        for pause_ns in rows.windows(2).filter_map(|pair| pause_ns(&pair[0], &pair[1])) {
            repairs.leave_out(left_out::PAUSED, pause_ns - RATE.start_ns(1));
        }
        let sprite = Sprite { image: Arc::new(arrow_cursor()), window: VIDEO_SIZE };
        let video_name =
            self.0.with_extension("mp4").file_name().unwrap_or_default().display().to_string();
        let rows =
            Rows { steps, episode_lengths, rate: RATE, frames: frames.transpose()?, video_name };
        rows.emit_at(rate, repairs, &mut |mut source_step| {
            if source_step.step.mode == Some(Mode::Gui) {
                source_step.sprite = Some(sprite.clone());
                source_step.signals.motion_scale = Some(gui_scale as f32);
            }
            emit(source_step)
        })
    }
}

/// Ticks vary in length and a pause writes nothing, so the wall clock only finds gaps.
fn pause_ns(row: &Row, next: &Row) -> Option<i64> {
    let elapsed_ns = ((next.milli? - row.milli?) * MILLISECOND_NS as f64) as i64;
    (elapsed_ns > GAP_NS).then_some(elapsed_ns)
}

/// Whether the log has lost the rows between these two.
fn skips_ticks(row: &Row, next: &Row) -> bool {
    row.tick.zip(next.tick).is_some_and(|(tick, next)| next.saturating_sub(tick) > 1)
}

/// What a log's path says: `<version>/<alias>-<session>-<YYYYMMDD>-<HHMMSS>.jsonl`.
struct RecordingName {
    /// Only the whole name is unique: session ids recur under several aliases.
    whole: String,
    alias: String,
    day: Option<NaiveDate>,
}

impl RecordingName {
    fn parse(file: &Path) -> Option<Self> {
        // File managers and browsers name a copy `NAME (1)`, `NAME - Copy` or `NAME copy`.
        let whole = file.file_stem()?.to_str()?.split([' ', '(']).next()?;
        // Aliases contain hyphens, so the name is read from the right.
        let [time, date, session, alias] = whole.rsplitn(4, '-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let has_digits = |text: &str, length, radix| {
            text.len() == length && text.chars().all(|c| c.is_digit(radix))
        };
        let day = NaiveDate::parse_from_str(date, "%Y%m%d").ok();
        (has_digits(time, 6, 10) && has_digits(date, 8, 10) && has_digits(session, 12, 16))
            .then(|| Self { whole: whole.into(), alias: alias.into(), day })
    }
}

/// Some versions of the recorder ran at another GUI scale. This factor gives the usual units.
fn gui_scale(log: &Path) -> f64 {
    match log.parent().and_then(|folder| folder.file_name()?.to_str()) {
        Some("5.7" | "5.8") => 0.5,
        Some("6.7" | "6.8" | "6.9") => 2.0,
        _ => 1.0,
    }
}
