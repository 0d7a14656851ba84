//! OWAMcap, as ocap records it: an MCAP of JSON messages, which refer to frames in an MKV.

mod input;
mod messages;
mod screen;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Frame, Video};
use playtrace_schemas::{
    Rate, SECOND_NS,
    corpus::{DEFAULT_RATE, Player},
    recording::{Event, EventKind, FrameStatus},
};

use super::{
    id_from,
    merge::{CLOCK_EXPLANATION, CLOCK_WENT_BACK, goes_back, latest, merged},
};
use crate::{
    align::{BLIND_INPUT, Rates, align, has_capture_gap},
    timeline::{Emit, Input, Repairs, Source, SourceInfo},
};
use input::{Converter, Outline};
use messages::{Messages, Topic};
use screen::Reels;

const FPS: Rate = Rate::hz(60);
/// Enough to tell recordings apart, and so few that a copy which is cut off has them too.
const MESSAGES_IN_ID: usize = 100;
/// ocap sends no frames while the screen is still, but polls its devices every second.
const MAX_SILENCE_NS: i64 = 3 * SECOND_NS;
const ALIVE_EVERY_NS: i64 = SECOND_NS / 2;

pub struct OwaMcap(pub PathBuf);

impl Input for OwaMcap {
    fn path(&self) -> &Path {
        &self.0
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        Ok([self.0.clone()].into_iter().chain(self.opening()?.1).collect())
    }

    fn open(&self, rate: Option<Rate>, _: &mut Repairs) -> Result<(SourceInfo, Source<'_>)> {
        let ((id, video), rate) = (self.opening()?, rate.unwrap_or(DEFAULT_RATE));
        let info = SourceInfo {
            has_video: video.is_some(),
            player: Player::Tester,
            ..SourceInfo::new("owamcap", id, rate)
        };
        Ok((info, Box::new(move |repairs, emit| self.read(rate, repairs, emit))))
    }
}

impl OwaMcap {
    /// Its id, and its first video.
    fn opening(&self) -> Result<(String, Option<PathBuf>)> {
        let mut messages = Messages::open(&self.0)?;
        let (mut start, mut count, mut reels) = (Vec::new(), 0, Reels::default());
        while (count < MESSAGES_IN_ID || reels.0.is_empty())
            && let Some(message) = messages.next()?
        {
            if message.topic == Topic::Screen {
                reels.add(&message)?;
            }
            if message.topic != Topic::Other && count < MESSAGES_IN_ID {
                start.extend(message.log_ns.to_le_bytes().into_iter().chain(message.json));
                count += 1;
            }
        }
        ensure!(
            count > 0,
            "it has no whole message on OWAMcap's topics; check that ocap made it, and fetch it again"
        );
        let video = reels.0.first().map(|reel| reel.path(&self.0)).transpose()?;
        Ok((id_from("owa", &start), video.flatten()))
    }

    fn read(&self, rate: Rate, repairs: &mut Repairs, emit: &mut Emit) -> Result<()> {
        let (mut outline, mut reels, mut alive) =
            (Outline::default(), Reels::default(), Vec::<[i64; 2]>::new());
        let mut messages = Messages::open(&self.0)?;
        let mut before_ns = 0;
        while let Some(message) = messages.next()? {
            let is_back =
                goes_back(std::mem::replace(&mut before_ns, message.log_ns), message.log_ns);
            repairs.lose(CLOCK_WENT_BACK, is_back.into(), CLOCK_EXPLANATION);
            match alive.last_mut() {
                Some([_, end_ns]) if message.log_ns - *end_ns <= MAX_SILENCE_NS => {
                    *end_ns = latest(*end_ns, message.log_ns)?;
                }
                _ => alive.push([message.log_ns; 2]),
            }
            match message.topic {
                Topic::Screen => reels.add(&message)?,
                _ => outline.add(&message)?,
            }
        }
        repairs.lose("cut_off", messages.is_cut_off.into(), "it is cut off; unfinished logs");
        let ([start_ns, _], [_, end_ns]) =
            alive.first().zip(alive.last()).context("it is now empty")?;

        let mut frames = self.frames(&reels)?;
        if frames.is_empty() {
            frames.push((*start_ns, None));
        }
        let mut frame_events = frame_events(&frames, &alive);
        frame_events.insert(0, Event::at(frames[0].0.min(*start_ns), EventKind::Focus(true)));
        // A step starts before its input, so the last input needs a moment more.
        let last_ns = frames[frames.len() - 1].0.max(*end_ns);
        frame_events.push(Event::at(last_ns + 1, EventKind::Stop));

        let (mut messages, mut converter) = (Messages::open(&self.0)?, Converter::new(outline));
        let next_input = || messages.next()?.map(|message| converter.convert(&message)).transpose();
        let kept_at = |t_ns| {
            let found = frames.binary_search_by_key(&t_ns, |(t_ns, _)| *t_ns);
            Ok(found.ok().and_then(|index| frames[index].1.clone()))
        };
        let events = merged(frame_events.into_iter(), next_input);
        align(events, Rates { steps: rate, frames: FPS }, &[], kept_at, repairs, emit)?;
        if has_capture_gap(repairs) {
            repairs
                .lose_counted(BLIND_INPUT, "its video ends early, or has a gap; inputs left out");
        }
        repairs.add(converter.repairs);
        Ok(())
    }

    /// By their capture times.
    fn frames(&self, reels: &Reels) -> Result<Vec<(i64, Option<Frame>)>> {
        let mut frames = Vec::new();
        for reel in &reels.0 {
            let video = reel.path(&self.0)?.map(|path| Video::open(&path)).transpose();
            frames.extend(
                reel.frames(
                    video.context(
                        "fetch its video again, or move that away to curate the log alone",
                    )?,
                ),
            );
        }
        frames.sort_by_key(|(t_ns, _)| *t_ns);
        Ok(frames)
    }
}

/// A still screen is no gap, for as long as the log shows life.
fn frame_events(frames: &[(i64, Option<Frame>)], alive: &[[i64; 2]]) -> Vec<Event> {
    let is_still_at = |t_ns: &i64| {
        let earlier = &frames[..frames.partition_point(|(frame_ns, _)| frame_ns <= t_ns)];
        earlier.last().is_some_and(|(frame_ns, _)| t_ns - frame_ns > ALIVE_EVERY_NS / 2)
    };
    let ticks = alive
        .iter()
        .flat_map(|&[start_ns, end_ns]| (start_ns..=end_ns).step_by(ALIVE_EVERY_NS as usize));
    let still = ticks.filter(is_still_at).map(|t_ns| (t_ns, FrameStatus::Unchanged));
    let kept = frames.iter().map(|(t_ns, _)| (*t_ns, FrameStatus::Kept));
    let mut events: Vec<Event> =
        kept.chain(still).map(|(t_ns, fate)| Event::at(t_ns, EventKind::Frame(fate))).collect();
    events.sort_by_key(|event| event.t_ns);
    events
}
