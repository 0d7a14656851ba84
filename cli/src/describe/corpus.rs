//! A corpus, and what commands did to it, as text.

use std::{cmp::Reverse, collections::BTreeMap};

use playtrace_cli::output::{Facts, duration, one_line, printable};
use playtrace_curator::Report;
use playtrace_schemas::{
    Mode,
    corpus::{CorpusSummary, LedgerLine, Moments, PerInputSource, Status, SyncLine},
};

pub(super) const LISTED_NAMES: usize = 8;

pub fn add_pending(facts: &mut Facts, recordings: usize) {
    if recordings > 0 {
        let text = format!(
            "not applied to {recordings} of the recordings; exclusions already hold, \
             and `playtrace curate --out CORPUS` applies the rest"
        );
        facts.add("corrections", text);
    }
}

pub fn summary(summary: &CorpusSummary) -> String {
    let stats = &summary.stats;
    let mut facts = Facts::default();
    if summary.recordings == 0 {
        return facts.add("corpus", "empty; add to it with `playtrace curate`").text();
    }
    let label = if summary.subset.is_some() { "subset" } else { "corpus" };
    facts
        .add(label, format_args!("{} steps, {}", stats.steps, duration(summary.seconds)))
        .add("recordings", summary.recordings)
        .add("episodes", stats.episodes)
        .add("games", shares(&summary.steps_by_game, stats.steps))
        .add("splits", shares(&summary.steps_by_split, stats.steps))
        .add("pictures", shares(&summary.steps_by_format, stats.steps));
    let PerInputSource { logged, inferred, missing } = summary.seconds_by_input;
    if inferred + missing > 0.0 {
        let [logged, inferred, missing] = [logged, inferred, missing].map(duration);
        facts.add("input", format_args!("{logged} logged, {inferred} inferred, {missing} missing"));
    }
    for mode in Mode::ALL {
        let mode_stats = &stats.modes[mode];
        facts.add(
            mode.name(),
            format_args!("{} steps, {}", mode_stats.steps, percent(mode_stats.steps, stats.steps)),
        );
        let logged_steps = mode_stats.logged_steps();
        if logged_steps > 0 {
            let [across, down] = [&mode_stats.mouse_dx, &mode_stats.mouse_dy].map(Moments::std_dev);
            let scope = if logged_steps < mode_stats.steps { ", in logged input" } else { "" };
            facts
                .add(
                    "  motion",
                    format_args!(
                        "standard deviation of {across:.1} counts across and {down:.1} down{scope}"
                    ),
                )
                .add("  held", shares(&mode_stats.held, logged_steps) + scope);
        }
        if mode_stats.steps > 0 {
            facts.add("  flags", shares(&mode_stats.flags, mode_stats.steps));
        }
    }
    let unlabelled = stats.steps.saturating_sub(stats.modes.gameplay.steps + stats.modes.gui.steps);
    if unlabelled > 0 {
        facts.add("no mode", format_args!("{unlabelled} steps"));
    }
    for (kind, count) in &summary.repairs {
        facts.add("anomaly", format_args!("{kind} × {count}"));
    }
    add_audits(&mut facts, summary);
    if !summary.subsets.is_empty() {
        facts.add("subsets", summary.subsets.join(", "));
    }
    if summary.lost_corrections.is_empty() {
        add_pending(&mut facts, summary.pending_corrections);
    } else {
        let files = summary.lost_corrections.join(", ");
        facts.add("corrections", format_args!("LOST: {files}; restore them from a copy"));
    }
    facts.text()
}

fn add_audits(facts: &mut Facts, summary: &CorpusSummary) {
    if summary.ledger.is_empty() {
        facts.add("ledger", "none yet; `playtrace curate --out CORPUS` adds one");
        return;
    }
    for status in [Status::Kept, Status::Flagged, Status::LeftOut] {
        let mut reasons = BTreeMap::<&str, f64>::new();
        for line in summary.ledger.iter().filter(|line| line.status == status) {
            *reasons.entry(line.reason.as_deref().unwrap_or_default()).or_default() += line.seconds;
        }
        let total = duration(reasons.values().fold(0.0, |sum, seconds| sum + seconds));
        let named = reasons.iter().filter(|(reason, _)| !reason.is_empty());
        let named: Vec<String> =
            named.map(|(reason, &seconds)| format!("{reason} {}", duration(seconds))).collect();
        facts.add(
            status.label(),
            if named.is_empty() { total } else { format!("{total}: {}", named.join(", ")) },
        );
    }
    facts.add("clips", summary.clips);
    let mut lags: Vec<f64> = summary.sync.iter().map(|line| line.audit.lag_ms).collect();
    lags.sort_by(f64::total_cmp);
    if let Some(median) = lags.get(lags.len() / 2) {
        facts.add(
            "sync",
            format_args!(
                "median lag {median} ms, measured in {} of {} recordings",
                lags.len(),
                summary.recordings
            ),
        );
    }
    let outliers: Vec<&SyncLine> =
        summary.sync.iter().filter(|line| line.audit.outlier && !line.corrected).collect();
    for line in outliers.iter().take(LISTED_NAMES) {
        facts.add(
            "  outlier",
            format_args!("{}: {}; --fix-sync corrects it", line.recording_id, sync(line)),
        );
    }
    if outliers.len() > LISTED_NAMES {
        facts.add(
            "  outliers",
            format_args!("{} in all; `playtrace inspect --ledger` lists them", outliers.len()),
        );
    }
    if let Some(agreement) = &summary.agreement {
        let f1 = agreement.gui_f1.map(|f1| format!(", GUI F1 {f1:.3}")).unwrap_or_default();
        facts.add(
            "agreement",
            format_args!(
                "{:.1}% with the engine over {} steps{f1}",
                100.0 * agreement.accuracy,
                agreement.steps
            ),
        );
    }
}

pub fn ledger(summary: &CorpusSummary) -> String {
    let row = |LedgerLine { game, tester, status, reason, mode, seconds }: &LedgerLine| {
        let reason = reason.as_deref().unwrap_or_default();
        let mode = mode.map_or("", Mode::name);
        [&**game, tester, status.label(), reason, mode, &format!("{seconds:10.2}")]
            .map(String::from)
    };
    let heading = ["game", "tester", "status", "reason", "mode", "   seconds"].map(String::from);
    let total = ["recorded", "", "", "", "", &format!("{:10.2}", summary.recorded_seconds)]
        .map(String::from);
    let seconds = columns(
        [heading].into_iter().chain(summary.ledger.iter().map(row)).chain([total]).collect(),
    );
    seconds
        + "\n"
        + &columns(
            summary.sync.iter().map(|line| [line.recording_id.clone(), sync(line)]).collect(),
        )
}

fn sync(SyncLine { audit, corrected, .. }: &SyncLine) -> String {
    let drift = audit
        .drift_ms_per_minute
        .map(|drift| format!(", drift {drift:.1} ms a minute"))
        .unwrap_or_default();
    let remarks = [(audit.outlier, ", an outlier"), (*corrected, ", corrected")];
    let remarks: String =
        remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark).collect();
    format!("lag {} ms{drift}, correlation {:.2}{remarks}", audit.lag_ms, audit.correlation)
}

/// Aligns rows of cells in columns.
pub fn columns<const N: usize>(rows: Vec<[String; N]>) -> String {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| printable(&one_line(cell)))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Lists each name with its percentage of `total`, the largest first.
fn shares(counts: &BTreeMap<String, u64>, total: u64) -> String {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(**count));
    let share = |(name, count): &(&String, &u64)| format!("{name} {}", percent(**count, total));
    let listed = counts.iter().take(LISTED_NAMES).map(share).collect::<Vec<_>>().join(", ");
    match counts.len() {
        0 => "none".into(),
        1..=LISTED_NAMES => listed,
        all => format!("{listed} and {} more", all - LISTED_NAMES),
    }
}

fn percent(part: u64, total: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / total.max(1) as f64)
}

/// Describes the corpus after a command changed it, and the work that the command did.
pub fn report(Report { curated, encoded, relabelled, corpus, .. }: &Report) -> String {
    let work = format!(
        "{encoded} encoded, {relabelled} relabelled, of {} recordings",
        corpus.recordings.max(*curated)
    );
    summary(corpus) + &Facts::default().add("this time", work).text()
}
