//! Reads OWAMcap, as ocap records it: an MCAP of JSON messages, which refer to frames in an MKV.

mod input;
mod messages;
mod name_cache;
mod screen;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use playtrace_media::Frame;
use playtrace_schemas::{
    Rate, SECOND_NS,
    corpus::{DEFAULT_RATE, Player},
    recording::{Event, EventKind, FrameStatus},
};

use super::support::{AUDIO_READER_REVISION, event_log, id_from, open_video, started_at};
use crate::{
    align::{Rates, align},
    timeline::{AudioPosition, Emit, Input, RepairLog, Source, SourceInfo, SourceStep},
};
use input::{Converter, LogSummary};
use messages::{Messages, Topic};
use screen::{VideoTrack, add_frame, find_video};

const FPS: Rate = Rate::hz(60);
/// The id hashes this many messages: enough to differ, and so few that a cut-off copy has them too.
const MESSAGES_IN_ID: usize = 100;
/// ocap sends no frames while the screen is still, but polls its devices every second.
const MAX_SILENCE_NS: i64 = 3 * SECOND_NS;
/// While the screen is still, an "unchanged" frame event is made this often.
const HEARTBEAT_NS: i64 = SECOND_NS / 2;

pub struct OwaMcap(pub PathBuf);

/// What the first messages of a log tell.
struct LogStart {
    id: String,
    first_ns: i64,
    /// The first video that the log names, if it is there.
    video: Option<PathBuf>,
}

impl Input for OwaMcap {
    fn path(&self) -> &Path {
        &self.0
    }

    fn cache_key(&self) -> String {
        AUDIO_READER_REVISION.into()
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        Ok([self.0.clone()].into_iter().chain(self.read_start()?.video).collect())
    }

    fn open(&self, rate: Option<Rate>, _: &mut RepairLog) -> Result<(SourceInfo, Source<'_>)> {
        let LogStart { id, first_ns, video } = self.read_start()?;
        let rate = rate.unwrap_or(DEFAULT_RATE);
        let info = SourceInfo {
            has_video: video.is_some(),
            player: Player::Tester,
            details: started_at(first_ns),
            ..SourceInfo::new("owamcap", id, rate)
        };
        Ok((info, Box::new(move |repairs, emit| self.read(rate, repairs, emit))))
    }
}

impl OwaMcap {
    /// Returns every video that the log names and that is there, as far as the log can be read.
    pub fn videos(&self) -> Vec<PathBuf> {
        let names =
            name_cache::get_or_read(&self.0, playtrace_util::cache_folder(), || self.video_names());
        names.iter().filter_map(|name| find_video(name, &self.0).ok().flatten()).collect()
    }

    fn video_names(&self) -> Vec<String> {
        let mut tracks = Vec::new();
        if let Ok(mut messages) = Messages::open(&self.0) {
            while let Ok(Some(message)) = messages.next()
                && (message.topic != Topic::Screen || add_frame(&mut tracks, &message).is_ok())
            {
            }
        }
        tracks.into_iter().map(|track| track.name).collect()
    }

    fn read_start(&self) -> Result<LogStart> {
        let mut messages = Messages::open(&self.0)?;
        let mut identity = Vec::new();
        let mut count = 0;
        let mut first_ns = i64::MAX;
        let mut tracks = Vec::new();
        while (count < MESSAGES_IN_ID || tracks.is_empty())
            && let Some(message) = messages.next()?
        {
            if message.topic == Topic::Screen {
                add_frame(&mut tracks, &message)?;
            }
            if message.topic != Topic::Other && count < MESSAGES_IN_ID {
                identity.extend(message.log_ns.to_le_bytes().into_iter().chain(message.json));
                first_ns = first_ns.min(message.log_ns);
                count += 1;
            }
        }
        ensure!(
            count > 0,
            "it has no whole message on OWAMcap's topics; check that ocap made it, and fetch it again"
        );
        let video = tracks.first().map(|track| find_video(&track.name, &self.0)).transpose()?;
        Ok(LogStart { id: id_from("owa", &identity), first_ns, video: video.flatten() })
    }

    /// The first pass over the log finds the frames, and the second converts the input.
    fn read(&self, rate: Rate, repairs: &mut RepairLog, emit: &mut Emit) -> Result<()> {
        let mut summary = LogSummary::default();
        let mut tracks = Vec::new();
        let mut active_spans = Vec::<[i64; 2]>::new();
        let mut messages = Messages::open(&self.0)?;
        let mut previous_ns = 0;
        while let Some(message) = messages.next()? {
            let is_reset = event_log::is_clock_reset(previous_ns, message.log_ns);
            event_log::report_clock_resets(repairs, is_reset.into());
            previous_ns = message.log_ns;
            match active_spans.last_mut() {
                Some([_, end_ns]) if message.log_ns - *end_ns <= MAX_SILENCE_NS => {
                    *end_ns = event_log::later_time(*end_ns, message.log_ns)?;
                }
                _ => active_spans.push([message.log_ns; 2]),
            }
            match message.topic {
                Topic::Screen => add_frame(&mut tracks, &message)?,
                _ => summary.add(&message)?,
            }
        }
        repairs.count_loss("cut_off", messages.is_cut_off.into(), "it is cut off; unfinished logs");
        let ([start_ns, _], [_, end_ns]) = active_spans
            .first()
            .zip(active_spans.last())
            .context("it was emptied while being read")?;

        let mut frames = self.frames(&tracks)?;
        if frames.is_empty() {
            frames.push((*start_ns, None));
        }
        let mut frame_events = frame_events(&frames, &active_spans);
        frame_events.insert(0, Event::at(frames[0].0.min(*start_ns), EventKind::Focus(true)));
        // A step starts before its input, so the last input needs a moment more.
        let last_ns = frames[frames.len() - 1].0.max(*end_ns);
        frame_events.push(Event::at(last_ns + 1, EventKind::Stop));

        let mut messages = Messages::open(&self.0)?;
        let mut converter = Converter::new(summary);
        let next_input = || messages.next()?.map(|message| converter.convert(&message)).transpose();
        let kept_at = |t_ns| {
            let found = frames.binary_search_by_key(&t_ns, |(t_ns, _)| *t_ns);
            Ok(found.ok().and_then(|index| frames[index].1.clone()))
        };
        let events = event_log::merge_events(frame_events.into_iter(), next_input);
        let videos = self.video_origins(&tracks)?;
        let mut emit = |mut source_step: SourceStep| {
            // A step's sound is in the video that its picture is from.
            let shown = source_step.frame.as_ref().map(Frame::path);
            let video = videos.iter().find(|(file, _)| Some(&*file[0]) == shown);
            let t_ns = source_step.step.t_ns;
            source_step.audio =
                video.and_then(|(file, origin_ns)| AudioPosition::at(t_ns, file, *origin_ns));
            emit(source_step)
        };
        align(events, Rates { steps: rate, frames: FPS }, &[], kept_at, repairs, &mut emit)?;
        event_log::report_input_without_video(repairs);
        repairs.add(converter.repairs);
        Ok(())
    }

    /// Returns each video that is there, with the time at which its timestamps are 0.
    fn video_origins(&self, tracks: &[VideoTrack]) -> Result<Vec<(Arc<[PathBuf]>, i64)>> {
        let mut videos = Vec::new();
        for track in tracks {
            let found = find_video(&track.name, &self.0)?;
            videos.extend(found.map(|path| ([path].into(), track.origin_ns())));
        }
        Ok(videos)
    }

    /// Returns the frames of every video, in order of capture time.
    fn frames(&self, tracks: &[VideoTrack]) -> Result<Vec<(i64, Option<Frame>)>> {
        let mut frames = Vec::new();
        for track in tracks {
            let video =
                find_video(&track.name, &self.0)?.map(|path| open_video(&path)).transpose()?;
            frames.extend(track.frames(video));
        }
        frames.sort_by_key(|(t_ns, _)| *t_ns);
        Ok(frames)
    }
}

/// Makes an event for each frame, and heartbeats while the screen is still but the log is active.
fn frame_events(frames: &[(i64, Option<Frame>)], active_spans: &[[i64; 2]]) -> Vec<Event> {
    let is_still_at = |t_ns: &i64| {
        let earlier = &frames[..frames.partition_point(|(frame_ns, _)| frame_ns <= t_ns)];
        earlier.last().is_some_and(|(frame_ns, _)| t_ns - frame_ns > HEARTBEAT_NS / 2)
    };
    let ticks = active_spans
        .iter()
        .flat_map(|&[start_ns, end_ns]| (start_ns..=end_ns).step_by(HEARTBEAT_NS as usize));
    let still = ticks.filter(is_still_at).map(|t_ns| (t_ns, FrameStatus::Unchanged));
    let kept = frames.iter().map(|(t_ns, _)| (*t_ns, FrameStatus::Kept));
    let mut events: Vec<Event> =
        kept.chain(still).map(|(t_ns, status)| Event::at(t_ns, EventKind::Frame(status))).collect();
    events.sort_by_key(|event| event.t_ns);
    events
}
