//! Playing a real game in real time, while it is recorded.
//!
//! ```text
//! recorder ──monitor──▶ driver ──sights──▶ pilot
//!     game ◀──input─────┘  ▲──────plans─────┘
//! ```

mod driver;
mod hands;
mod schedule;

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{
        atomic::AtomicBool,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_desktop::clock;
use playtrace_recorder::{Monitor, Options, Request, Settings, joined, new_folder, raising, record_for};
use playtrace_schemas::protocol::policy::{Input, LONGEST_LEAD, Needs, Observation, Pilot};
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::{Latency, eye::Eye};
use driver::{Driver, Sight};
use schedule::Plan;

/// Beside a game, a plan may take this many times as long as it does alone.
const CONTENTION: f64 = 3.0;

/// A model's play is kept apart from the testers' recordings.
const MODEL_PLAY_FOLDER: &str = "model-play";

pub struct WindowOptions {
    /// Part of a title, or an id.
    pub window: String,
    /// By default, a new folder in [`MODEL_PLAY_FOLDER`].
    pub out: Option<PathBuf>,
    pub duration: Option<Duration>,
    pub game: Option<String>,
    pub settings: Settings,
    /// How many steps early a plan is made; by default, as few as its speed allows.
    pub lead: Option<usize>,
    pub seed: u64,
}

#[derive(Debug, Serialize)]
pub struct WindowReport {
    pub recording: String,
    pub lead: usize,
    #[serde(flatten)]
    pub counts: Counts,
    pub plan_ms: Option<Latency>,
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub steps: usize,
    /// Steps that were due while the game had focus, and that passed before they could be played.
    pub missed_steps: usize,
    /// Presses, wheel notches, and steps in which the mouse moved.
    pub inputs: usize,
    /// Those that an older plan had to cover.
    pub late_steps: usize,
    /// Those that no plan covered, in which nothing was held.
    pub steps_without_action: usize,
}

/// Plays until the duration is over, the window closes, the stop hotkey is pressed or `stop` is set.
pub fn play_window(
    pilot: &mut dyn Pilot,
    options: WindowOptions,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<WindowReport> {
    let WindowOptions { window, out, duration, game, mut settings, lead, seed } = options;
    let needs = pilot.needs();
    ensure!(
        needs.plan_steps >= needs.block + LONGEST_LEAD,
        "the run plans only the steps that it executes, so the game would have to wait; play it \
         with --env, or train with model.plan = 16"
    );
    warn_of_what_is_missing(&needs, progress);
    settings.connect(false)?.injector()?;
    let least_lead = warm_up(pilot, &needs, progress)?;
    let lead = lead.unwrap_or(least_lead);
    settings.fps = settings.fps.max(needs.rate);
    let out = out.unwrap_or_else(|| new_folder(MODEL_PLAY_FOLDER.as_ref(), "play"));
    let options = Options { request: Request::Window(window), out, duration, game, settings };

    let (monitor, (sights, seen), (planned, plans)) =
        (Monitor::default(), mpsc::channel(), mpsc::channel());
    let settings = &options.settings;
    let driver = Driver {
        monitor: &monitor,
        settings,
        stop,
        rate: needs.rate,
        block: needs.block,
        lead,
        sights,
        plans,
    };
    let (recorded, counts, plan_times) = thread::scope(|scope| {
        let recording =
            scope.spawn(|| raising(stop, || record_for(Some(&monitor), &options, stop, progress)));
        let driving = scope.spawn(|| raising(stop, || driver.run()));
        let plan_times = raising(stop, || fly(pilot, seed, seen, planned));
        (joined(recording), joined(driving), plan_times)
    });
    recorded?;
    let (plan_ms, recording) = (Latency::of(plan_times?), options.out.display().to_string());
    Ok(WindowReport { recording, lead, counts: counts?, plan_ms })
}

/// Shows the pilot each step, and makes the plans. Returns how long after its step each was ready.
fn fly(
    pilot: &mut dyn Pilot,
    seed: u64,
    seen: Receiver<Sight>,
    planned: Sender<(u64, Plan)>,
) -> Result<Vec<Duration>> {
    let needs = pilot.needs();
    let (mut eye, mut times) = (Eye::new(&needs), Vec::new());
    let (mut backlog, mut has_skipped) = (VecDeque::<Sight>::new(), false);
    while let Some(Sight { episode, step, t_ns, view, under_way }) =
        backlog.pop_front().or_else(|| seen.recv().ok())
    {
        backlog.extend(seen.try_iter());
        // A pilot that is a whole block behind would never catch up, so it starts afresh from there.
        if let Some(newest) = backlog.iter().rposition(|sight| sight.under_way.is_some())
            && under_way.is_some()
        {
            backlog.drain(..newest);
            has_skipped = true;
            continue;
        }
        if std::mem::take(&mut has_skipped) || step == 0 {
            pilot.begin(seed.wrapping_add(times.len() as u64));
        }
        let rgb = if step % needs.steps_per_frame == 0 { eye.on_window(&view)? } else { None };
        pilot.observe(Observation { rgb, state: Vec::new() });
        if let Some(under_way) = under_way {
            let inputs = pilot.plan(&under_way)?;
            times.push(Duration::from_nanos((clock::now_ns() - t_ns).try_into()?));
            // Nobody listens once play is over.
            let _ = planned.send((episode, Plan { first_step: step, inputs }));
        }
    }
    Ok(times)
}

/// Spares the first real plan the cost of being first. Returns the least lead that its speed allows.
fn warm_up(pilot: &mut dyn Pilot, needs: &Needs, progress: &dyn Progress) -> Result<usize> {
    pilot.begin(0);
    let (mut times, block) = (Vec::new(), needs.block);
    for step in 0..=(3 * LONGEST_LEAD).max(3 * block) {
        let rgb = (step % needs.steps_per_frame == 0).then(|| vec![0; needs.picture.pixels() * 3]);
        pilot.observe(Observation { rgb, state: Vec::new() });
        if step % block == 0 {
            let began = Instant::now();
            pilot.plan(&[Input::default()])?;
            times.push(began.elapsed());
        }
    }
    times.sort();
    let steps = times[times.len() / 2].as_secs_f64() * needs.rate.per_second() as f64;
    if steps > block as f64 {
        progress.warn(&format!(
            "a plan takes {steps:.0} steps, and has {block}, so the model will stall; use a GPU or a smaller model"
        ));
    }
    Ok(((steps * CONTENTION).ceil() as usize + 1).min(LONGEST_LEAD))
}

fn warn_of_what_is_missing(needs: &Needs, progress: &dyn Progress) {
    let unsent = needs.keys.iter().filter(|key| !hands::can_press(key)).chain(&needs.axes);
    let unsent: Vec<&str> = unsent.map(String::as_str).collect();
    if !unsent.is_empty() {
        progress.warn(&format!("these cannot be sent to a window: {}", unsent.join(", ")));
    }
    if !needs.state.is_empty() {
        progress.note(&format!(
            "a window gives no state, so this is unknown: {}",
            needs.state.join(", ")
        ));
    }
}
