//! Plays a real game in real time, while it is recorded. Three threads share the work:
//!
//! ```text
//! recorder ──live feed──▶ driver ──ticks──▶ inference loop
//!     game ◀──input───────┘  ▲─────plans────┘
//! ```

mod driver;
mod executor;
mod pad;
mod pointer;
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
    LiveFeed, RecordOptions, Settings, TargetRequest, join_thread, new_folder, record_with_feed,
    set_on_exit,
};
use playtrace_schemas::protocol::policy::{Input, MAX_LEAD, Observation, Policy, PolicySpec};
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::{Latency, preprocess::Preprocessor};
pub use driver::StepCounts;
use driver::{Driver, Tick};
use pad::PadDriver;
use schedule::Plan;

/// Beside a game, a plan may take this many times as long as it does alone.
const CONTENTION: f64 = 3.0;
/// A model's play is kept apart from the testers' recordings.
const MODEL_PLAY_FOLDER: &str = "model-play";

pub struct WindowOptions {
    /// Part of the window's title, or its id.
    pub window: String,
    /// The recording's folder. By default, it is a new one in [`MODEL_PLAY_FOLDER`].
    pub out: Option<PathBuf>,
    pub duration: Option<Duration>,
    pub game: Option<String>,
    pub settings: Settings,
    /// How many steps early a plan is made. By default, it is as few as the policy's speed allows.
    pub lead: Option<usize>,
    pub seed: u64,
}

#[derive(Debug, Serialize)]
pub struct WindowReport {
    pub recording: String,
    pub lead: usize,
    #[serde(flatten)]
    pub counts: StepCounts,
    pub plan_ms: Option<Latency>,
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
    let pad = PadDriver::plug_in(&spec, progress);
    warn_of_unsupported(&spec, pad.is_some(), progress);
    settings.connect(false)?.injector()?;
    let min_lead = warm_up(policy, &spec, progress)?;
    let lead = lead.unwrap_or(min_lead);
    settings.fps = settings.fps.max(spec.rate);
    let out = out.unwrap_or_else(|| new_folder(MODEL_PLAY_FOLDER.as_ref(), "play"));
    let options =
        RecordOptions { request: TargetRequest::Window(window), out, duration, game, settings };

    let feed = &LiveFeed::default();
    let (ticks, tick_receiver) = mpsc::channel();
    let (plan_sender, plans) = mpsc::channel();
    let settings = &options.settings;
    let driver = Driver { feed, settings, stop, spec: &spec, lead, ticks, plans };
    let (recorded, counts, plan_times) = thread::scope(|scope| {
        let record = || record_with_feed(Some(feed), &options, stop, progress);
        let recording = scope.spawn(move || set_on_exit(stop, record));
        let driving = scope.spawn(|| set_on_exit(stop, || driver.run(pad)));
        let plan_times =
            set_on_exit(stop, || inference_loop(policy, seed, tick_receiver, plan_sender));
        (join_thread(recording), join_thread(driving), plan_times)
    });
    recorded?;
    let plan_ms = Latency::from_times(plan_times?);
    let recording = options.out.display().to_string();
    Ok(WindowReport { recording, lead, counts: counts?, plan_ms })
}

/// Shows the policy each step and sends its plans. Returns how long after its step each was ready.
fn inference_loop(
    policy: &mut dyn Policy,
    seed: u64,
    ticks: Receiver<Tick>,
    plans: Sender<(u64, Plan)>,
) -> Result<Vec<Duration>> {
    let spec = policy.spec();
    let mut preprocessor = Preprocessor::new(&spec);
    let mut times = Vec::new();
    let mut backlog = VecDeque::<Tick>::new();
    let mut has_skipped = false;
    while let Some(tick) = backlog.pop_front().or_else(|| ticks.recv().ok()) {
        let Tick { episode, step, t_ns, snapshot, pointer, under_way } = tick;
        backlog.extend(ticks.try_iter());
        // A policy that is a whole block behind would never catch up, so it restarts from there.
        if let Some(newest) = backlog.iter().rposition(|tick| tick.under_way.is_some())
            && under_way.is_some()
        {
            backlog.drain(..newest);
            has_skipped = true;
            continue;
        }
        if std::mem::take(&mut has_skipped) || step == 0 {
            policy.begin(seed.wrapping_add(times.len() as u64));
        }
        let rgb = if step % spec.steps_per_frame == 0 {
            preprocessor.window_picture(&snapshot)?
        } else {
            None
        };
        policy.observe(Observation { rgb, state: Vec::new(), pointer });
        if let Some(under_way) = under_way {
            let inputs = policy.plan(&under_way)?;
            times.push(Duration::from_nanos((clock::now_ns() - t_ns).try_into()?));
            // Nobody listens once play is over.
            let _ = plans.send((episode, Plan { first_step: step, inputs }));
        }
    }
    Ok(times)
}

/// Makes a few plans, so that the first real one is not slow. Returns the least lead that the
/// policy's speed allows.
fn warm_up(policy: &mut dyn Policy, spec: &PolicySpec, progress: &dyn Progress) -> Result<usize> {
    policy.begin(0);
    let block = spec.block;
    let mut times = Vec::new();
    for step in 0..=(3 * MAX_LEAD).max(3 * block) {
        let rgb = (step % spec.steps_per_frame == 0).then(|| vec![0; spec.picture.pixels() * 3]);
        policy.observe(Observation { rgb, ..Observation::default() });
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

fn warn_of_unsupported(spec: &PolicySpec, has_pad: bool, progress: &dyn Progress) {
    let unsent = spec.keys.iter().filter(|key| !executor::can_press(key)).chain(&spec.axes);
    let unsent: Vec<&str> =
        unsent.map(String::as_str).filter(|name| !(has_pad && PadDriver::has(name))).collect();
    if !unsent.is_empty() {
        progress.warn(&format!("these cannot be sent to a window: {}", unsent.join(", ")));
    }
    if !spec.state.is_empty() {
        let slots = spec.state.join(", ");
        progress.note(&format!("a window gives no state, so this is unknown: {slots}"));
    }
}
