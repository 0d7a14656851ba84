//! `playtrace train`, alone or as one of a launcher's processes.

use anyhow::{Context, Result};
use playtrace_cli::{
    model_args::TrainArgs,
    output::{Facts, Format},
    stop_flag,
    terminal::Terminal,
};
use playtrace_model_cli::{add_speed, choose_device, gigabytes};
use playtrace_trainer::{
    Cluster, Estimate, Launch, MemoryPlan, Model, ProcessGroup, TrainContext, TrainOptions,
    TrainReport, estimate, train,
};
use playtrace_util::progress::{Collected, Progress};

pub fn options(args: &TrainArgs) -> TrainOptions {
    TrainOptions {
        corpora: args.corpora.clone(),
        out: args.out.clone().unwrap_or_default(),
        model: args.model.map(Into::into),
        preset: args.preset.clone(),
        config: args.config.clone(),
        steps: args.steps,
        seed: args.seed,
        resume: args.resume,
        init: args.init.clone(),
        filters: args.filters.clone().into(),
    }
}

pub fn run<M: Model>(args: &TrainArgs, format: Format) -> Result<()> {
    let options = options(args);
    let terminal = Terminal::default();
    if args.dry_run {
        let device = choose_device(args.device, 0, &terminal)?;
        let cluster = Cluster {
            processes: args.processes.unwrap_or(1).into(),
            gpu_bytes: args.gpu_memory.map(|gigabytes| u64::from(gigabytes) * 1_000_000_000),
        };
        let estimate = estimate::<M>(&options, &device, cluster, &terminal)?;
        return format.print(&estimate, describe_estimate);
    }
    let launch = Launch::from_env(&options.out)?;
    let train = |progress: &dyn Progress| {
        let local_rank = launch.as_ref().map_or(0, |launch| launch.local_rank);
        let device = &choose_device(args.device, local_rank, progress)?;
        let group = &match &launch {
            Some(Launch { rendezvous, .. }) => {
                progress.note(&format!("processes: {}", rendezvous.world_size));
                ProcessGroup::join(rendezvous, device)?
            }
            None => ProcessGroup::single(),
        };
        train::<M>(&options, TrainContext { device, group, stop: &*stop_flag()?, progress })
    };
    match launch.as_ref().map_or(0, |launch| launch.rendezvous.rank) {
        0 => format.print(&train(&terminal)?, describe_report),
        // The other processes stay silent, since they would only repeat the leader.
        rank => train(&Collected::default()).map(drop).context(format!("in process {rank}")),
    }
}

fn describe_report(report: &TrainReport) -> String {
    let mut facts = Facts::default();
    facts.add("run", &report.run).add("parameters", report.parameters).add("updates", report.steps);
    if let Some(tokenizer) = &report.tokenizer {
        facts.add("tokenizer", tokenizer);
    }
    add_speed(&mut facts, report);
    facts.add_losses(&report.first_metrics, &report.last_metrics);
    if report.bytes_of_play > 0 {
        let warning = format!(
            "the run holds {:.1} MB of real frames and keys; to share the model without them, run \
             `playtrace export RUN --out DIR`",
            report.bytes_of_play as f64 / 1e6
        );
        facts.add("private", warning);
    }
    facts.text()
}

fn describe_estimate(estimate: &Estimate) -> String {
    let Estimate { steps, windows_per_step, flops_per_step, flops, memory, .. } = estimate;
    let processes = match memory.processes {
        1 => "one process".into(),
        count => format!("{count} processes"),
    };
    let mut facts = Facts::default();
    facts
        .add("parameters", estimate.parameters)
        .add("updates", format_args!("{steps} of {windows_per_step} windows, for {processes}"))
        .add("epochs", format_args!("{:.2}", estimate.epochs))
        .add("FLOPs", format_args!("{flops_per_step:.2e} an update, {flops:.2e} in all"))
        .add("memory", describe_memory(memory))
        .add("  weights", gigabytes(memory.fixed_bytes) + ", with their gradient and optimiser")
        .add("  one pass", gigabytes(memory.activation_bytes));
    if memory.uses_graphs {
        facts.add("  CUDA graphs", gigabytes(memory.graph_bytes));
    }
    let [one, eight] = &estimate.on_80_gb_gpus;
    facts
        .add("on 1 H100", describe_memory(one))
        .add("on 8 H100s", describe_memory(eight))
        .add("disk", gigabytes(estimate.cache_bytes) + ", if latents are cached")
        .text()
}

fn describe_memory(plan: &MemoryPlan) -> String {
    let MemoryPlan { precision, passes, windows_per_pass, .. } = plan;
    let each = if plan.processes > 1 { " each" } else { "" };
    let needed = format!("about {}{each} in {precision}", gigabytes(plan.total_bytes()));
    let verdict = match plan.available_bytes {
        None => String::new(),
        Some(bytes) if plan.fits => format!(", which should fit in {}", gigabytes(bytes)),
        Some(bytes) if plan.total_bytes() <= bytes => {
            format!(", which leaves too little to spare in {}", gigabytes(bytes))
        }
        Some(bytes) => format!(", which does not fit in {}", gigabytes(bytes)),
    };
    let passes = if *passes == 1 { "1 pass".into() } else { format!("{passes} passes") };
    format!("{needed}{verdict}; {passes} of up to {windows_per_pass} windows{each}")
}
