//! Trying work that libtorch may refuse. tch reports most failures by panicking.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
};

use anyhow::{Result, anyhow};

thread_local! {
    static IS_ATTEMPTING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and turns a panic into an error with the first line of its cause.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T> {
    let was_attempting = IS_ATTEMPTING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_ATTEMPTING.set(was_attempting);
    result.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        anyhow!("{}", libtorch_cause(text).unwrap_or(text))
    })
}

/// Tells a panic hook that the panic will become an error, and so need not be printed.
pub fn is_attempting() -> bool {
    IS_ATTEMPTING.get()
}

/// Returns libtorch's own words from the message of a panic in tch, without the C++ stack.
pub fn libtorch_cause(panic_message: &str) -> Option<&str> {
    panic_message.split_once("Torch(\"")?.1.split("\\n").next()
}
