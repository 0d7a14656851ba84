//! Writes an engine's steps as an ordinary recording.

mod files;
mod step;

use std::{
    path::PathBuf,
    process,
    sync::{Mutex, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use playtrace_media::{Encoder, Picture};
use playtrace_schemas::{Size, recording::Manifest};
use pyo3::prelude::*;

use crate::{detached, parsed};
use files::Files;
use step::StepArguments;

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

#[pyclass(frozen)]
pub struct Writer {
    files: Mutex<Option<Files>>,
    /// A fork has the same open files, and must leave them alone.
    owner: u32,
}

#[pymethods]
impl Writer {
    #[new]
    fn create(py: Python, folder: PathBuf, header: Header) -> PyResult<Self> {
        let files = detached(py, || Files::create(folder, header.manifest()?))?;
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
            self.with(|files| files.add(&Picture::from_rgb(rgb, size), given))
        })
    }

    fn end_episode(&self, py: Python) -> PyResult<()> {
        detached(py, || self.with(Files::end_episode))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        detached(py, || self.finish())
    }
}

impl Writer {
    fn with(&self, work: impl FnOnce(&mut Files) -> Result<()>) -> Result<()> {
        ensure!(self.owner == process::id(), "the writer is another process's; make one here");
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        work(files.as_mut().context("the writer is closed; make another")?)
    }

    fn finish(&self) -> Result<()> {
        if self.owner != process::id() {
            return Ok(());
        }
        let files = self.files.lock().unwrap_or_else(PoisonError::into_inner).take();
        files.map_or(Ok(()), Files::finish)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.finish();
        std::mem::forget(self.files.get_mut().map(Option::take));
    }
}

impl Header {
    fn manifest(self) -> Result<Manifest> {
        let Self { rate, game, tester, task, sensitivity, state } = self;
        ensure!(
            sensitivity.is_none_or(|degrees| degrees.is_finite() && degrees > 0.0),
            "sensitivity is degrees for one count; give a number above 0"
        );
        if let Some((_, name)) = (0..).zip(&state).find(|(at, name)| state[..*at].contains(name)) {
            anyhow::bail!("state has {name:?} twice; name each slot once");
        }
        Ok(Manifest {
            id: uuid::Uuid::new_v4().to_string(),
            game,
            game_build: None,
            tester,
            task,
            consent_version: None,
            keyboard_layout: None,
            sensitivity,
            devices: Vec::new(),
            backend: "engine".into(),
            capture: None,
            raw_motion: true,
            mouse_batch_ms: None,
            encoder: Encoder::Software.name().into(),
            fps: parsed(&rate)?,
            size: None,
            start_ns: 0,
            start_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as i64,
            recorder_version: env!("CARGO_PKG_VERSION").into(),
            stepped: true,
            state_slots: state,
            chats: Vec::new(),
            masks: Vec::new(),
            played_by_model: false,
        })
    }
}
