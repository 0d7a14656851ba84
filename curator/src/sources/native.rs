//! Reads the recordings that `playtrace record` makes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    vec,
};

use anyhow::{Result, ensure};
use playtrace_media::{Frame, Video};
use playtrace_schemas::{
    Rate, SECOND_NS,
    corpus::{DEFAULT_RATE, Player, Redaction, SourceDetails, flag},
    document::Document,
    recording::{self, Event, EventKind, EventReader, FrameStatus, Manifest},
};

use crate::{
    align::{Rates, align, has_capture_gap},
    timeline::{
        AudioPosition, Emit, Input, MOTION_FROM_POINTER, RepairLog, Source, SourceInfo, SourceStep,
        left_out,
    },
};

/// The longest recording is a year. Beyond that, counting steps would overflow.
const MAX_NS: i64 = 365 * 86_400 * SECOND_NS;

pub const NATIVE: &str = "playtrace";

pub struct Native(pub PathBuf);

impl Input for Native {
    fn path(&self) -> &Path {
        &self.0
    }

    /// A change in the readers of other programs' files is no reason to read this one again.
    fn cache_key(&self) -> String {
        String::new()
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let folder = &self.0;
        let manifest = vec![folder.join(Manifest::FILE)];
        let events = recording::event_files(folder)?;
        Ok([
            manifest,
            events,
            recording::video_segments(folder)?,
            recording::audio_segments(folder)?,
        ]
        .concat())
    }

    fn open(
        &self,
        rate: Option<Rate>,
        repairs: &mut RepairLog,
    ) -> Result<(SourceInfo, Source<'_>)> {
        let manifest = Manifest::read(&self.0)?;
        repairs.count(MOTION_FROM_POINTER, (!manifest.raw_motion).into());
        let rate = rate.unwrap_or(if manifest.stepped { manifest.fps } else { DEFAULT_RATE });
        let info = SourceInfo {
            game: manifest.game.clone(),
            tester: manifest.tester.clone().unwrap_or_default(),
            task: manifest.task.clone().unwrap_or_default(),
            degrees_per_count: manifest.sensitivity,
            frame_rate: Some(manifest.fps),
            video_name: self.video_name()?,
            state_slots: manifest.state_slots.clone(),
            player: match (manifest.is_model_play(), manifest.stepped) {
                (_, true) => Player::Other,
                (true, false) => Player::Model,
                (false, false) => Player::Tester,
            },
            details: SourceDetails {
                build: manifest.game_build.clone(),
                consent_version: manifest.consent_version.clone(),
                start_unix_ns: Some(manifest.start_unix_ns),
                start_ns: Some(manifest.start_ns),
            },
            redaction: Redaction::from_chats_and_masks(&manifest.chats, &manifest.masks),
            ..SourceInfo::new(NATIVE, manifest.id.clone(), rate)
        };
        Ok((info, Box::new(move |repairs, emit| self.read(&manifest, rate, repairs, emit))))
    }
}

impl Native {
    /// Names the video for messages: its one segment, or else the folder of its segments.
    fn video_name(&self) -> Result<Option<String>> {
        let segments = recording::video_segments(&self.0)?;
        let path = match &segments[..] {
            [only] => Some(&**only),
            several => several.first().and_then(|first| first.parent()),
        };
        Ok(path.and_then(|path| Some(path.strip_prefix(&self.0).ok()?.display().to_string())))
    }

    fn read(
        &self,
        manifest: &Manifest,
        rate: Rate,
        repairs: &mut RepairLog,
        emit: &mut Emit,
    ) -> Result<()> {
        let mut segments = Segments::open(&self.0)?;
        let mut stopped = false;
        let mut last_kept_ns = i64::MIN;
        let mut logged_frames = 0;
        let in_video = |t_ns: i64| t_ns.saturating_sub(manifest.start_ns);
        let events = EventReader::open(&self.0)?.inspect(|event| match event {
            Ok(Event { kind: EventKind::Stop, .. }) => stopped = true,
            Ok(Event { kind: EventKind::Frame(FrameStatus::Kept), t_ns, .. }) => {
                last_kept_ns = *t_ns;
                logged_frames += 1;
            }
            _ => {}
        });
        let events = events.map(|event| event.map(|event| snap_resume_to_step(event, manifest)));
        let has_whole_steps = manifest.stepped && rate == manifest.fps;
        let audio_files = recording::audio_segments(&self.0)?.into();
        let mut emit = |mut source_step: SourceStep| {
            source_step.audio =
                AudioPosition::at(source_step.step.t_ns, &audio_files, manifest.start_ns);
            source_step.step.flags.retain(|flag| !has_whole_steps || flag != flag::PARTIAL);
            emit(source_step)
        };
        let rates = Rates { steps: rate, frames: manifest.fps };
        let frame_at = |t_ns| Ok(segments.frame_at(in_video(t_ns)));
        align(events, rates, &manifest.state_slots, frame_at, repairs, &mut emit)?;
        if manifest.stepped {
            // A stepped recording's episodes are at most a nanosecond apart, which is no lost time.
            repairs.left_out.remove(left_out::NO_FOCUS);
        }

        if !stopped {
            let last_file = recording::event_files(&self.0)?.pop().unwrap_or_default();
            ensure!(
                logged_frames > 0 || segments.count_all() == 0,
                "its events end before the first frame, in {}; copy the recording again",
                last_file.strip_prefix(&self.0).unwrap_or(&last_file).display()
            );
            repairs.count("cut_off", 1);
            let unlogged = segments.count_after(in_video(last_kept_ns));
            let explanation =
                "its events are cut off, by a crash or a partial copy; frames left out";
            repairs.count_loss("frame_without_event", unlogged, explanation);
            repairs.leave_out(left_out::NO_INPUT, manifest.fps.start_ns(unlogged as i64));
        } else if has_capture_gap(repairs) {
            // A stall leaves a gap in the video and the log alike, and damages neither.
            let unlogged = segments.count_all().saturating_sub(logged_frames);
            let explanation = "a file of its events is missing or cut off; frames left out";
            repairs.count_loss("frame_without_event", unlogged, explanation);
        }
        match segments.unreadable.filter(|_| segments.current.is_none()) {
            Some(cause) => Err(cause.context("its video cannot be read; copy the recording again")),
            None => Ok(()),
        }
    }
}

/// Moves a resume onto its step. A cut resumes at a frame, which in a stepped recording is up to a
/// millisecond before the step.
fn snap_resume_to_step(mut event: Event, manifest: &Manifest) -> Event {
    if manifest.stepped && event.kind == EventKind::Resume {
        let elapsed_ns = event.t_ns.saturating_sub(manifest.start_ns).clamp(1, MAX_NS);
        event.t_ns = manifest.step_ns(manifest.fps.tick_after(elapsed_ns - 1));
    }
    event
}

/// Looks up a recording's frames in its video segments. The times asked for must never fall.
struct Segments {
    later: vec::IntoIter<PathBuf>,
    current: Option<Arc<Video>>,
    /// The number of frames in the current segment and in those before it.
    frames_opened: usize,
    /// The time of the last missing frame. The frames after it depend on it, up to a key frame.
    missing_ns: Option<i64>,
    unreadable: Option<anyhow::Error>,
}

impl Segments {
    fn open(folder: &Path) -> Result<Self> {
        let later = recording::video_segments(folder)?.into_iter();
        Ok(Self { later, current: None, frames_opened: 0, missing_ns: None, unreadable: None })
    }

    fn frame_at(&mut self, video_ns: i64) -> Option<Frame> {
        while self.times_ns().last() < Some(&video_ns) && self.advance() {}
        let frame = self.current.as_ref()?.frame_near(video_ns, 0);
        if frame.is_none() {
            self.missing_ns = Some(video_ns);
        }
        frame.filter(|frame| frame.key_time_ns() > self.missing_ns)
    }

    fn count_after(&mut self, video_ns: i64) -> usize {
        let mut count = 0;
        loop {
            count += self.times_ns().iter().filter(|&&time_ns| time_ns > video_ns).count();
            if !self.advance() {
                return count;
            }
        }
    }

    fn count_all(&mut self) -> usize {
        while self.advance() {}
        self.frames_opened
    }

    fn times_ns(&self) -> &[i64] {
        self.current.as_ref().map_or(&[], |video| video.times_ns())
    }

    fn advance(&mut self) -> bool {
        for segment in &mut self.later {
            // A segment that will not open costs its own steps, and no others.
            match Video::open(&segment) {
                Ok(video) => {
                    self.frames_opened += video.times_ns().len();
                    self.current = Some(video);
                    return true;
                }
                Err(cause) => self.unreadable = Some(cause),
            }
        }
        false
    }
}
