//! `playtrace._native`, the Rust half of the Python package. Users call the wrappers in `playtrace/`.
//!
//! [`tables`] gives a corpus to Arrow, [`windows`] gives it to NumPy, [`writer`] logs an engine as a
//! recording, and [`curating`] runs a shard for Ray. `docs/python.md` has examples.

mod curating;
mod tables;
mod windows;
mod writer;

use anyhow::Context;
use playtrace_schemas::corpus::Selection;
use playtrace_util::progress::Progress;
use pyo3::{create_exception, exceptions::PyException, prelude::*};

create_exception!(playtrace, Error, PyException, "Its message has the cause and the remedy.");

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::{
        Error,
        curating::{curate_part, merge},
        tables::{Corpus, Stream},
        windows::{Order, Windows},
        writer::Writer,
    };
}

/// Runs `work` without the GIL, and turns its error into a Python exception.
fn detached<T: Send>(py: Python, work: impl FnOnce() -> anyhow::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|cause| Error::new_err(format!("{cause:#}")))
}

fn parsed<T: std::str::FromStr<Err: ToString>>(text: &str) -> anyhow::Result<T> {
    text.parse().map_err(|cause: T::Err| anyhow::anyhow!(cause.to_string()))
}

/// Parses the filters that Python passes as JSON.
fn selection_from(json: &str) -> anyhow::Result<Selection> {
    // By way of a value, the error names no position in a text that the user never saw.
    serde_json::from_value(serde_json::from_str(json)?).context("a filter cannot be used")
}

/// Sends notes and warnings to Python's logger `playtrace`.
struct PythonLogger;

impl PythonLogger {
    fn log(level: &str, message: &str) {
        Python::attach(|py| {
            let logger = py
                .import("logging")
                .and_then(|module| module.call_method1("getLogger", ("playtrace",)));
            let _ = logger.and_then(|logger| logger.call_method1(level, ("%s", message)));
        });
    }
}

impl Progress for PythonLogger {
    fn note(&self, message: &str) {
        Self::log("info", message);
    }

    fn warn(&self, message: &str) {
        Self::log("warning", message);
    }
}
