//! The ledger: where every recorded second went.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Step, flag};
use crate::{Mode, Rate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// In steps with no flag.
    Kept,
    Flagged,
    /// In no step.
    LeftOut,
}

impl Status {
    pub fn words(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Flagged => "flagged",
            Self::LeftOut => "left out",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerRow {
    pub status: Status,
    /// The gravest of the steps' flags, or why there are no steps.
    pub reason: Option<String>,
    pub mode: Option<Mode>,
    pub duration_ns: i64,
}

/// Counts each step once.
#[derive(Default)]
pub struct StepLedger(BTreeMap<(Option<&'static str>, Option<Mode>), i64>);

impl StepLedger {
    pub fn count(&mut self, step: &Step) {
        let reason = flag::GRAVEST_FIRST.into_iter().find(|flag| step.has_flag(flag));
        *self.0.entry((reason, step.mode)).or_default() += 1;
    }

    pub fn rows(&self, rate: Rate) -> impl Iterator<Item = LedgerRow> {
        self.0.iter().map(move |(&(reason, mode), &steps)| LedgerRow {
            status: if reason.is_some() { Status::Flagged } else { Status::Kept },
            reason: reason.map(String::from),
            mode,
            duration_ns: rate.start_ns(steps),
        })
    }
}
