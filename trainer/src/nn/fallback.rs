//! Tells the user when a fast path, such as a graph or a fused kernel, is given up for a plain one.

use std::sync::Mutex;

static FALLBACK_HANDLER: Mutex<fn(&str)> = Mutex::new(|message| eprintln!("warning: {message}"));

/// Sets where warnings go when a fast path is given up for a plain one. By default they go to stderr.
pub fn on_fallback(handler: fn(&str)) {
    *FALLBACK_HANDLER.lock().expect("no handler panics") = handler;
}

pub fn report_fallback(message: String) {
    FALLBACK_HANDLER.lock().expect("no handler panics")(&message);
}
