//! Writes an engine's steps as an ordinary recording.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use playtrace_media::Picture;
use playtrace_schemas::Size;
use playtrace_stepped as stepped;
use pyo3::prelude::*;

use crate::{detached, parsed};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Header {
    rate: String,
    game: String,
    tester: Option<String>,
    task: Option<String>,
    sensitivity: Option<f64>,
    state: Vec<String>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct StepArguments {
    keys: Vec<String>,
    buttons: Vec<String>,
    mouse: [f64; 2],
    wheel: f64,
    pad_buttons: Vec<String>,
    pad_axes: BTreeMap<String, f64>,
    cursor: Option<[f64; 2]>,
    mode: Option<String>,
    state: BTreeMap<String, f64>,
    mark: bool,
}

impl From<StepArguments> for stepped::StepArguments {
    fn from(given: StepArguments) -> Self {
        Self {
            keys: given.keys,
            buttons: given.buttons,
            mouse: given.mouse,
            wheel: given.wheel,
            pad_buttons: given.pad_buttons,
            pad_axes: given.pad_axes,
            cursor: given.cursor,
            mode: given.mode,
            state: given.state,
            mark: given.mark,
            is_cursor_undrawn: false,
            is_input_withheld: false,
        }
    }
}

#[pyclass(frozen)]
pub struct Writer {
    files: Mutex<Option<stepped::Writer>>,
    /// A fork has the same open files, and must leave them alone.
    owner: u32,
}

#[pymethods]
impl Writer {
    #[new]
    fn create(py: Python, folder: PathBuf, header: Header) -> PyResult<Self> {
        let Header { rate, game, tester, task, sensitivity, state } = header;
        let files = detached(py, || {
            let rate = parsed(&rate)?;
            stepped::Writer::create(
                folder,
                stepped::Header { rate, game, tester, task, sensitivity, state, split: None },
            )
        })?;
        Ok(Self { files: Mutex::new(Some(files)), owner: process::id() })
    }

    fn add(&self, py: Python, frame: PyReadonlyArray3<u8>, given: StepArguments) -> PyResult<()> {
        let rgb = frame.as_slice()?;
        let shape = frame.shape();
        let size = Size::new(shape[1] as u32, shape[0] as u32);
        detached(py, || {
            ensure!(
                size == size.encodable(),
                "video cannot have frames of {size}; crop or pad them to {}",
                size.encodable()
            );
            self.with(|files| files.add(&Picture::from_rgb(rgb, size), given.into()))
        })
    }

    fn end_episode(&self, py: Python) -> PyResult<()> {
        detached(py, || self.with(stepped::Writer::end_episode))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        detached(py, || self.finish())
    }
}

impl Writer {
    fn with(&self, work: impl FnOnce(&mut stepped::Writer) -> Result<()>) -> Result<()> {
        ensure!(self.owner == process::id(), "the writer is another process's; make one here");
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        work(files.as_mut().context("the writer is closed; make another")?)
    }

    fn finish(&self) -> Result<()> {
        if self.owner != process::id() {
            return Ok(());
        }
        let files = self.files.lock().unwrap_or_else(PoisonError::into_inner).take();
        files.map_or(Ok(()), stepped::Writer::finish)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.finish();
        std::mem::forget(self.files.get_mut().map(Option::take));
    }
}
