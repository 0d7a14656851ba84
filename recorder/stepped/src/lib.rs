//! Writes an engine's steps as an ordinary recording. The Python package and `play --teach` use it.
//!
//! A [`Writer`] is made from a [`Header`], and takes a picture and a [`StepArguments`] for each step.

mod header;
mod step;
mod writer;

pub use header::Header;
pub use step::StepArguments;
pub use writer::Writer;
