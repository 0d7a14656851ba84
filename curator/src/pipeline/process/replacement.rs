//! Decides whether a recording may replace the one that the corpus has under its id.
//!
//! It may if it is the same play: grown, cut, mended, or at another rate or size.

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Rate,
    corpus::{Entry, Step, flag, read_columns},
};
use playtrace_util::progress::Progress;
use serde::Deserialize;

use crate::{features::statistics::mix_bits, sources::LEROBOT, store::Staging, timeline::left_out};

/// Two readings of one log differ at a few edges, such as a cut's.
const MAX_DIFFERING_SHARE: f64 = 0.2;

pub fn ensure_may_replace(
    new: &Entry,
    old: Option<&Entry>,
    staging: &Staging,
    progress: &dyn Progress,
) -> Result<()> {
    // An entry with another id is a plain copy, which is known to have the same video.
    let Some(old) = old.filter(|old| old.id == new.id) else { return Ok(()) };
    ensure!(
        !has_other_play(new, old, staging)?,
        "it has the id of {}, which the corpus keeps, but other play; give it an id of its own, or \
         curate it into another corpus",
        old.source
    );
    ensure!(
        !has_less(new, old),
        "it has less in it than the corpus already has from {}, which was kept; fetch it again \
         whole, or curate into a new folder",
        old.source
    );
    if old.origin.location != new.origin.location {
        progress.note(&format!("{} replaces {}, which has its id", new.source, old.source));
    }
    Ok(())
}

fn has_less(new: &Entry, old: &Entry) -> bool {
    // At another rate, each episode's end rounds differently.
    let episodes = old.stats.episodes.max(new.stats.episodes);
    let rounding_ns = new.rate.min(old.rate).start_ns(episodes as i64);
    let removed_ns = |entry: &Entry| -> i64 {
        left_out::DELIBERATE.iter().map(|reason| entry.left_out_ns(reason)).sum()
    };
    // What was cut or left out on purpose since is no loss.
    let cut_ns = (removed_ns(new) - removed_ns(old)).max(0);
    match (&new.video, &old.video) {
        (None, Some(_)) => true,
        (Some(_), None) => false,
        _ => new.length_ns() + cut_ns + rounding_ns < old.length_ns(),
    }
}

fn has_other_play(new: &Entry, old: &Entry, staging: &Staging) -> Result<bool> {
    // The id of a LeRobot episode is a hash of its rows, however those are read.
    if new.origin.digest == old.origin.digest || new.source_format == LEROBOT {
        return Ok(false);
    }
    // Damaged evidence is mended by curating the recording again, so it cannot stand in the way.
    if !staging.has(old.evidence.as_ref().unwrap_or(&old.steps)) {
        return Ok(false);
    }
    let old = InputLog::read(old, staging)?;
    let new = InputLog::read(new, staging)?;
    let shares_no_time = !old.steps.iter().any(|step| !new.during(step, old.rate).is_empty());
    // A source whose events were not understood had no input, and has some once they are.
    let had_input = old.steps.iter().any(InputStep::has_input);
    Ok(shares_no_time || old.is_contradicted_by(&new) || had_input && new.is_contradicted_by(&old))
}

/// A recording's input, reduced to what any two readings of it agree on.
struct InputLog {
    rate: Rate,
    steps: Vec<InputStep>,
}

struct InputStep {
    t_ns: i64,
    /// A Bloom filter of the keys and buttons.
    held: u64,
    motion: [f64; 2],
    is_whole: bool,
}

impl InputLog {
    fn read(entry: &Entry, staging: &Staging) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            step: Step,
        }
        let mut steps = Vec::new();
        let mut push = |step: Step| {
            steps.push(InputStep::from(step));
            Ok(())
        };
        match entry.evidence {
            Some(_) => {
                read_columns(&staging.find_evidence(entry)?, Some(&["step"]), |row: Row| {
                    push(row.step)
                })?
            }
            // Only an entry that could not be upgraded has no evidence.
            None => read_columns(&staging.find(&entry.steps)?, None, push)?,
        }
        Ok(Self { rate: entry.rate, steps })
    }

    /// Returns the steps that overlap a step of another log, which has the given rate.
    fn during(&self, other: &InputStep, rate: Rate) -> &[InputStep] {
        let start =
            self.steps.partition_point(|own| own.t_ns + self.rate.start_ns(1) <= other.t_ns);
        let end = self.steps.partition_point(|own| own.t_ns < other.t_ns + rate.start_ns(1));
        self.steps.get(start..end).unwrap_or_default()
    }

    /// Whether `other` often lacks this log's input, in the time that both have.
    fn is_contradicted_by(&self, other: &Self) -> bool {
        let mut compared = 0;
        let mut differing = 0;
        for step in self.steps.iter().filter(|step| step.has_input()) {
            let same_time = other.during(step, self.rate);
            if same_time.is_empty() || same_time.iter().chain([step]).any(|step| !step.is_whole) {
                continue;
            }
            let has_motion = match same_time {
                [twin] if twin.t_ns == step.t_ns && other.rate == self.rate => {
                    twin.motion == step.motion
                }
                _ => !step.has_motion() || same_time.iter().any(InputStep::has_motion),
            };
            let held = same_time.iter().fold(0, |held, step| held | step.held);
            compared += 1;
            differing += u32::from(!has_motion || step.held & !held != 0);
        }
        f64::from(differing) > MAX_DIFFERING_SHARE * f64::from(compared)
    }
}

impl InputStep {
    fn has_input(&self) -> bool {
        self.held != 0 || self.has_motion()
    }

    fn has_motion(&self) -> bool {
        self.motion != [0.0; 2]
    }
}

impl From<Step> for InputStep {
    fn from(step: Step) -> Self {
        let bit = |name: &String| {
            1 << (name.bytes().fold(0, |hash, byte| mix_bits(hash ^ u64::from(byte))) % 64)
        };
        let controls =
            step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten());
        Self {
            t_ns: step.t_ns,
            held: controls.map(bit).fold(0, |held, bit: u64| held | bit),
            motion: [step.mouse_dx, step.mouse_dy],
            is_whole: !step.has_flag(flag::PARTIAL) && !step.has_flag(flag::MISSING_INPUT),
        }
    }
}
