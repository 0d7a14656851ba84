//! What a correction changed, as text.

use playtrace_cli::output::Facts;
use playtrace_curator::{
    CorrectReport,
    changes::{ChangeKind, ChangedSpan, Changes},
};
use playtrace_schemas::Mode;

const LISTED_SPANS: usize = 8;

/// Each kind of change with its label, and the words that follow its count of steps.
const KINDS: [(ChangeKind, &str, &str); 8] = [
    (ChangeKind::Correction, "corrected", "changed mode"),
    (ChangeKind::ScreenAnswer, "answered", "changed mode with their screen"),
    (ChangeKind::Inferred, "elsewhere", "changed mode by what the labeller learnt; check them"),
    (
        ChangeKind::Undo,
        "undone",
        "changed mode, as a correction or an answer no longer holds there",
    ),
    (ChangeKind::Excluded, "excluded", "got the flag `excluded`"),
    (ChangeKind::Included, "included", "lost the flag `excluded`"),
    (ChangeKind::TaskAdded, "task given", "got a task"),
    (ChangeKind::TaskRemoved, "task removed", "lost a task"),
];

pub fn correction(
    CorrectReport { correction, also_applied, changes, .. }: &CorrectReport,
) -> String {
    let Changes { totals, spans, erased_steps, unlisted } = changes;
    let mut facts = Facts::default();
    if let Some((screen, mode)) = correction.screen.as_ref().zip(correction.mode) {
        let name = screen.name.as_ref().map(|name| format!(", and is named \"{name}\""));
        facts.add("screen", format_args!("is {}{}", mode.name(), name.unwrap_or_default()));
    }
    if let Some(note) = &correction.note {
        facts.add("note", if note.is_empty() { "removed".into() } else { format!("\"{note}\"") });
    }
    if *also_applied > 0 {
        let recordings = plural(*also_applied, "recording");
        facts.add("also applied", format_args!("the corrections that waited in {recordings}"));
    }
    if *erased_steps > 0 {
        facts.add("erased", plural(*erased_steps as usize, "step"));
    }
    let has_own_change = [ChangeKind::Correction, ChangeKind::ScreenAnswer]
        .iter()
        .any(|own| totals.contains_key(own));
    if correction.mode.is_some() && !has_own_change && !totals.is_empty() && unlisted.is_empty() {
        facts.add("corrected", "no step, as the steps already had that mode");
    }
    for (kind, label, words) in KINDS {
        let Some(total) = totals.get(&kind) else { continue };
        let steps = plural(total.steps, "step");
        facts.add(label, format_args!("{steps} in {} {words}", plural(total.spans, "span")));
        for span in spans.iter().filter(|span| span.kind == kind).take(LISTED_SPANS) {
            facts.add("", changed_span(span));
        }
        if total.spans > LISTED_SPANS {
            facts.add(
                "",
                format_args!("and {}", plural(total.spans - LISTED_SPANS, "shorter span")),
            );
        }
    }
    for sentence in unlisted {
        facts.add("not listed", sentence);
    }
    if unlisted.is_empty() && *erased_steps == 0 {
        if totals.is_empty() && correction.note.is_none() {
            facts
                .add("changed", "nothing: every step has the mode, exclusion and task that it had");
        } else if correction.mode.is_some() && !totals.contains_key(&ChangeKind::Inferred) {
            facts.add("elsewhere", "nothing changed");
        }
    }
    facts.text()
}

fn changed_span(
    ChangedSpan { episode_id, step, steps, from, to, task, .. }: &ChangedSpan,
) -> String {
    let name = |mode: &Option<Mode>| mode.map_or("no mode", Mode::name);
    let change = match task {
        Some(task) => format!(": \"{task}\""),
        None if from != to => format!(": {} → {}", name(from), name(to)),
        None => String::new(),
    };
    format!("{episode_id}, steps {step}-{}{change}", step + steps - 1)
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
