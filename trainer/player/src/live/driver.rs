//! The thread that keeps time. At each step it gives the policy the game's newest state, and sends
//! the game the input that is due.

use std::sync::{
    atomic::{AtomicBool, Ordering},
    mpsc::{Receiver, Sender},
};

use anyhow::Result;
use playtrace_desktop::{Desktop, clock};
use playtrace_recorder::{LiveFeed, Settings, Snapshot};
use playtrace_schemas::{
    MILLISECOND_NS, Rect,
    protocol::policy::{Input, MAX_LEAD, PolicySpec},
};
use serde::Serialize;

use super::{
    executor::ActionExecutor,
    pad::PadDriver,
    pointer::PointerTracker,
    schedule::{Due, Plan, Schedule},
};

/// A step's motion goes in this many parts, as a mouse would report it.
const MOVES_PER_STEP: i64 = 4;
const IDLE_POLL_NS: i64 = 5 * MILLISECOND_NS;
/// A driver that is further behind, as after the machine slept, restarts instead of catching up.
const MAX_STEPS_BEHIND: i64 = 2 * MAX_LEAD as i64;
/// Each time that the game gains focus, one step passes before its first picture, and its last step
/// is cut short.
const STEPS_LOST_PER_SPAN: i64 = 2;

#[derive(Debug, Default, Serialize)]
pub struct StepCounts {
    pub steps: usize,
    /// Steps that were due while the game had focus, and that passed before they could be played.
    pub missed_steps: usize,
    /// Presses, wheel notches, steps in which the mouse moved, and steps in which the pad was used.
    pub inputs: usize,
    /// Steps that an older plan had to cover.
    pub late_steps: usize,
    /// Steps that no plan covered, in which nothing was held.
    pub steps_without_action: usize,
}

/// One step, as the inference loop receives it. Each loss of focus ends an episode.
pub struct Tick {
    pub episode: u64,
    pub step: usize,
    pub t_ns: i64,
    pub snapshot: Snapshot,
    /// The pointer's position in fractions of the picture, if the policy is to see it.
    pub pointer: Option<[f32; 2]>,
    /// If a plan is due, this holds the inputs that will be sent while it is being made.
    pub under_way: Option<Vec<Input>>,
}

pub struct Driver<'a> {
    pub feed: &'a LiveFeed,
    pub settings: &'a Settings,
    pub stop: &'a AtomicBool,
    pub spec: &'a PolicySpec,
    pub lead: usize,
    pub ticks: Sender<Tick>,
    /// Each plan comes with the episode for which it was made.
    pub plans: Receiver<(u64, Plan)>,
}

impl Driver<'_> {
    pub fn run(self, mut pad: Option<PadDriver>) -> Result<StepCounts> {
        let mut counts = StepCounts::default();
        let mut episode = 0;
        let desktop = self.settings.connect(false)?;
        while let Some(snapshot) = self.poll() {
            if snapshot.picture.is_some() && has_focus(&snapshot, snapshot.span, &*desktop)? {
                self.play(episode, snapshot.span, &*desktop, &mut pad, &mut counts)?;
                pad.iter_mut().try_for_each(|pad| pad.send(&Input::default()).map(drop))?;
                episode += 1;
            }
            clock::sleep_until(clock::now_ns() + IDLE_POLL_NS);
        }
        let snapshot = self.feed.lock().clone();
        let due = snapshot.active_ns(clock::now_ns()) / self.spec.rate.start_ns(1);
        let playable = (due - STEPS_LOST_PER_SPAN * snapshot.span_count as i64).max(0) as usize;
        counts.missed_steps = playable.saturating_sub(counts.steps);
        Ok(counts)
    }

    /// Returns the game's newest state, or `None` once it is time to stop.
    fn poll(&self) -> Option<Snapshot> {
        let snapshot = self.feed.lock().clone();
        (!snapshot.stop_pressed && !self.stop.load(Ordering::Relaxed)).then_some(snapshot)
    }

    /// Plays one episode, until the game loses focus, the inference loop ends, or play is stopped.
    fn play(
        &self,
        episode: u64,
        span: Option<u64>,
        desktop: &dyn Desktop,
        pad: &mut Option<PadDriver>,
        counts: &mut StepCounts,
    ) -> Result<()> {
        let chat_keys = self.feed.lock().chat_keys.clone();
        let is_hotkey = |code: &str, held: &[String]| {
            self.settings.is_hotkey(code, held) || chat_keys.iter().any(|key| key.is(code))
        };
        let mut executor = ActionExecutor::new(desktop.injector()?, &is_hotkey);
        let PolicySpec { rate, block, pointer_counts, .. } = *self.spec;
        let mut tracker = pointer_counts.map(|counts| PointerTracker::new(counts, rate));
        let mut schedule = Schedule::new(block, self.lead);
        let idle = Input::default();
        let start_ns = clock::now_ns();
        for step in 0.. {
            let [t_ns, end_ns] = [step, step + 1].map(|step| start_ns + rate.start_ns(step as i64));
            clock::sleep_until(t_ns);
            let is_far_behind = clock::now_ns() - t_ns > rate.start_ns(MAX_STEPS_BEHIND);
            let Some(snapshot) = self.poll() else { break };
            if is_far_behind || snapshot.picture.is_none() || !has_focus(&snapshot, span, desktop)?
            {
                break;
            }
            let plans = self.plans.try_iter().filter(|(made_for, _)| *made_for == episode);
            plans.for_each(|(_, plan)| schedule.add(plan));
            let under_way = (step % block == 0).then(|| schedule.under_way(step));
            let pointer = tracker.as_mut().and_then(|tracker| {
                let (_, window) = snapshot.picture.as_ref()?;
                tracker.observe(snapshot.pointer?, *window, snapshot.cursor.is_some())
            });
            let tick = Tick { episode, step, t_ns, snapshot: snapshot.clone(), pointer, under_way };
            if self.ticks.send(tick).is_err() {
                break;
            }

            // A step whose input would reach the game during a later step counts as missed.
            let is_missed = clock::now_ns() >= end_ns;
            let due = schedule.due(step);
            let input = due.input().unwrap_or(&idle);
            let presses = executor.hold(&input.held, points_at_game(&snapshot))?;
            let uses_pad = pad.as_mut().map_or(Ok(false), |pad| pad.send(input))?;
            let mouse = tracker.as_mut().map_or(input.mouse, |tracker| tracker.counts_for(input));
            let motion = mouse.map(|counts| counts / MOVES_PER_STEP as f32);
            let mut has_moved = false;
            for part in 0..MOVES_PER_STEP {
                clock::sleep_until(t_ns + (end_ns - t_ns) * part / MOVES_PER_STEP);
                let snapshot = self.feed.lock().clone();
                if part > 0 && !has_focus(&snapshot, span, desktop)? {
                    return Ok(());
                }
                has_moved |= executor.move_by(motion)?;
            }
            counts.inputs += presses + usize::from(has_moved) + usize::from(uses_pad);
            if is_missed {
                continue;
            }
            counts.steps += 1;
            counts.late_steps += usize::from(matches!(due, Due::Late(_)));
            counts.steps_without_action += usize::from(due == Due::RunOut);
        }
        Ok(())
    }
}

/// The recorder hears of a loss of focus a moment after it happens, so the desktop is asked too.
fn has_focus(snapshot: &Snapshot, span: Option<u64>, desktop: &dyn Desktop) -> Result<bool> {
    let is_active = span.is_some() && snapshot.span == span && snapshot.window.is_some();
    Ok(is_active && desktop.focused_window()? == snapshot.window)
}

fn points_at_game(Snapshot { pointer, picture, covered, .. }: &Snapshot) -> bool {
    pointer.zip(picture.as_ref()).is_some_and(|(at, (_, window))| {
        let [x, y] = at.map(|pixels| pixels.floor() as i32);
        let has_pointer = |rect: &Rect| {
            (rect.left..rect.right).contains(&x) && (rect.top..rect.bottom).contains(&y)
        };
        has_pointer(&Rect::at([0, 0], *window)) && !covered.iter().any(has_pointer)
    })
}
