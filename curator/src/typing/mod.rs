//! Finds the spans of a recording in which the player typed text.
