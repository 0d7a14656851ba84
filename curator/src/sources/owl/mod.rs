//! Reads OWL Control's recordings: a folder with `inputs.csv`, an MP4, and `metadata.json` unless
//! the recorder crashed. A row's time in the video is its timestamp less that of `VIDEO_START`.

mod events;
mod log;

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use playtrace_media::Video;
use playtrace_schemas::{
    MILLISECOND_NS, Rate, SECOND_NS,
    corpus::{DEFAULT_RATE, Player, flag},
    recording::{Event, EventKind, FrameStatus},
    text,
};
use serde::Deserialize;

use super::support::{
    AUDIO_READER_REVISION, event_log, id_from, open_video,
    paths::{has_extension, is_hidden},
    started_at,
};
use crate::{
    align::{Rates, align},
    timeline::{
        AudioPosition, Emit, Input, RepairLog, Source, SourceInfo, SourceStep, UNKNOWN_GAME,
    },
};
use events::Converter;
pub use log::LOG;
use log::{Log, LogSummary};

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

    fn cache_key(&self) -> String {
        AUDIO_READER_REVISION.into()
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let logs = [LOG, METADATA].map(|name| self.0.join(name));
        Ok(logs.into_iter().filter(|file| file.is_file()).chain(self.video()?).collect())
    }

    fn open(
        &self,
        rate: Option<Rate>,
        repairs: &mut RepairLog,
    ) -> Result<(SourceInfo, Source<'_>)> {
        let metadata = self.metadata(repairs)?;
        let rate = rate.unwrap_or(DEFAULT_RATE);
        let first_ns = Log::open(&self.0.join(LOG))?.next(|row| Ok(row.t_ns))?;
        let first_ns = first_ns.context("its inputs.csv has no events; fetch it again")?;
        let identity = format!("{} {}", metadata.session_id, first_ns / MILLISECOND_NS);
        let program = metadata.game_exe.as_ref().and_then(|path| path.rsplit(['/', '\\']).next());
        let info = SourceInfo {
            game: program.unwrap_or(UNKNOWN_GAME).to_lowercase().trim_end_matches(".exe").into(),
            tester: metadata.hardware_id.unwrap_or_default(),
            has_video: self.video()?.is_some(),
            player: Player::Tester,
            details: started_at(first_ns),
            ..SourceInfo::new("owl", id_from("owl", identity.as_bytes()), rate)
        };
        let is_rejected =
            [".invalid", ".server_invalid"].iter().any(|name| self.0.join(name).exists());
        repairs.count("marked_invalid", is_rejected.into());
        Ok((info, Box::new(move |repairs, emit| self.read(rate, repairs, emit))))
    }
}

impl Owl {
    fn metadata(&self, repairs: &mut RepairLog) -> Result<Metadata> {
        let path = self.0.join(METADATA);
        let json = path.exists().then(|| text::read(&path)).transpose()?;
        match json.map(|json| serde_json::from_str(&json)) {
            Some(Ok(metadata)) => Ok(metadata),
            Some(Err(cause)) if !cause.is_eof() => Err(cause)
                .with_context(|| format!("its {METADATA} is damaged; mend it, or fetch it again")),
            _ => {
                let explanation =
                    "its game and tester are unknown; missing or cut-off metadata.json files";
                repairs.count_loss("no_metadata", 1, explanation);
                Ok(Metadata::default())
            }
        }
    }

    fn video(&self) -> Result<Option<PathBuf>> {
        Ok(self.videos()?.into_iter().next())
    }

    /// Lists the folder's videos, the likeliest first: the usual name, and then the largest.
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

    fn read(&self, rate: Rate, repairs: &mut RepairLog, emit: &mut Emit) -> Result<()> {
        let times = LogSummary::scan(&self.0.join(LOG))?;
        event_log::report_clock_resets(repairs, times.clock_resets);
        if let [chosen, others @ ..] = &self.videos()?[..]
            && !chosen.ends_with(VIDEO)
        {
            let name = chosen.file_name().unwrap_or_default().display();
            let explanation =
                format!("it has no {VIDEO}, so the largest, {name}, is used; videos left out");
            repairs.count_loss("video_unused", others.len(), explanation);
        }
        let video = self.video()?.map(|path| open_video(&path)).transpose()?;
        let first_frame_ns = video.as_ref().and_then(|video| video.times_ns().first().copied());
        let origin_ns =
            times.video_start_ns.unwrap_or(times.start_ns) - first_frame_ns.unwrap_or(0);
        let heartbeat = |&t_ns: &i64| Event::at(t_ns, EventKind::Frame(FrameStatus::Kept));
        let frames: Box<dyn Iterator<Item = Event>> = match &video {
            Some(video) => Box::new(frame_events(video, origin_ns)),
            None => Box::new(times.heartbeats_ns.iter().map(heartbeat)),
        };

        let mut log = Log::open(&self.0.join(LOG))?;
        let mut converter = Converter::default();
        let mut start = Some(vec![Event::at(times.start_ns, EventKind::Focus(true))]);
        let mut stop = Some(vec![Event::at(times.end_ns, EventKind::Stop)]);
        let events = event_log::merge_events(frames, || match start.take() {
            None => Ok(log.next(|row| converter.convert(row))?.or_else(|| stop.take())),
            start => Ok(start),
        });
        let kept_at =
            |t_ns| Ok(video.as_ref().and_then(|video| video.frame_near(t_ns - origin_ns, 0)));
        let is_uncertain =
            video.is_some() && (times.video_start_ns.is_none() || times.clock_resets > 0);
        let audio_files = self.video()?.into_iter().collect();
        let mut emit = |mut source_step: SourceStep| {
            source_step.audio = AudioPosition::at(source_step.step.t_ns, &audio_files, origin_ns);
            source_step.step.flags.extend(is_uncertain.then(|| flag::SYNC_UNCERTAIN.into()));
            emit(source_step)
        };
        align(events, Rates { steps: rate, frames: FPS }, &[], kept_at, repairs, &mut emit)?;

        event_log::report_input_without_video(repairs);
        let unfocused = converter.inputs_since_unfocus.unwrap_or(0);
        let explanation = "its log never says that the game got the focus back; inputs left out";
        repairs.count_loss("focus_never_regained", unfocused, explanation);
        log.report_torn_line(repairs);
        repairs.add(converter.repairs);
        let explanation =
            format!("its {LOG} has no END, so its last input may be lost; files cut off");
        repairs.count_loss("cut_off", (!times.has_end).into(), explanation);
        let frames_ns = video.as_ref().map_or(&[][..], |video| video.times_ns());
        let last_logged_ns = times.end_ns + VIDEO_OVERRUN_NS - origin_ns;
        let unlogged = frames_ns.iter().filter(|&&time_ns| time_ns > last_logged_ns).count();
        let explanation = format!("its {LOG} is shorter than its video; frames left out");
        repairs.count_loss("frame_without_row", unlogged, explanation);
        Ok(())
    }
}

/// The video has a constant rate, so a longer interval than the usual one is a dropped frame.
fn frame_events(video: &Video, origin_ns: i64) -> impl Iterator<Item = Event> {
    let times_ns = video.times_ns();
    let usual_ns = video.usual_interval_ns();
    times_ns.iter().enumerate().flat_map(move |(number, &time_ns)| {
        let has_gap =
            times_ns.get(number + 1).is_some_and(|next| next - time_ns > usual_ns * 3 / 2);
        let dropped = has_gap.then_some((time_ns + usual_ns, FrameStatus::Dropped));
        let statuses = [(time_ns, FrameStatus::Kept)].into_iter().chain(dropped);
        statuses.map(move |(time_ns, status)| {
            Event::at(origin_ns.saturating_add(time_ns), EventKind::Frame(status))
        })
    })
}
