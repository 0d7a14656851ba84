//! The protocol between a search and the image-text model: lines of JSON, on the standard streams
//! of `playtrace embed MODEL`. It is private to those two, and may change.

use serde::{Deserialize, Serialize};

use super::dream::in_base64;

pub const COMMAND: &str = "embed";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Text(String),
    /// Rows of RGB, in a square of the model's [`About::side`].
    Picture(#[serde(with = "in_base64")] Vec<u8>),
}

/// The model begins with any notes and then `About`, and answers each request with an embedding.
/// If it fails, it says why on stderr and ends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Note(String),
    About(About),
    /// An embedding has unit length.
    Embedding(Vec<f32>),
}

#[derive(Serialize, Deserialize)]
pub struct About {
    /// This text changes whenever the model's weights do.
    pub version: String,
    pub side: u32,
}
