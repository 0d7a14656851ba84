//! The reasons for which recorded time is not usable, in the words that users see.

use std::collections::BTreeMap;

use playtrace_schemas::{corpus::flag, seconds};
use serde::Serialize;

use super::usage::SHORT_EPISODE;
use crate::timeline::left_out;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Idle,
    Stuck,
    OutOfSync,
    NoPicture,
    TooShort,
    Duplicate,
    Loading,
    NoInput,
    Excluded,
    Away,
    Private,
}

impl Reason {
    pub fn label(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Stuck => "stuck",
            Self::OutOfSync => "out of sync",
            Self::NoPicture => "no picture",
            Self::TooShort => "too short",
            Self::Duplicate => "duplicate",
            Self::Loading => "loading",
            Self::NoInput => "no input",
            Self::Excluded => "excluded",
            Self::Away => "away",
            Self::Private => "private",
        }
    }

    /// Takes a key of `Usage::unusable_steps`, or the ledger's reason for time that is in no step.
    pub(super) fn from_cause(cause: &str) -> Self {
        match cause {
            flag::LONG_IDLE => Self::Idle,
            flag::STUCK | flag::FROZEN => Self::Stuck,
            flag::OUT_OF_SYNC => Self::OutOfSync,
            SHORT_EPISODE => Self::TooShort,
            flag::DUPLICATE => Self::Duplicate,
            flag::LOADING => Self::Loading,
            flag::MISSING_INPUT | left_out::NO_INPUT => Self::NoInput,
            flag::EXCLUDED => Self::Excluded,
            left_out::NO_FOCUS | left_out::PAUSED => Self::Away,
            _ if left_out::DELIBERATE.contains(&cause) => Self::Private,
            // The picture was black, absent, never captured or damaged.
            _ => Self::NoPicture,
        }
    }
}

/// Recorded time that is not usable for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Loss {
    pub reason: Reason,
    pub seconds: f64,
}

impl Loss {
    /// Lists the nanoseconds that each reason cost, the largest loss first.
    pub(super) fn ranked(lost_ns: &BTreeMap<Reason, i64>) -> Vec<Self> {
        let loss = |(&reason, &ns)| Self { reason, seconds: seconds(ns) };
        let mut losses: Vec<Self> = lost_ns.iter().map(loss).collect();
        losses.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        losses
    }
}
