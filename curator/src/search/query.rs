//! What a search asks for, and what it finds.

use std::{fmt, path::PathBuf};

use playtrace_schemas::corpus::{Selection, StepSpan};
use serde::Serialize;

pub const DEFAULT_LIMIT: usize = 20;

pub struct Search {
    pub query: Query,
    /// Only these steps can be hits. Excluded steps never are.
    pub selection: Selection,
    /// The most hits to return.
    pub limit: usize,
    /// Hits with a lower score are left out.
    pub min_score: f32,
}

impl Search {
    /// Searches all steps for the [`DEFAULT_LIMIT`] best hits.
    pub fn new(query: Query) -> Self {
        Self { query, selection: Selection::default(), limit: DEFAULT_LIMIT, min_score: 0.0 }
    }
}

pub enum Query {
    /// The content of a PNG or JPEG file.
    Image(Vec<u8>),
    /// Words are looked for in tasks, notes and screens' names, and with a `model` in the pictures.
    Words { text: String, model: Option<PictureModel> },
    /// The picture of one step. `episode_id` may be a unique prefix.
    Like { episode_id: String, step: u32 },
    /// The footage that is least like the rest of its game.
    Rare,
}

/// The context of an error in the bytes of a [`Query::Image`], whose caller knows the file's name.
#[derive(Debug)]
pub struct UnusableImage;

impl fmt::Display for UnusableImage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the image cannot be used")
    }
}

/// The image-text model that compares words with pictures. It runs in another process.
#[derive(Clone)]
pub struct PictureModel {
    /// The `playtrace` executable, which hands the work over to `playtrace-model`.
    pub executable: PathBuf,
    /// A SigLIP model's name on the Hugging Face hub, or its folder.
    pub name: String,
    /// How many of the corpus's pictures the model sees. Each takes about half a second on a CPU,
    /// in the first search only.
    pub pictures: usize,
}

impl PictureModel {
    pub const DEFAULT_NAME: &str = "google/siglip-base-patch16-224";
    pub const DEFAULT_PICTURES: usize = 256;

    pub fn new(executable: PathBuf) -> Self {
        Self { executable, name: Self::DEFAULT_NAME.into(), pictures: Self::DEFAULT_PICTURES }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Found {
    /// The best hit comes first, and no two hits share a step.
    pub hits: Vec<Hit>,
    /// Each sentence names something that could not be searched, and says why.
    pub skipped: Vec<String>,
}

/// A span of `steps` steps from `start` on, in which `step` matched best.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hit {
    pub episode_id: String,
    pub step: u32,
    pub start: u32,
    pub steps: u32,
    /// A score is between 0 and 1, and compares only with those of the same search.
    pub score: f32,
    pub recording_id: String,
    pub game: String,
    /// The task, note or screen's name that has the words, such as `note: fell through the floor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<String>,
}

impl Hit {
    pub fn span(&self) -> StepSpan {
        StepSpan { episode_id: self.episode_id.clone(), start: self.start, steps: self.steps }
    }
}
