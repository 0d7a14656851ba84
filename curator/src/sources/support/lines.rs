//! Reads logs that have a record on each line, in the forms that editors and crashes leave.

use std::{
    io::{BufRead, Read},
    path::Path,
};

use anyhow::{Result, anyhow, bail, ensure};
use playtrace_schemas::{limits::LINE_BYTES, text};
use serde::de::DeserializeOwned;

use crate::timeline::RepairLog;

pub struct Lines {
    file: Box<dyn BufRead>,
    /// What a line should be. It completes the message "line 7 is not …".
    record_name: &'static str,
    line_number: usize,
    has_record: bool,
    is_torn: bool,
}

impl Lines {
    pub fn open(path: &Path, record_name: &'static str) -> Result<Self> {
        let file = Box::new(text::open_log(path)?);
        Ok(Self { file, record_name, line_number: 0, has_record: false, is_torn: false })
    }

    /// Parses the next line. Only the last may be bad, as skipping another would lose input unseen.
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
            Err(cause) => {
                format!("line {} is not {} ({cause})", self.line_number, self.record_name)
            }
        };
        ensure!(self.has_record, "{cause}; check that this is the right file");
        if self.next_text()?.is_some() {
            bail!("{cause}; fetch the log again, or cut it off there");
        }
        self.is_torn = true;
        Ok(None)
    }

    pub fn line_number(&self) -> usize {
        self.line_number
    }

    pub fn report_torn_line(&self, repairs: &mut RepairLog) {
        let explanation = "its log is cut off; torn lines left out";
        repairs.count_loss("torn_last_line", self.is_torn.into(), explanation);
    }

    /// Returns the next line that is not blank.
    pub fn next_text(&mut self) -> Result<Option<String>> {
        let mut line = String::new();
        loop {
            self.line_number += 1;
            let length = self.file.by_ref().take(LINE_BYTES).read_line(&mut line)?;
            if length == 0 {
                return Ok(None);
            }
            ensure!(
                (length as u64) < LINE_BYTES,
                "line {} is over {} MiB, so it is not {}; check that this is the right file",
                self.line_number,
                LINE_BYTES >> 20,
                self.record_name
            );
            match line.trim_matches(|c: char| c.is_whitespace() || c == '\0') {
                "" => line.clear(),
                line => return Ok(Some(line.into())),
            }
        }
    }
}

/// Parses one line. The error omits serde's position, which would always say "line 1".
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        anyhow!("{}", cause.to_string().split(" at line ").next().unwrap_or_default())
    })
}
