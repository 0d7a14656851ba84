//! `playtrace label`.

use std::{env, path::PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use playtrace_cli::{
    model_args::Device,
    output::{Facts, Format, fail_with, one_line},
    terminal::Terminal,
};
use playtrace_curator::{
    AuditedRecording, LabelOptions, LabelReport, Shard, UndoReport, check_label_paths,
    infer::InverseDynamicsProcess, label, undo_labels,
};
use playtrace_util::progress::Progress;

/// Beyond this many skipped recordings, only `--json` lists them all.
const MAX_SKIPPED_LISTED: usize = 5;

#[derive(Args)]
pub struct LabelArgs {
    /// The corpus, on a disk or at s3://
    corpus: PathBuf,
    /// A folder made by `playtrace train --model idm`
    #[arg(long = "with", value_name = "RUN", required_unless_present = "undo")]
    run: Option<PathBuf>,
    /// The device to compute on; `auto` is CUDA if there is a GPU, and otherwise the CPU
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Do only the Ith of N shares of the work, counting from 1, and leave the result for `merge`
    #[arg(long, value_name = "I/N")]
    part: Option<Shard>,
    /// Do not check whether the input of logged recordings explains their pictures
    #[arg(long)]
    no_audit: bool,
    /// Remove the input that `label` inferred, with any model, and its audits. This needs no run.
    /// Subsets keep theirs, and so does a source that came with inferred input
    #[arg(long, conflicts_with_all = ["part", "no_audit"])]
    undo: bool,
}

pub fn run(args: LabelArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    let Some(run) = args.run.filter(|_| !args.undo) else {
        let report = undo_labels(&args.corpus, &terminal)?;
        format.print(&report, describe_undo)?;
        return fail_with(&report.failed, "recordings whose tables could not be made again");
    };
    let run_name = check_label_paths(&args.corpus, &run)?;
    let device = args.device.to_possible_value().expect("every device has a name");
    let mut model =
        InverseDynamicsProcess::start(&env::current_exe()?, &run, device.get_name(), &terminal)?;
    let options =
        LabelOptions { corpus: args.corpus, run_name, shard: args.part, audits: !args.no_audit };
    let report = label(&options, &mut model, &terminal)?;
    for skipped in report.skipped.iter().take(MAX_SKIPPED_LISTED) {
        terminal
            .warn(&one_line(format_args!("{} was skipped: {}", skipped.source, skipped.reason)));
    }
    format.print(&report, |report| describe(report, &options))?;
    fail_with(&report.failed, "recordings that could not be labelled")
}

fn describe(report: &LabelReport, options: &LabelOptions) -> String {
    let LabelReport { recordings, newly_labelled, steps, audit, skipped, failed, .. } = report;
    let mut facts = Facts::default();
    if let Some(shard) = options.shard {
        facts
            .add("part", format_args!("{shard} inferred {steps} steps of {recordings} recordings"));
    } else if *recordings > 0 {
        let new = match newly_labelled {
            0 => "all were up to date".into(),
            count => format!("{count} of them now"),
        };
        facts.add("labelled", format_args!("{steps} steps of {recordings} recordings, {new}"));
    } else if skipped.is_empty() && failed.is_empty() {
        let remedy = "`playtrace curate` takes plain videos";
        facts.add(
            "labelled",
            format_args!("nothing, as no step with a picture lacks input; {remedy}"),
        );
    } else {
        facts.add("labelled", "nothing");
    }
    if let Some(confidence) = report.mean_confidence {
        facts.add("confidence", format_args!("{confidence:.2} on average"));
    }
    if let Some(speed) = report.speed {
        facts.add("speed", format_args!("{speed:.1} times real time"));
    }
    if !skipped.is_empty() {
        facts.add("skipped", format_args!("{} recordings, which --json lists", skipped.len()));
    }
    if !audit.is_empty() {
        add_audit(&mut facts, audit);
    }
    let next = options.shard.map(|_| {
        format!("once all parts have ended, run `playtrace merge {}`", options.corpus.display())
    });
    facts.text() + &next.unwrap_or_default()
}

fn add_audit(facts: &mut Facts, audit: &[AuditedRecording]) {
    let checked = audit.iter().filter(|own| own.result.is_checked).count();
    let faulty = audit.iter().filter(|own| !own.result.faults.is_empty()).count();
    facts.add("audit", format_args!("{checked} logged recordings checked, {faulty} with faults"));
    if checked < audit.len() {
        let unchecked = audit.len() - checked;
        facts.add("", format_args!("{unchecked} unchecked, as the model was sure of too little"));
    }
    for AuditedRecording { recording_id, source, result } in audit {
        for fault in &result.faults {
            facts.add("fault", format_args!("{recording_id} ({source}): {fault}"));
        }
    }
}

fn describe_undo(UndoReport { recordings, steps, .. }: &UndoReport) -> String {
    match recordings {
        0 => "the corpus has no input that `label` inferred".into(),
        _ => format!("removed the inferred input of {steps} steps in {recordings} recordings"),
    }
}
