//! The two kinds of task of a distributed curation. Options and reports travel as JSON.

use playtrace_curator::Options;
use pyo3::prelude::*;

use crate::{PythonLogger, detached, parsed};

#[pyfunction]
pub fn curate_part(py: Python, options: &str, part: &str) -> PyResult<String> {
    detached(py, || {
        let options: Options = serde_json::from_str(options)?;
        let report = playtrace_curator::curate_shard(&options, parsed(part)?, &PythonLogger)?;
        Ok(serde_json::to_string(&report)?)
    })
}

#[pyfunction]
pub fn merge(py: Python, options: &str, parts: u32) -> PyResult<String> {
    detached(py, || {
        let report =
            playtrace_curator::merge_job(&serde_json::from_str(options)?, parts, &PythonLogger)?;
        Ok(serde_json::to_string(&report)?)
    })
}
