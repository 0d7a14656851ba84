//! Works out from a recording's input which steps to drop and what to black out in the others.

use std::{ops::Range, sync::Arc};

use anyhow::Result;
use playtrace_media::arrow_cursor;
use playtrace_schemas::{
    CursorImage, Rate,
    corpus::{Crop, DEFAULT_RATE, Redaction, Step},
    profile::{ChatTracker, Region},
    recording::{Event, EventKind},
};

use super::typing::Detector;
use crate::timeline::{Emit, Input, MARK_WITHOUT_STEP, RepairLog, Source, SourceStep, left_out};

/// Spans on the recording's clock, in order and apart from each other.
#[derive(Default)]
struct Spans(Vec<Range<i64>>);

/// The spans to drop from one recording, and the areas to black out in the rest.
#[derive(Default)]
pub struct RedactionPlan {
    erased: Spans,
    chat: Spans,
    typing: Spans,
    mute: bool,
    fixed_masks: Vec<Region>,
    /// Each area in which a chat shows its messages, and when it may show one.
    message_masks: Vec<(Region, Spans)>,
}

impl RedactionPlan {
    /// Keys are searched at one rate, so that the same spans go whatever rate the input is read at.
    pub fn from_input(rules: &Redaction, input: &dyn Input) -> Result<Self> {
        Self::new(rules, DEFAULT_RATE, |emit| {
            let mut unreported = RepairLog::default();
            input.open(Some(DEFAULT_RATE), &mut unreported)?.1(&mut unreported, emit)
        })
    }

    /// `read_log` emits the recording's steps at `rate`. It is called only if a rule needs them.
    pub fn new(
        rules: &Redaction,
        rate: Rate,
        read_log: impl FnOnce(&mut Emit) -> Result<()>,
    ) -> Result<Self> {
        let mut plan =
            Self { mute: rules.mute, fixed_masks: rules.masks.clone(), ..Self::default() };
        let mut erased_ns = rules.erased_ns.clone();
        erased_ns.sort_unstable();
        erased_ns.into_iter().for_each(|[start, end]| plan.erased.push(start..end));
        if !rules.typing && rules.chats.is_empty() {
            return Ok(plan);
        }
        let mut detector = Detector::new(rate);
        let mut chats = ChatFollower::new(rules);
        read_log(&mut |source_step| {
            let span =
                source_step.step.t_ns..source_step.step.t_ns.saturating_add(rate.start_ns(1));
            if chats.hides(&source_step) {
                plan.chat.push(span);
                return Ok(());
            }
            chats.tracker.masks().for_each(|area| plan.mask(area, span.clone()));
            detector.push(&source_step.step);
            Ok(())
        })?;
        if rules.typing {
            plan.typing = Spans(detector.finish());
        }
        Ok(plan)
    }

    /// Adapts the plan to pictures that are cropped. A mask is a part of the game's window, and
    /// nothing says whether the borders were in that window too, so both places are masked.
    pub fn cropped(mut self, crop: Option<Crop>) -> Self {
        let in_whole_frame = |&mask: &Region| crop?.locate(mask);
        let more: Vec<Region> = self.fixed_masks.iter().filter_map(in_whole_frame).collect();
        self.fixed_masks.extend(more);
        self
    }

    pub fn has_masks(&self) -> bool {
        !self.fixed_masks.is_empty() || !self.message_masks.is_empty()
    }

    /// Returns the ledger's reason for leaving out the step that starts at `t_ns`, if there is one.
    pub fn reason_to_drop(&self, t_ns: i64, rate: Rate) -> Option<&'static str> {
        let reasons = [
            (&self.erased, left_out::ERASED),
            (&self.chat, left_out::CHAT),
            (&self.typing, left_out::TYPING),
        ];
        reasons.into_iter().find(|(spans, _)| spans.overlap(t_ns, rate)).map(|(_, reason)| reason)
    }

    /// Returns the source without the dropped steps. A new episode starts after each gap.
    pub fn apply<'a>(&'a self, source: Source<'a>, rate: Rate) -> Source<'a> {
        Box::new(move |repairs, emit| {
            let mut dropped = RepairLog::default();
            let mut follows_gap = false;
            source(repairs, &mut |mut source_step| {
                let t_ns = source_step.step.t_ns;
                if let Some(reason) = self.reason_to_drop(t_ns, rate) {
                    dropped.leave_out(reason, rate.start_ns(1));
                    let is_lost_mark = source_step.has_mark() && reason != left_out::ERASED;
                    dropped.count(MARK_WITHOUT_STEP, is_lost_mark.into());
                    follows_gap = true;
                    return Ok(());
                }
                source_step.starts_episode |= std::mem::take(&mut follows_gap);
                let shown =
                    self.message_masks.iter().filter(|(_, spans)| spans.overlap(t_ns, rate));
                source_step.masks = shown.map(|(area, _)| *area).collect();
                source_step.masks.extend(&self.fixed_masks);
                source_step.audio.take_if(|_| self.mute);
                emit(source_step)
            })?;
            repairs.add(dropped);
            Ok(())
        })
    }

    fn mask(&mut self, area: Region, span: Range<i64>) {
        match self.message_masks.iter_mut().find(|(known, _)| *known == area) {
            Some((_, spans)) => spans.push(span),
            None => self.message_masks.push((area, Spans(vec![span]))),
        }
    }
}

impl Spans {
    /// `span` must not start before any that was pushed earlier.
    fn push(&mut self, span: Range<i64>) {
        match self.0.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => self.0.push(span),
        }
    }

    /// Returns whether any span overlaps the step that starts at `t_ns`.
    fn overlap(&self, t_ns: i64, rate: Rate) -> bool {
        // At a rate that does not divide a second, a step may be rounded a nanosecond either way.
        let next = self.0.partition_point(|span| span.end <= t_ns.saturating_add(1));
        self.0.get(next).is_some_and(|span| span.start < t_ns.saturating_add(rate.start_ns(1) - 1))
    }
}

/// Turns steps back into the events that a [`ChatTracker`] follows.
struct ChatFollower {
    tracker: ChatTracker,
    any_cursor: Arc<CursorImage>,
    /// The last step opened a chat.
    has_just_opened: bool,
}

impl ChatFollower {
    fn new(rules: &Redaction) -> Self {
        let tracker = ChatTracker::new(&rules.chats);
        Self { tracker, any_cursor: Arc::new(arrow_cursor()), has_just_opened: false }
    }

    /// Takes the next step, and returns whether it shows a chat or holds what was typed in one.
    fn hides(&mut self, SourceStep { step, starts_episode, signals, .. }: &SourceStep) -> bool {
        // A recorder that knew the chat stopped at its opening key, and resumed after its closing one.
        if *starts_episode && self.has_just_opened {
            self.tracker.assume_closed();
        }
        self.tracker.advance(step.t_ns);
        if let Some(is_visible) = signals.cursor_visible {
            let cursor = EventKind::Cursor(is_visible.then(|| self.any_cursor.clone()));
            self.tracker.observe(&Event::at(step.t_ns, cursor));
        }
        let was_hiding = self.tracker.is_hiding();
        for kind in input_events(step) {
            self.tracker.observe(&Event::at(step.t_ns, kind));
        }
        self.has_just_opened = !was_hiding && self.tracker.is_hiding();
        was_hiding || self.has_just_opened && step.pressed.len() > 1
    }
}

/// A step does not keep the order of its presses, so keys that close a chat are put last.
fn input_events(step: &Step) -> impl Iterator<Item = EventKind> {
    let mut pressed: Vec<&String> = step.pressed.iter().collect();
    pressed.sort_by_key(|code| matches!(code.as_str(), "Enter" | "NumpadEnter" | "Escape"));
    let presses = pressed.into_iter().map(|code| EventKind::Key { code: code.clone(), down: true });
    let releases =
        step.released.iter().map(|code| EventKind::Key { code: code.clone(), down: false });
    let has_moved = step.mouse_dx != 0.0 || step.mouse_dy != 0.0;
    let motion = has_moved.then_some(EventKind::Motion { dx: step.mouse_dx, dy: step.mouse_dy });
    presses.chain(releases).chain(motion)
}
