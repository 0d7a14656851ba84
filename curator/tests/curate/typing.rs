//! Telling typed text from play.
