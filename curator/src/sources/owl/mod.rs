//! OWL Control's recordings: a folder with `inputs.csv`, an MP4, and `metadata.json` unless it
//! crashed. Video time is a row's timestamp less that of `VIDEO_START`.

mod events;
mod log;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    MILLISECOND_NS, Rate, SECOND_NS,
    corpus::{DEFAULT_RATE, Player, flag},
    recording::{Event, EventKind, FrameStatus},
    text,
};
use serde::Deserialize;

use super::{
    id_from,
    merge::{CLOCK_EXPLANATION, CLOCK_WENT_BACK, goes_back, latest, merged},
    paths::{has_extension, is_hidden},
};
use crate::{
    align::{BLIND_INPUT, Rates, align, has_capture_gap},
    timeline::{Emit, Input, Repairs, Source, SourceInfo, UNKNOWN_GAME},
};
use events::Converter;
use log::Log;

pub const LOG: &str = "inputs.csv";
const VIDEO: &str = "recording.mp4";
const METADATA: &str = "metadata.json";
const FPS: Rate = Rate::hz(60);
/// OBS goes on recording for a moment after the log has ended.
const VIDEO_OVERRUN_NS: i64 = 2 * SECOND_NS;

pub struct Owl(pub PathBuf);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    game_exe: Option<String>,
    /// Version 0.1 has hyphens in these names, and may lack the second value.
    #[serde(alias = "session-id")]
    session_id: String,
    #[serde(alias = "hardware-id")]
    hardware_id: Option<String>,
}

impl Input for Owl {
    fn path(&self) -> &Path {
        &self.0
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let logs = [LOG, METADATA].map(|name| self.0.join(name));
        Ok(logs.into_iter().filter(|file| file.is_file()).chain(self.video()?).collect())
    }

    fn open(&self, rate: Option<Rate>, repairs: &mut Repairs) -> Result<(SourceInfo, Source<'_>)> {
        let (metadata, rate) = (self.metadata(repairs)?, rate.unwrap_or(DEFAULT_RATE));
        let first_ns = Log::open(&self.0.join(LOG))?.next(|row| Ok(row.t_ns))?;
        let first_ns = first_ns.context("its inputs.csv has no events; fetch it again")?;
        let identity = format!("{} {}", metadata.session_id, first_ns / MILLISECOND_NS);
        let program = metadata.game_exe.as_ref().and_then(|path| path.rsplit(['/', '\\']).next());
        let info = SourceInfo {
            game: program.unwrap_or(UNKNOWN_GAME).to_lowercase().trim_end_matches(".exe").into(),
            tester: metadata.hardware_id.unwrap_or_default(),
            has_video: self.video()?.is_some(),
            player: Player::Tester,
            ..SourceInfo::new("owl", id_from("owl", identity.as_bytes()), rate)
        };
        let is_rejected =
            [".invalid", ".server_invalid"].iter().any(|name| self.0.join(name).exists());
        repairs.count("marked_invalid", is_rejected.into());
        Ok((info, Box::new(move |repairs, emit| self.read(rate, repairs, emit))))
    }
}

impl Owl {
    fn metadata(&self, repairs: &mut Repairs) -> Result<Metadata> {
        let path = self.0.join(METADATA);
        let parsed = path
            .exists()
            .then(|| text::read(&path))
            .transpose()?
            .map(|text| serde_json::from_str(&text));
        match parsed {
            Some(Ok(metadata)) => Ok(metadata),
            Some(Err(cause)) if !cause.is_eof() => Err(cause)
                .with_context(|| format!("its {METADATA} is damaged; mend it, or fetch it again")),
            _ => {
                let explanation =
                    "its game and tester are unknown; missing or cut-off metadata.json files";
                repairs.lose("no_metadata", 1, explanation);
                Ok(Metadata::default())
            }
        }
    }

    fn video(&self) -> Result<Option<PathBuf>> {
        Ok(self.videos()?.into_iter().next())
    }

    /// The likeliest first: the one with the usual name, and then the largest.
    fn videos(&self) -> Result<Vec<PathBuf>> {
        let mut videos = Vec::new();
        for entry in fs_err::read_dir(&self.0)? {
            let path = entry?.path();
            if has_extension(&path, "mp4") && !is_hidden(&path) {
                let bytes = fs_err::metadata(&path)?.len();
                videos.push((!path.ends_with(VIDEO), Reverse(bytes), path));
            }
        }
        videos.sort();
        Ok(videos.into_iter().map(|(.., path)| path).collect())
    }

    fn read(&self, rate: Rate, repairs: &mut Repairs, emit: &mut Emit) -> Result<()> {
        let times = Times::of(&self.0.join(LOG))?;
        repairs.lose(CLOCK_WENT_BACK, times.steps_back, CLOCK_EXPLANATION);
        if let [chosen, others @ ..] = &self.videos()?[..]
            && !chosen.ends_with(VIDEO)
        {
            let name = chosen.file_name().unwrap_or_default().display();
            let explanation =
                format!("it has no {VIDEO}, so the largest, {name}, is used; videos left out");
            repairs.lose("video_unused", others.len(), explanation);
        }
        let video = self.video()?.map(|path| Video::open(&path)).transpose();
        let video =
            video.context("fetch its video again, or move that away to curate the log alone")?;
        let first_frame_ns = video.as_ref().and_then(|video| video.times_ns().first().copied());
        let origin_ns =
            times.video_start_ns.unwrap_or(times.start_ns) - first_frame_ns.unwrap_or(0);
        let frames: Box<dyn Iterator<Item = Event>> = match &video {
            Some(video) => Box::new(frame_events(video, origin_ns)),
            None => Box::new(
                times
                    .alive_ns
                    .iter()
                    .map(|&t_ns| Event::at(t_ns, EventKind::Frame(FrameStatus::Kept))),
            ),
        };

        let (mut log, mut converter) = (Log::open(&self.0.join(LOG))?, Converter::default());
        let edges = [(times.start_ns, EventKind::Focus(true)), (times.end_ns, EventKind::Stop)];
        let [start, stop] = edges.map(|(t_ns, what)| vec![Event::at(t_ns, what)]);
        let (mut start, mut stop) = (Some(start), Some(stop));
        let events = merged(frames, || match start.take() {
            None => Ok(log.next(|row| converter.convert(row))?.or_else(|| stop.take())),
            start => Ok(start),
        });
        let kept_at =
            |t_ns| Ok(video.as_ref().and_then(|video| video.frame_near(t_ns - origin_ns, 0)));
        let is_uncertain =
            video.is_some() && (times.video_start_ns.is_none() || times.steps_back > 0);
        align(
            events,
            Rates { steps: rate, frames: FPS },
            &[],
            kept_at,
            repairs,
            &mut |mut moment| {
                moment.step.flags.extend(is_uncertain.then(|| flag::SYNC_UNCERTAIN.into()));
                emit(moment)
            },
        )?;
        if has_capture_gap(repairs) {
            repairs
                .lose_counted(BLIND_INPUT, "its video ends early, or has a gap; inputs left out");
        }
        let never_returns = "its log never says that the game got the focus back; inputs left out";
        repairs.lose(
            "focus_never_regained",
            converter.inputs_since_unfocus.unwrap_or(0),
            never_returns,
        );
        log.count_torn(repairs);
        repairs.add(converter.repairs);
        repairs.lose(
            "cut_off",
            (!times.has_end).into(),
            format!("its {LOG} has no END, so its last input may be lost; files cut off"),
        );
        let frames_ns = video.as_ref().map_or(&[][..], |video| video.times_ns());
        let last_logged_ns = times.end_ns + VIDEO_OVERRUN_NS - origin_ns;
        let unlogged = frames_ns.iter().filter(|&&time_ns| time_ns > last_logged_ns).count();
        repairs.lose(
            "frame_without_row",
            unlogged,
            format!("its {LOG} is shorter than its video; frames left out"),
        );
        Ok(())
    }
}

struct Times {
    start_ns: i64,
    /// Old versions, and the back end that drives OBS by its socket, do not log it.
    video_start_ns: Option<i64>,
    end_ns: i64,
    has_end: bool,
    /// How often the clock was set back.
    steps_back: usize,
    /// Twice a second through the log, to stand for frames where there is no video.
    alive_ns: Vec<i64>,
}

impl Times {
    fn of(path: &Path) -> Result<Self> {
        const ALIVE_EVERY_NS: usize = 500_000_000;
        const MAX_SILENCE_NS: i64 = 600_000_000_000;
        let (mut log, mut markers) = (Log::open(path)?, BTreeMap::new());
        let (mut alive_ns, mut last_ns) = (Vec::new(), 0);
        let (mut rows, mut whole_seconds, mut steps_back, mut before_ns) = (0, 0, 0, 0);
        while let Some(row) = log.next(Ok)? {
            rows += 1;
            steps_back +=
                usize::from(goes_back(std::mem::replace(&mut before_ns, row.t_ns), row.t_ns));
            whole_seconds += usize::from(row.t_ns % SECOND_NS == 0);
            let from_ns = alive_ns.last().filter(|&&from_ns| row.t_ns - from_ns < MAX_SILENCE_NS);
            match from_ns {
                Some(&from_ns) => {
                    alive_ns.extend((from_ns..=row.t_ns).step_by(ALIVE_EVERY_NS).skip(1))
                }
                None => alive_ns.push(row.t_ns),
            }
            last_ns = latest(last_ns, row.t_ns)?;
            if row.event.ends_with("START") || row.event == "END" {
                markers.entry(row.event).or_insert(row.t_ns);
            }
        }
        // With only its markers, a log has no input to misplace.
        ensure!(
            whole_seconds < rows || rows == markers.len(),
            "its {LOG} has times in whole seconds, so its input cannot be paired with its frames; \
             record with OWL Control 0.4 or later, or fetch the file as it was before a spreadsheet \
             rounded it"
        );
        let marker = |name: &str| markers.get(name).copied();
        Ok(Self {
            start_ns: marker("START").or(alive_ns.first().copied()).unwrap_or(0),
            video_start_ns: marker("VIDEO_START"),
            end_ns: marker("END").unwrap_or(last_ns),
            has_end: marker("END").is_some(),
            steps_back,
            alive_ns,
        })
    }
}

/// The video has a constant rate, so a longer interval than the usual one is a dropped frame.
fn frame_events(video: &Video, origin_ns: i64) -> impl Iterator<Item = Event> {
    let (times_ns, usual_ns) = (video.times_ns(), video.usual_interval_ns());
    times_ns.iter().enumerate().flat_map(move |(number, &time_ns)| {
        let has_gap =
            times_ns.get(number + 1).is_some_and(|next| next - time_ns > usual_ns * 3 / 2);
        let dropped = has_gap.then_some((time_ns + usual_ns, FrameStatus::Dropped));
        let fates = [(time_ns, FrameStatus::Kept)].into_iter().chain(dropped);
        fates.map(move |(time_ns, fate)| {
            Event::at(origin_ns.saturating_add(time_ns), EventKind::Frame(fate))
        })
    })
}
