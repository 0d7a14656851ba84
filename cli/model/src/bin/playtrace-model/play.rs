//! `playtrace play`, in a simulator or in a real game's window.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use playtrace_cli::{
    model_args::{self, LiveArgs, PlayArgs},
    output::{Facts, Format},
    terminal::{NonBlockingTerminal, Terminal},
    wary_stop_flag,
};
use playtrace_model_cli::choose_device;
use playtrace_player::{
    Environment, Latency, Lessons, Rewards, Settings, StepCounts, WindowOptions, WindowReport,
    play_window,
};
use playtrace_schemas::{protocol::policy::Policy, recording::MODEL_TESTER};
use playtrace_trainer::{
    ChosenDevice, GameWam, Method, Planner, Sampler,
    idm::InverseDynamics,
    leave_half_the_cores,
    world::{World, WorldModel, WorldPolicy},
};
use playtrace_util::progress::Progress;

const EPISODES: u32 = 10;
/// Lessons become training data, so they keep clear of the low seeds that a model is scored on.
const FIRST_TAUGHT_SEED: u32 = 2_000_000;

pub trait Play {
    fn play(args: PlayArgs, format: Format) -> Result<()>;
}

impl Play for InverseDynamics {
    fn play(args: PlayArgs, _: Format) -> Result<()> {
        bail!(
            "{} is an inverse dynamics model, which needs the pictures after a step and so cannot \
             play; use it with `playtrace label`",
            args.run.display()
        )
    }
}

impl<M: HasPolicy> Play for M {
    fn play(args: PlayArgs, format: Format) -> Result<()> {
        run::<M>(args, format)
    }
}

/// A family whose models can choose actions.
pub trait HasPolicy {
    type Policy: Policy;

    fn open_policy(args: &PlayArgs, device: &ChosenDevice) -> Result<Self::Policy>;

    /// Sets the task to the one `given`, or else to `default`. Returns whether the model has tasks.
    fn set_task(
        policy: &mut Self::Policy,
        given: Option<&str>,
        default: &str,
        terminal: &Terminal,
    ) -> Result<bool>;
}

impl HasPolicy for GameWam {
    type Policy = Planner;

    fn open_policy(args: &PlayArgs, device: &ChosenDevice) -> Result<Planner> {
        let method = match args.sampler {
            model_args::Sampler::Paper => Method::Paper,
            model_args::Sampler::Reuse => Method::Reuse,
            model_args::Sampler::Antithetic => Method::Antithetic,
            model_args::Sampler::Shrink => Method::Shrink,
            model_args::Sampler::Choose => Method::Choose,
            model_args::Sampler::Steady => Method::Steady,
        };
        let sampler = Sampler { method, temperature: args.temperature, guidance: args.guidance };
        Planner::open(&args.run, sampler, device)
    }

    fn set_task(
        planner: &mut Planner,
        given: Option<&str>,
        default: &str,
        terminal: &Terminal,
    ) -> Result<bool> {
        planner.set_task(given, default, terminal)
    }
}

impl HasPolicy for WorldModel {
    type Policy = WorldPolicy;

    fn open_policy(args: &PlayArgs, device: &ChosenDevice) -> Result<WorldPolicy> {
        ensure!(
            args.guidance == 1.0 && matches!(args.sampler, model_args::Sampler::Steady),
            "--sampler and --guidance are for GameWAM, and {} is a world model; leave them out",
            args.run.display()
        );
        Ok(WorldPolicy::new(World::open(&args.run, device)?, args.temperature))
    }

    fn set_task(_: &mut WorldPolicy, task: Option<&str>, _: &str, log: &Terminal) -> Result<bool> {
        if task.is_some() {
            log.warn("a world model has no tasks, and ignores --task");
        }
        Ok(false)
    }
}

fn run<M: HasPolicy>(args: PlayArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    leave_half_the_cores(1);
    let mut policy = M::open_policy(&args, &choose_device(args.device, 0, &terminal)?)?;
    let Some(window) = args.window else {
        let mut env = Environment::start(&args.env.unwrap_or_default(), &policy.spec(), &terminal)?;
        M::set_task(&mut policy, args.task.as_deref(), env.task(), &terminal)?;
        let first_seed = args.seed.unwrap_or(if args.teach { FIRST_TAUGHT_SEED } else { 0 });
        let seeds = seeds(first_seed, args.episodes.unwrap_or(EPISODES));
        if let Some(out) = args.out {
            let task = args.task.unwrap_or_else(|| env.task().into());
            let lessons =
                env.teach(&mut policy, seeds, &task, &out, &*wary_stop_flag()?, &terminal)?;
            return format.print(&lessons, describe_lessons);
        }
        return format.print(&env.evaluate(&mut policy, seeds, &terminal)?, describe_rewards);
    };

    let LiveArgs { duration, lead, game, config } = args.live;
    let mut settings = Settings::load(config.as_deref())?;
    let has_tasks = M::set_task(&mut policy, args.task.as_deref(), "", &terminal)?;
    settings.task = args.task.filter(|_| has_tasks);
    // A model's play must never be taken for a person's.
    settings.tester = Some(MODEL_TESTER.into());
    let lead = lead.map(usize::from);
    let options = WindowOptions {
        window,
        out: args.out,
        duration,
        game,
        settings,
        lead,
        seed: args.seed.unwrap_or(0).into(),
    };
    let report =
        play_window(&mut policy, options, &*wary_stop_flag()?, &NonBlockingTerminal::default())?;
    let StepCounts { steps, missed_steps, .. } = report.counts;
    if missed_steps > 0 {
        terminal.warn(&format!(
            "{missed_steps} of {} steps were missed, as the machine was too busy; close other programs",
            steps + missed_steps
        ));
    } else if steps == 0 {
        terminal.warn("nothing was played, as the game never had focus; click on it next time");
    }
    format.print(&report, describe_window)
}

pub fn seeds(first: u32, count: u32) -> Range<u64> {
    first.into()..u64::from(first) + u64::from(count)
}

fn describe_rewards(rewards: &Rewards) -> String {
    let Rewards { mean_reward, standard_error, rewards, first_seed, steps, plan_ms } = rewards;
    let mut facts = Facts::default();
    facts.add("mean reward", with_error(*mean_reward, *standard_error));
    facts.add("episodes", format_args!("{}, from seed {first_seed}", rewards.len()));
    facts.add("steps", steps).add("plans", latency(plan_ms)).text()
}

fn describe_lessons(lessons: &Lessons) -> String {
    let Lessons { recording, episodes, teacher_steps, model_steps, mean_reward } = lessons;
    let mut facts = Facts::default();
    facts.add("recording", recording).add("episodes", episodes);
    facts.add("steps", format_args!("{teacher_steps} by the teacher, {model_steps} by the model"));
    facts.add("mean reward", format_args!("{mean_reward:.2}, by the two together"));
    facts.add("next", "curate the recording, and train on it and the earlier play with --init");
    facts.text()
}

fn describe_window(WindowReport { recording, lead, counts, plan_ms }: &WindowReport) -> String {
    let mut facts = Facts::default();
    facts.add("recording", recording).add("steps", counts.steps).add("inputs", counts.inputs);
    facts.add("plans", latency(plan_ms)).add("lead", format_args!("{lead} steps"));
    facts.add("missed", format_args!("{} steps", counts.missed_steps));
    facts.add("late", format_args!("{} steps", counts.late_steps));
    facts.add("no action", format_args!("{} steps", counts.steps_without_action)).text()
}

fn latency(plan_ms: &Option<Latency>) -> String {
    plan_ms.as_ref().map_or("none".into(), |Latency { median, p99, most }| {
        format!("median {median:.0} ms, p99 {p99:.0} ms, longest {most:.0} ms")
    })
}

pub fn with_error(mean: f64, error: Option<f64>) -> String {
    error.map_or(format!("{mean:.2}"), |error| format!("{mean:.2} ± {error:.2}"))
}
