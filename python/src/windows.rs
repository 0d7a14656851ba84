//! The loader's windows as NumPy arrays. No thread outlives a call, so a process may fork at will.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use numpy::{Element, PyArray1, PyArrayMethods};
use playtrace_loader::{Dataset, Episode, LoadOptions, Position, Row, Shuffle, Slots, Span};
use playtrace_schemas::{
    Mode, Size,
    audio::{SILENCE, Sample, first_sample_of_step},
    corpus::{InputSource, flag},
};
use playtrace_util::progress::Progress;
use pyo3::{prelude::*, types::PyDict};
use rand::{SeedableRng, rngs::ChaCha8Rng};

use crate::{PythonLogger, detached, selection_from};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    corpora: Vec<PathBuf>,
    length: usize,
    frame_step: usize,
    audio: bool,
    width: Option<u32>,
    height: Option<u32>,
    split: Option<String>,
    /// A selection, as JSON.
    filters: String,
    key_slots: Option<Vec<String>>,
    pad_slots: Option<Vec<String>>,
    state_slots: Option<Vec<String>>,
}

#[pyclass(frozen)]
pub struct Windows {
    dataset: Dataset,
    starts: playtrace_loader::Windows,
    length: usize,
    frame_step: usize,
    size: Size,
    with_audio: bool,
    #[pyo3(get)]
    key_slots: Vec<String>,
    #[pyo3(get)]
    pad_slots: Vec<String>,
    #[pyo3(get)]
    state_slots: Vec<String>,
}

#[pymethods]
impl Windows {
    #[new]
    fn open(py: Python, options: Options) -> PyResult<Self> {
        detached(py, || {
            let load = LoadOptions {
                selection: selection_from(&options.filters)?,
                // A program that does not ask for these steps would take their input for a player's.
                unusable_flags: &[flag::MISSING_INPUT, flag::INFERRED_INPUT],
                rate: None,
                ignores_inferred_input: false,
            };
            let pool = rayon::ThreadPoolBuilder::new().build()?;
            let dataset = pool.install(|| Dataset::open(&options.corpora, &load, &PythonLogger))?;
            dataset.describe_left_out().iter().for_each(|sentence| PythonLogger.warn(sentence));
            let slots = |field: fn(&Episode) -> &Slots| {
                let mut seen = BTreeSet::new();
                let all = dataset.episodes.iter().flat_map(|episode| field(episode).names());
                all.filter(|name| seen.insert(*name)).cloned().collect()
            };
            let Size { width, height } = dataset.size;
            let size = Size::new(options.width.unwrap_or(width), options.height.unwrap_or(height));
            ensure!(
                size == size.encodable(),
                "pictures have even sides from 16; ask for {}",
                size.encodable()
            );
            Ok(Self {
                starts: starts(&dataset, options.length, options.split.as_deref())?,
                length: options.length,
                frame_step: options.frame_step,
                size,
                with_audio: options.audio,
                key_slots: options
                    .key_slots
                    .unwrap_or_else(|| dataset.all_keys().into_iter().cloned().collect()),
                pad_slots: options.pad_slots.unwrap_or_else(|| slots(|episode| &episode.axes)),
                state_slots: options.state_slots.unwrap_or_else(|| slots(|episode| &episode.state)),
                dataset,
            })
        })
    }

    fn __len__(&self) -> usize {
        self.starts.count()
    }

    #[getter]
    fn rate(&self) -> i64 {
        self.dataset.rate.per_second()
    }

    #[getter]
    fn left_out(&self) -> BTreeMap<&'static str, u64> {
        self.dataset.left_out.clone()
    }

    #[getter]
    fn fingerprint(&self) -> &str {
        &self.dataset.fingerprint
    }

    fn window<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyDict>> {
        let start = self.starts.start(index);
        let length = self.length;
        let episode = &self.dataset.episodes[start.episode];
        let steps = start.step..start.step + length;
        let window = PyDict::new(py);
        let rows = &episode.rows[steps.clone()];

        let [width, height] = [self.size.width, self.size.height].map(|side| side as usize);
        let pictures = detached(py, || self.pictures(start))?;
        let shape = [length.div_ceil(self.frame_step), height, width, 3];
        window.set_item("frames", array(py, pictures, &shape)?)?;
        if self.with_audio {
            let count = first_sample_of_step(length, self.dataset.rate) as usize;
            let samples = detached(py, || self.audio(start, count))?;
            window.set_item("has_audio", samples.is_some())?;
            let samples = samples.unwrap_or_else(|| vec![SILENCE; count]).into_flattened();
            window.set_item("audio", array(py, samples, &[count, 2])?)?;
        }
        let held = rows.iter().map(|row| self.dataset.held(row));
        let keys = held.flat_map(|held| self.key_slots.iter().map(|key| held.contains(key)));
        window.set_item("keys", array(py, keys.collect(), &[length, self.key_slots.len()])?)?;
        let mouse = rows.iter().flat_map(|row| row.motion).collect();
        window.set_item("mouse", array(py, mouse, &[length, 2])?)?;
        let mask = |holds: fn(&Row) -> bool| array(py, rows.iter().map(holds).collect(), &[length]);
        window.set_item(
            "has_mouse",
            mask(|row| row.has_motion && row.input != InputSource::Missing)?,
        )?;
        window.set_item("has_input", mask(|row| row.input != InputSource::Missing)?)?;
        window.set_item("is_inferred", mask(|row| row.input == InputSource::Inferred)?)?;
        let confidence = |step| episode.input_confidence(step).unwrap_or(f32::NAN);
        let confidences = steps.clone().map(confidence).collect();
        window.set_item("input_confidence", array(py, confidences, &[length])?)?;
        let cursor = steps.clone().flat_map(|step| episode.pointer(step).unwrap_or([f32::NAN; 2]));
        window.set_item("cursor", array(py, cursor.collect(), &[length, 2])?)?;
        for (item, slots, names, absent) in [
            ("pad_axes", &episode.axes, &self.pad_slots, 0.0),
            ("state", &episode.state, &self.state_slots, f32::NAN),
        ] {
            let at_step =
                |step| names.iter().map(move |name| slots.get(step, name).unwrap_or(absent));
            let values = steps.clone().flat_map(at_step).collect();
            window.set_item(item, array(py, values, &[length, names.len()])?)?;
        }
        let modes = rows.iter().map(|row| row.mode.map_or(-1, |mode| i64::from(mode == Mode::Gui)));
        window.set_item("mode", array(py, modes.collect(), &[length])?)?;
        window.set_item("episode_id", &episode.id)?;
        window.set_item("step", episode.first_step + start.step)?;
        window.set_item("task", episode.task_at(start.step))?;
        Ok(window)
    }
}

impl Windows {
    fn pictures(&self, start: Position) -> Result<Vec<u8>> {
        let (video, first) = self.dataset.frame_of(start);
        let bytes = self.size.pixels() * 3;
        let frames = (first..first + self.length).step_by(self.frame_step);
        let mut rgb = vec![0; frames.len() * bytes];
        self.dataset.videos[video].read(frames.zip(rgb.chunks_mut(bytes)), self.size)?;
        Ok(rgb)
    }

    /// Returns `None` if the recording has no audio.
    fn audio(&self, start: Position, count: usize) -> Result<Option<Vec<Sample>>> {
        let (video, row) = self.dataset.frame_of(start);
        let first = first_sample_of_step(row, self.dataset.rate);
        self.dataset.videos[video].audio.as_ref().map(|audio| audio.read(first, count)).transpose()
    }
}

fn starts(
    dataset: &Dataset,
    length: usize,
    split: Option<&str>,
) -> Result<playtrace_loader::Windows> {
    let split_name = |span: &Span| dataset.episodes[span.episode].split.name();
    let is_chosen = |span: &Span| split.is_none_or(|split| split == split_name(span));
    let spans: Vec<Span> = dataset.spans().filter(is_chosen).collect();
    let longest = spans.iter().map(|span| span.steps.len()).max().with_context(|| {
        let splits: BTreeSet<_> = dataset.spans().map(|span| split_name(&span)).collect();
        format!(
            "no step is in the split {:?}; choose from {splits:?}, or None for all",
            split.unwrap_or_default()
        )
    })?;
    ensure!(
        longest >= length,
        "the longest episode or selected span has {longest} steps; give a length of at most that"
    );
    Ok(playtrace_loader::Windows::within(&spans, length))
}

/// Makes a NumPy array of a vector, without copying it.
fn array<'py, T: Element>(
    py: Python<'py>,
    values: Vec<T>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
}

/// One epoch's order, which takes no memory however many windows there are.
#[pyclass(frozen)]
pub struct Order(Shuffle);

#[pymethods]
impl Order {
    #[new]
    fn new(count: u64, seed: u64, epoch: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(epoch);
        Self(Shuffle::new(count, &mut random))
    }

    fn at(&self, place: u64) -> u64 {
        self.0.at(place)
    }
}
