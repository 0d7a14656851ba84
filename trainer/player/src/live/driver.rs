//! The thread that keeps time: at each step it passes on what it sees, and sends the input due.

use std::sync::{
    atomic::{AtomicBool, Ordering},
    mpsc::{Receiver, Sender},
};

use anyhow::Result;
use playtrace_desktop::{Desktop, clock};
use playtrace_recorder::{Monitor, Settings, View};
use playtrace_schemas::{
    MILLISECOND_NS, Rate, Rect,
    protocol::policy::{Input, MAX_LEAD},
};

use super::{
    Counts,
    hands::Hands,
    schedule::{Due, Plan, Schedule},
};

/// A step's motion goes in this many parts, as a mouse would report it.
const MOVES_PER_STEP: i64 = 4;
const IDLE_POLL_NS: i64 = 5 * MILLISECOND_NS;
/// Any further behind, as after the machine slept, and it begins again rather than catch up.
const MAX_STEPS_BEHIND: i64 = 2 * MAX_LEAD as i64;

/// Each time that the game gains focus, one step passes before its first picture, and its last step
/// is cut short.
const STEPS_LOST_PER_OPENING: i64 = 2;

/// One step, for the pilot. Each loss of focus ends an episode.
pub struct Sight {
    pub episode: u64,
    pub step: usize,
    pub t_ns: i64,
    pub view: View,
    /// If a plan is due.
    pub under_way: Option<Vec<Input>>,
}

pub struct Driver<'a> {
    pub monitor: &'a Monitor,
    pub settings: &'a Settings,
    pub stop: &'a AtomicBool,
    pub rate: Rate,
    pub block: usize,
    pub lead: usize,
    pub sights: Sender<Sight>,
    /// Each with its episode.
    pub plans: Receiver<(u64, Plan)>,
}

impl Driver<'_> {
    pub fn run(self) -> Result<Counts> {
        let (mut counts, mut episodes) = (Counts::default(), 0..);
        let desktop = self.settings.connect(false)?;
        while let Some(view) = self.look() {
            if view.picture.is_some() && has_focus(&view, view.opening, &*desktop)? {
                self.play(
                    episodes.next().unwrap_or_default(),
                    view.opening,
                    &*desktop,
                    &mut counts,
                )?;
            }
            clock::sleep_until(clock::now_ns() + IDLE_POLL_NS);
        }
        let view = self.monitor.view();
        let due = view.open_ns(clock::now_ns()) / self.rate.start_ns(1);
        let playable = (due - STEPS_LOST_PER_OPENING * view.openings as i64).max(0) as usize;
        counts.missed_steps = playable.saturating_sub(counts.steps);
        Ok(counts)
    }

    /// `None` once it is time to stop.
    fn look(&self) -> Option<View> {
        Some(self.monitor.view())
            .filter(|view| !view.stop_pressed && !self.stop.load(Ordering::Relaxed))
    }

    /// Until the focus goes, or the pilot, or it is time to stop.
    fn play(
        &self,
        episode: u64,
        opening: Option<u64>,
        desktop: &dyn Desktop,
        counts: &mut Counts,
    ) -> Result<()> {
        let chat_keys = self.monitor.view().chat_keys;
        let is_hotkey = |code: &str, held: &[String]| {
            self.settings.is_hotkey(code, held) || chat_keys.iter().any(|key| key.is(code))
        };
        let mut hands = Hands::new(desktop.injector()?, &is_hotkey);
        let (mut schedule, start_ns, idle) =
            (Schedule::new(self.block, self.lead), clock::now_ns(), Input::default());
        for step in 0.. {
            let [t_ns, end_ns] =
                [step, step + 1].map(|step| start_ns + self.rate.start_ns(step as i64));
            clock::sleep_until(t_ns);
            let is_far_behind = clock::now_ns() - t_ns > self.rate.start_ns(MAX_STEPS_BEHIND);
            let Some(view) = self.look().filter(|view| view.picture.is_some()) else { break };
            if is_far_behind || !has_focus(&view, opening, desktop)? {
                break;
            }
            let own = self.plans.try_iter().filter(|(of, _)| *of == episode);
            own.for_each(|(_, plan)| schedule.add(plan));
            let under_way = (step % self.block == 0).then(|| schedule.under_way(step));
            if self
                .sights
                .send(Sight { episode, step, t_ns, view: view.clone(), under_way })
                .is_err()
            {
                break;
            }

            // Its input would reach the game within another step, so it counts as missed.
            let is_missed = clock::now_ns() >= end_ns;
            let due = schedule.due(step);
            let (input, presses) = (due.input().unwrap_or(&idle), hands.presses);
            hands.hold(&input.held, points_at_game(&view))?;
            let mut has_moved = false;
            for part in 0..MOVES_PER_STEP {
                clock::sleep_until(t_ns + (end_ns - t_ns) * part / MOVES_PER_STEP);
                if part > 0 && !has_focus(&self.monitor.view(), opening, desktop)? {
                    return Ok(());
                }
                has_moved |=
                    hands.move_by(input.mouse.map(|counts| counts / MOVES_PER_STEP as f32))?;
            }
            counts.inputs += hands.presses - presses + usize::from(has_moved);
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
fn has_focus(view: &View, opening: Option<u64>, desktop: &dyn Desktop) -> Result<bool> {
    let is_open = opening.is_some() && view.opening == opening && view.window.is_some();
    Ok(is_open && desktop.focused_window()? == view.window)
}

fn points_at_game(View { pointer, picture, covered, .. }: &View) -> bool {
    pointer.zip(picture.as_ref()).is_some_and(|(at, (_, window))| {
        let [x, y] = at.map(|pixels| pixels.floor() as i32);
        let has = |it: &Rect| (it.left..it.right).contains(&x) && (it.top..it.bottom).contains(&y);
        has(&Rect::at([0, 0], *window)) && !covered.iter().any(has)
    })
}
