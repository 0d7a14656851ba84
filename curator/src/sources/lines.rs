//! Logs with a record on each line, as editors and crashes leave them.

use std::{
    io::{BufRead, Read},
    path::Path,
};

use anyhow::{Result, anyhow, bail, ensure};
use playtrace_schemas::{limits::LINE_BYTES, text};
use serde::de::DeserializeOwned;

use crate::timeline::Repairs;

pub struct Lines {
    file: Box<dyn BufRead>,
    /// Completes "line 7 is not …".
    record: &'static str,
    number: usize,
    has_record: bool,
    is_torn: bool,
}

impl Lines {
    pub fn open(path: &Path, record: &'static str) -> Result<Self> {
        let file = Box::new(text::open_log(path)?);
        Ok(Self { file, record, number: 0, has_record: false, is_torn: false })
    }

    /// Only the last line may be bad: to skip another would lose input unseen.
    pub fn next<T>(&mut self, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(line) = self.next_text()? else {
            ensure!(self.has_record, "it is empty; fetch it again");
            return Ok(None);
        };
        let cause = match parse(&line) {
            Ok(parsed) => {
                self.has_record = true;
                return Ok(Some(parsed));
            }
            Err(cause) => format!("line {} is not {} ({cause})", self.number, self.record),
        };
        ensure!(self.has_record, "{cause}; check that this is the right file");
        if self.next_text()?.is_some() {
            bail!("{cause}; fetch the log again, or cut it off there");
        }
        self.is_torn = true;
        Ok(None)
    }

    pub fn number(&self) -> usize {
        self.number
    }

    pub fn count_torn(&self, repairs: &mut Repairs) {
        let explanation = "its log is cut off; torn lines left out";
        repairs.lose("torn_last_line", self.is_torn.into(), explanation);
    }

    /// The next line that is not blank.
    pub fn next_text(&mut self) -> Result<Option<String>> {
        let mut line = String::new();
        loop {
            self.number += 1;
            let length = self.file.by_ref().take(LINE_BYTES).read_line(&mut line)?;
            if length == 0 {
                return Ok(None);
            }
            ensure!(
                (length as u64) < LINE_BYTES,
                "line {} is over {} MiB, so it is not {}; check that this is the right file",
                self.number,
                LINE_BYTES >> 20,
                self.record
            );
            match line.trim_matches(|c: char| c.is_whitespace() || c == '\0') {
                "" => line.clear(),
                line => return Ok(Some(line.into())),
            }
        }
    }
}

/// The parser sees one line alone, so its own line number is left out of its error.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        anyhow!("{}", cause.to_string().split(" at line ").next().unwrap_or_default())
    })
}
