//! Summaries as text.

use playtrace_cli::output::Facts;
use playtrace_schemas::summary::{RunSummary, Summary};

use crate::{commands::record::describe_recording, describe_corpus::corpus};

pub fn summary(summary: &Summary) -> String {
    match summary {
        Summary::Recording(summary) => describe_recording(summary),
        Summary::Corpus(summary) => corpus(summary),
        Summary::Run(summary) => run(summary),
    }
}

fn run(RunSummary { header, first_metrics, last_metrics }: &RunSummary) -> String {
    let step = last_metrics.as_ref().map_or(0, |metrics| metrics.step);
    Facts::default()
        .add(
            "run",
            format_args!("{}, preset {}, seed {}", header.model, header.preset, header.seed),
        )
        .add("corpora", header.corpora.join(", "))
        .add("step", format_args!("{step} of {}", header.steps))
        .add_losses(first_metrics, last_metrics)
        .text()
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..180.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
