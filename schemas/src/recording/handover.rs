//! Two notes that stay on the tester's machine, and tell whether a recording may be and has been
//! uploaded. Neither is part of the recording's [`contents`](super::contents).

use std::{ops::Range, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::document::Document;

/// The typed text that the tester has looked at and chosen to keep.
#[derive(Default, Serialize, Deserialize)]
pub struct Reviewed {
    pub kept_ns: Vec<Range<i64>>,
}

impl Document for Reviewed {
    const FILE: &'static str = "reviewed.json";
    const FORMAT: &'static str = "playtrace-reviewed";
    const VERSION: u32 = 1;
    const REMEDY: &'static str = "delete it, and review the recording again";
}

impl Reviewed {
    pub fn covers(&self, typed_ns: &Range<i64>) -> bool {
        self.kept_ns.iter().any(|kept| kept.start <= typed_ns.start && typed_ns.end <= kept.end)
    }
}

/// Where the recording was last uploaded to, and what it held then.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Uploaded {
    pub to: PathBuf,
    /// The recording's [`contents_digest`](super::contents_digest).
    pub contents: String,
}

impl Document for Uploaded {
    const FILE: &'static str = "uploaded.json";
    const FORMAT: &'static str = "playtrace-uploaded";
    const VERSION: u32 = 1;
    const REMEDY: &'static str = "delete it";
}
