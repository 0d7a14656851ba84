//! Traces operators on the CPU, to count what a GPU would do with them.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_void},
};

use anyhow::{Result, ensure};

use crate::Status;

/// What a GPU would do. The counts take the CPU's operators for a GPU's, so they are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Counts {
    /// The kernels and copies that are launched.
    pub launches: u64,
    /// The size of each launch's inputs and outputs.
    pub bytes: u64,
    /// The arithmetic in matrix products, convolutions and attention.
    pub bf16_flops: u64,
    pub f32_flops: u64,
    /// The copies between the host and the device that do not block.
    pub uploads: u64,
    /// The times that the host blocks, to read a value or to copy pageable memory.
    pub reads: u64,
    /// The reads that another launch follows. The GPU is idle after each of them.
    pub waits: u64,
}

type Operators = BTreeMap<String, u64>;

unsafe extern "C" {
    safe fn playtrace_trace_begin(skips_products: bool, records: bool) -> *mut c_void;
    fn playtrace_trace_end(trace: *mut c_void);
    fn playtrace_trace_counts(trace: *mut c_void) -> Counts;
    fn playtrace_trace_operators(
        trace: *mut c_void,
        operators: *mut c_void,
        add: unsafe extern "C" fn(*mut c_void, *const c_char, u64),
    );
    fn playtrace_trace_replay(trace: *mut c_void) -> Status;
    fn playtrace_trace_free(trace: *mut c_void);
}

/// The operators that one thread has run. Traces do not nest.
pub struct Trace(*mut c_void);

impl Trace {
    /// Counts this thread's operators from now until the trace is dropped.
    pub fn begin() -> Self {
        Self::new(false, false)
    }

    /// Counts what `work` does. Matrix products and attention give zeros instead of being computed,
    /// so that a model that is meant for a GPU can be traced in seconds.
    pub fn without_products(work: impl FnOnce()) -> Self {
        Self::new(true, false).during(work)
    }

    /// Records `work` under the rules of a CUDA graph: with its numbers and addresses fixed, and
    /// with no copy from or to the host.
    pub(crate) fn record(work: impl FnOnce()) -> Result<Self> {
        let trace = Self::new(false, true).during(work);
        let Counts { uploads, reads, .. } = trace.counts();
        ensure!(uploads + reads == 0, "the work copies between the host and the device");
        Ok(trace)
    }

    pub fn counts(&self) -> Counts {
        // SAFETY: the trace is ours until we are dropped.
        unsafe { playtrace_trace_counts(self.0) }
    }

    /// Returns the launches of each operator, by its name.
    pub fn operators(&self) -> BTreeMap<String, u64> {
        unsafe extern "C" fn add(operators: *mut c_void, name: *const c_char, launches: u64) {
            // SAFETY: C++ passes our map back, and a string that outlives the call.
            let (operators, name) =
                unsafe { (&mut *operators.cast::<Operators>(), CStr::from_ptr(name)) };
            operators.insert(name.to_string_lossy().into(), launches);
        }
        let mut operators = Operators::new();
        // SAFETY: the trace is ours until we are dropped.
        unsafe { playtrace_trace_operators(self.0, (&raw mut operators).cast(), add) };
        operators
    }

    pub(crate) fn replay(&self) -> Result<()> {
        // SAFETY: the trace is ours, and keeps every tensor that its operators use.
        unsafe { playtrace_trace_replay(self.0) }.check()
    }

    fn new(skips_products: bool, records: bool) -> Self {
        let trace = playtrace_trace_begin(skips_products, records);
        assert!(!trace.is_null(), "this thread is being traced already");
        Self(trace)
    }

    fn during(self, work: impl FnOnce()) -> Self {
        work();
        // SAFETY: the trace is ours until we are dropped.
        unsafe { playtrace_trace_end(self.0) };
        self
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        // SAFETY: the trace is ours, and is not used again.
        unsafe { playtrace_trace_free(self.0) }
    }
}
