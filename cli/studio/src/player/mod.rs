//! What the page's video player needs of an episode, whether it is in a corpus or a recording.

pub mod episode;
pub mod frames;
