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
use playtrace_recorder::{
    Monitor, Options, Request, Settings, joined, new_folder, raising, record_for,
};
use playtrace_schemas::protocol::policy::{Input, MAX_LEAD, Observation, Policy, PolicySpec};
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
    policy: &mut dyn Policy,
    options: WindowOptions,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<WindowReport> {
    let WindowOptions { window, out, duration, game, mut settings, lead, seed } = options;
    let spec = policy.spec();
    ensure!(
        spec.plan_steps >= spec.block + MAX_LEAD,
        "the run plans only the steps that it executes, so the game would have to wait; play it \
         with --env, or train with model.plan = 16"
    );
    warn_of_what_is_missing(&spec, progress);
    settings.connect(false)?.injector()?;
    let least_lead = warm_up(policy, &spec, progress)?;
    let lead = lead.unwrap_or(least_lead);
    settings.fps = settings.fps.max(spec.rate);
    let out = out.unwrap_or_else(|| new_folder(MODEL_PLAY_FOLDER.as_ref(), "play"));
    let options = Options { request: Request::Window(window), out, duration, game, settings };

    let (monitor, (sights, seen), (planned, plans)) =
        (Monitor::default(), mpsc::channel(), mpsc::channel());
    let settings = &options.settings;
    let driver = Driver {
        monitor: &monitor,
        settings,
        stop,
        rate: spec.rate,
        block: spec.block,
        lead,
        sights,
        plans,
    };
    let (recorded, counts, plan_times) = thread::scope(|scope| {
        let recording =
            scope.spawn(|| raising(stop, || record_for(Some(&monitor), &options, stop, progress)));
        let driving = scope.spawn(|| raising(stop, || driver.run()));
        let plan_times = raising(stop, || fly(policy, seed, seen, planned));
        (joined(recording), joined(driving), plan_times)
    });
    recorded?;
    let (plan_ms, recording) = (Latency::of(plan_times?), options.out.display().to_string());
    Ok(WindowReport { recording, lead, counts: counts?, plan_ms })
}

/// Shows the pilot each step, and makes the plans. Returns how long after its step each was ready.
fn fly(
    policy: &mut dyn Policy,
    seed: u64,
    seen: Receiver<Sight>,
    planned: Sender<(u64, Plan)>,
) -> Result<Vec<Duration>> {
    let spec = policy.spec();
    let (mut eye, mut times) = (Eye::new(&spec), Vec::new());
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
            policy.begin(seed.wrapping_add(times.len() as u64));
        }
        let rgb = if step % spec.steps_per_frame == 0 { eye.on_window(&view)? } else { None };
        policy.observe(Observation { rgb, state: Vec::new() });
        if let Some(under_way) = under_way {
            let inputs = policy.plan(&under_way)?;
            times.push(Duration::from_nanos((clock::now_ns() - t_ns).try_into()?));
            // Nobody listens once play is over.
            let _ = planned.send((episode, Plan { first_step: step, inputs }));
        }
    }
    Ok(times)
}

/// Spares the first real plan the cost of being first. Returns the least lead that its speed allows.
fn warm_up(policy: &mut dyn Policy, spec: &PolicySpec, progress: &dyn Progress) -> Result<usize> {
    policy.begin(0);
    let (mut times, block) = (Vec::new(), spec.block);
    for step in 0..=(3 * MAX_LEAD).max(3 * block) {
        let rgb = (step % spec.steps_per_frame == 0).then(|| vec![0; spec.picture.pixels() * 3]);
        policy.observe(Observation { rgb, state: Vec::new() });
        if step % block == 0 {
            let began = Instant::now();
            policy.plan(&[Input::default()])?;
            times.push(began.elapsed());
        }
    }
    times.sort();
    let steps = times[times.len() / 2].as_secs_f64() * spec.rate.per_second() as f64;
    if steps > block as f64 {
        progress.warn(&format!(
            "a plan takes {steps:.0} steps, and has {block}, so the model will stall; use a GPU or a smaller model"
        ));
    }
    Ok(((steps * CONTENTION).ceil() as usize + 1).min(MAX_LEAD))
}

fn warn_of_what_is_missing(spec: &PolicySpec, progress: &dyn Progress) {
    let unsent = spec.keys.iter().filter(|key| !hands::can_press(key)).chain(&spec.axes);
    let unsent: Vec<&str> = unsent.map(String::as_str).collect();
    if !unsent.is_empty() {
        progress.warn(&format!("these cannot be sent to a window: {}", unsent.join(", ")));
    }
    if !spec.state.is_empty() {
        progress.note(&format!(
            "a window gives no state, so this is unknown: {}",
            spec.state.join(", ")
        ));
    }
}
