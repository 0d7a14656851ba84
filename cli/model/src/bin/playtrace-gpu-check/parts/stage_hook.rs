//! Acts at a chosen point of a training.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, atomic::AtomicBool},
};

use anyhow::Result;
use playtrace_trainer::ProcessGroup;
use playtrace_util::progress::Progress;

use crate::lab::Training;

/// The title of the stage that trains the main model.
pub const MODEL_STAGE: &str = "model";

/// Calls a function with the stage's title and its updates so far: as a stage begins, and after each
/// update. It does so on the thread that trains.
pub struct StageHook<F>(Mutex<(String, u64, F)>);

impl<F: FnMut(&str, u64) + Send> StageHook<F> {
    pub fn new(watch: F) -> Self {
        Self(Mutex::new((String::new(), 0, watch)))
    }
}

impl<F: FnMut(&str, u64) + Send> Progress for StageHook<F> {
    fn stage(&self, name: &str, done: u64, _: u64) {
        let (stage, updates, watch) = &mut *self.0.lock().expect("a panic ends the training");
        (*stage, *updates) = (name.into(), done);
        watch(stage, *updates);
    }

    fn advance(&self, _: &str) {
        let (stage, updates, watch) = &mut *self.0.lock().expect("a panic ends the training");
        *updates += 1;
        watch(stage, *updates);
    }

    fn note(&self, _: &str) {}

    fn warn(&self, _: &str) {}
}

/// Trains until `is_enough`, which takes a [`StageHook`]'s arguments, and then abandons the run. Stopping
/// in the usual way would save a checkpoint, which for a large model takes longer than the rest.
pub fn train_until(
    training: &mut Training,
    mut is_enough: impl FnMut(&str, u64) -> bool + Send,
) -> Result<()> {
    struct Enough;
    let stage_hook = StageHook::new(|stage: &str, updates| {
        if is_enough(stage, updates) {
            panic::resume_unwind(Box::new(Enough));
        }
    });
    let train = || training.run_with(&ProcessGroup::single(), &AtomicBool::new(false), &stage_hook);
    match panic::catch_unwind(AssertUnwindSafe(train)) {
        Ok(report) => report.map(drop),
        Err(cause) if cause.is::<Enough>() => Ok(()),
        Err(cause) => panic::resume_unwind(cause),
    }
}
