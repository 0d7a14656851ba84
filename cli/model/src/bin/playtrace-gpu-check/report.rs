//! What the check prints at its end.

use std::{fmt::Write, time::Duration};

use playtrace_cli::{finding::Finding, output::one_line};
use serde::Serialize;
use serde_json::Value;

use crate::log::Entry;

const MIN_UTILISATION: f64 = 0.45;
const MAX_PLAN_MS: f64 = 10.0;
/// The names of cuBLAS's and CUTLASS's kernels can fill several lines.
const MAX_KERNEL_NAME_CHARS: usize = 110;

#[derive(Default, Serialize)]
pub struct Report {
    parts: Vec<PartReport>,
    targets: Vec<Target>,
    #[serde(flatten)]
    figures: Value,
}

#[derive(Serialize)]
struct PartReport {
    name: &'static str,
    seconds: f64,
    findings: Vec<Finding>,
}

/// A speed that playtrace aims for on an H100. Missing it does not fail the check.
#[derive(Serialize)]
struct Target {
    target: &'static str,
    /// These two are `None` unless the preset was timed on a GPU.
    measured: Option<String>,
    is_met: Option<bool>,
}

impl Report {
    pub fn add(&mut self, name: &'static str, time: Duration, entries: Vec<Entry>) {
        let mut findings = Vec::new();
        for entry in entries {
            match entry {
                Entry::Finding(finding) => findings.push(finding),
                Entry::Figures(figures) => merge(&mut self.figures, figures),
            }
        }
        self.parts.push(PartReport { name, seconds: time.as_secs_f64(), findings });
    }

    /// Returns the device's name, once the first part has used it.
    pub fn device(&self) -> Option<&str> {
        self.figures["device"].as_str()
    }

    pub fn failed_parts(&self) -> Vec<&str> {
        let has_failed = |part: &&PartReport| part.findings.iter().any(|finding| !finding.passed);
        self.parts.iter().filter(has_failed).map(|part| part.name).collect()
    }

    pub fn judge_targets(&mut self) {
        let on_gpu = |figure: &Value| figure.as_f64().filter(|_| self.device() == Some("cuda"));
        let speed = &self.figures["speed"];
        let of_base = |figure| on_gpu(figure).filter(|_| speed["preset"] == "base");
        let utilisation = of_base(&speed["training"]["utilisation"])
            .map(|share| (format!("{:.1}%", 100.0 * share), share >= MIN_UTILISATION));
        let against_twin = of_base(&speed["training"]["windows_per_second"])
            .zip(speed["compiled_twin"].as_f64())
            .map(|(ours, theirs)| (format!("{:.2} of its time", theirs / ours), ours >= theirs));
        let plan = on_gpu(&self.figures["small"]["plan_ms"])
            .map(|time| (format!("{time:.1} ms"), time < MAX_PLAN_MS));
        let targets = [
            ("base reaches 45% of the card's bf16 peak", utilisation),
            ("base is no slower than the compiled twin", against_twin),
            ("small plans in under 10 ms", plan),
        ];
        self.targets = Vec::from(targets.map(|(target, result)| {
            let (measured, is_met) = result.unzip();
            Target { target, measured, is_met }
        }));
    }

    pub fn describe(&self) -> String {
        let mut text = String::new();
        let mut line = |line: String| writeln!(text, "{}", one_line(line)).expect("it is a string");
        for PartReport { name, seconds, findings } in &self.parts {
            line(format!("{name} ({seconds:.1} s)"));
            for Finding { name, passed, detail } in findings {
                line(format!("  {:<8}{name:<26}{detail}", if *passed { "ok" } else { "FAILED" }));
            }
        }
        if let Some(kernels) = self.figures["kernels"].as_array() {
            line("the kernels that took the most time, with their launches in an update".into());
            for kernel in kernels {
                let [share, launches] =
                    ["share", "launches"].map(|it| kernel[it].as_f64().unwrap_or(0.0));
                let name = kernel["name"].as_str().unwrap_or_default().chars();
                let name = String::from_iter(name.take(MAX_KERNEL_NAME_CHARS));
                line(format!("  {:>5.1}% {launches:>6.0}  {name}", 100.0 * share));
            }
        }
        line("the targets for an H100".into());
        for Target { target, measured, is_met } in &self.targets {
            let verdict = is_met.map_or("-", |is_met| if is_met { "met" } else { "MISSED" });
            line(format!(
                "  {verdict:<8}{target}: {}",
                measured.as_deref().unwrap_or("not measured")
            ));
        }
        text
    }
}

/// Joins objects by their keys, and lists end to end.
fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter()
                .for_each(|(key, from)| merge(into.entry(key).or_insert(Value::Null), from));
        }
        (Value::Array(into), Value::Array(from)) => into.extend(from),
        (into, from) => *into = from,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_targets_are_judged_from_the_figures_of_several_parts_and_only_on_a_gpu() {
        let verdicts = |device: &str, preset: &str| {
            let mut report = Report::default();
            let training = json!({ "utilisation": 0.5, "windows_per_second": 90.0 });
            for figures in [
                json!({ "device": device, "small": { "plan_ms": 7.0 } }),
                json!({ "speed": { "preset": preset, "training": training } }),
                json!({ "speed": { "compiled_twin": 100.0 } }),
            ] {
                report.add("a part", Duration::ZERO, vec![Entry::Figures(figures)]);
            }
            report.judge_targets();
            Vec::from_iter(report.targets.iter().map(|target| target.is_met))
        };
        assert_eq!(verdicts("cuda", "base"), [Some(true), Some(false), Some(true)]);
        assert_eq!(verdicts("cuda", "small"), [None, None, Some(true)]);
        assert_eq!(verdicts("cpu", "base"), [None; 3]);
    }
}
