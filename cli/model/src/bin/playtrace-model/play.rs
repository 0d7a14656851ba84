//! The commands in which a run plays.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_cli::{
    model_args::EvalArgs,
    output::Format,
    play_args::{self, LiveArgs, PlayArgs},
    terminal::Terminal,
    unblocking::Unblocking,
    wary_stop_flag,
};
use playtrace_model_cli::choose_device;
use playtrace_player::{Counts, Environment, Settings, WindowOptions, play_window};
use playtrace_schemas::{protocol::policy::Policy, recording::MODEL_TESTER, run::Family};
use playtrace_trainer::{
    ChosenDevice, Method, Planner, Sampler, Simulator, leave_half_the_cores, measure_lasi,
    world::{World, WorldPolicy},
};
use playtrace_util::progress::Progress;

use crate::describe;

const EPISODES: u32 = 10;
/// As GameWAM is scored.
const LASI_EPISODES: u32 = 50;

enum Player {
    Wam(Box<Planner>),
    World(Box<WorldPolicy>),
}

impl Player {
    fn open(run: &Path, sampler: Sampler, device: &ChosenDevice) -> Result<Self> {
        if Family::from_run(run)? == Family::Wam {
            return Ok(Self::Wam(Planner::open(run, sampler, device)?.into()));
        }
        ensure!(
            sampler.guidance == 1.0 && sampler.method == Method::Choose,
            "--sampler and --guidance are for GameWAM, and {} is a world model; leave them out",
            run.display()
        );
        Ok(Self::World(WorldPolicy::new(World::open(run, device)?, sampler.temperature).into()))
    }

    fn policy(&mut self) -> &mut dyn Policy {
        match self {
            Self::Wam(planner) => &mut **planner,
            Self::World(policy) => &mut **policy,
        }
    }

    /// Returns whether it can be told any task.
    fn tell(&mut self, given: Option<&str>, usual: &str, progress: &dyn Progress) -> Result<bool> {
        let Self::Wam(planner) = self else {
            given
                .iter()
                .for_each(|_| progress.warn("a world model has no tasks, and ignores --task"));
            return Ok(false);
        };
        planner.tell(given, usual, progress)
    }
}

pub fn play(args: PlayArgs, format: Format) -> Result<()> {
    let PlayArgs {
        run,
        window,
        env,
        task,
        episodes,
        seed,
        sampler,
        temperature,
        guidance,
        device,
        live,
    } = args;
    let terminal = Terminal::default();
    leave_half_the_cores(1);
    let sampler = Sampler { method: method(sampler), temperature, guidance };
    let mut player = Player::open(&run, sampler, &choose_device(device, &terminal)?)?;
    let Some(window) = window else {
        let mut env =
            Environment::start(&env.unwrap_or_default(), &player.policy().spec(), &terminal)?;
        player.tell(task.as_deref(), env.task(), &terminal)?;
        let seeds = seeds(seed, episodes.unwrap_or(EPISODES));
        return format.print(&env.score(player.policy(), seeds, &terminal)?, describe::rewards);
    };

    let LiveArgs { out, duration, lead, game, config } = live;
    let mut settings = Settings::load(config.as_deref())?;
    let is_told = player.tell(task.as_deref(), "", &terminal)?;
    // So that a model's play is never taken for a person's.
    (settings.tester, settings.task) = (Some(MODEL_TESTER.into()), task.filter(|_| is_told));
    let (lead, seed) = (lead.map(usize::from), seed.into());
    let options = WindowOptions { window, out, duration, game, settings, lead, seed };
    let report =
        play_window(player.policy(), options, &*wary_stop_flag()?, &Unblocking::default())?;
    let Counts { steps, missed_steps, .. } = report.counts;
    if missed_steps > 0 {
        terminal.warn(&format!(
            "{missed_steps} of {} steps were missed, as the machine was too busy; close other programs",
            steps + missed_steps
        ));
    } else if steps == 0 {
        terminal.warn("nothing was played, as the game never had focus; click on it next time");
    }
    format.print(&report, describe::window)
}

pub fn lasi(args: &EvalArgs, format: Format) -> Result<()> {
    let (terminal, jobs) = (&Terminal::default(), args.jobs.unwrap_or(1));
    leave_half_the_cores(jobs);
    ensure!(
        Family::from_run(&args.run)? == Family::Wam,
        "{} is a world model, which has no noise for --lasi to measure; leave that out",
        args.run.display()
    );
    let device = choose_device(args.device, terminal)?;
    let open = |_| Planner::open(&args.run, Sampler::of(Method::Paper), &device);
    let mut planners = (0..jobs).map(open).collect::<Result<Vec<_>>>()?;
    let mut simulators: Vec<Simulator> = Vec::new();
    for (planner, name) in planners.iter_mut().zip(args.env.iter().cycle()) {
        let mut env = Environment::start(name, &planner.spec(), terminal)?;
        planner.tell(None, env.task(), terminal)?;
        simulators.push(Box::new(move |planner, seed| env.reward(planner, seed, terminal)));
    }
    let seeds = seeds(args.seed.unwrap_or(0), args.episodes.unwrap_or(LASI_EPISODES));
    let lasi =
        measure_lasi(&mut planners, args.corpus.as_deref(), (&mut simulators, seeds), terminal)?;
    format.print(&lasi, describe::lasi)
}

fn seeds(first: u32, count: u32) -> std::ops::Range<u64> {
    first.into()..u64::from(first) + u64::from(count)
}

fn method(sampler: play_args::Sampler) -> Method {
    match sampler {
        play_args::Sampler::Paper => Method::Paper,
        play_args::Sampler::Reuse => Method::Reuse,
        play_args::Sampler::Antithetic => Method::Antithetic,
        play_args::Sampler::Shrink => Method::Shrink,
        play_args::Sampler::Choose => Method::Choose,
    }
}
