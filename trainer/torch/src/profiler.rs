//! Measures the time of each kernel, with libtorch's Kineto profiler.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    ffi::{CStr, c_char, c_void},
    time::Duration,
};

use anyhow::Result;
use tch::Device;

use crate::Status;

#[derive(Clone, Copy)]
#[repr(C)]
struct Event {
    name: *const c_char,
    is_on_gpu: bool,
    thread: u64,
    start_ns: u64,
    duration_ns: u64,
}

type Events = Vec<(String, Event)>;

unsafe extern "C" {
    safe fn playtrace_profiler_start(cuda: bool) -> Status;
    fn playtrace_profiler_stop(
        events: *mut c_void,
        add: unsafe extern "C" fn(*mut c_void, &Event),
    ) -> Status;
}

#[derive(Debug, Default)]
pub struct KernelTime {
    pub name: String,
    pub launches: u64,
    pub total: Duration,
}

/// A running profiler. The thread that started it must stop it.
pub struct Profiler(Device);

impl Profiler {
    pub fn start(device: Device) -> Result<Self> {
        wait_for(device);
        playtrace_profiler_start(device.is_cuda()).check().map(|()| Self(device))
    }

    /// Returns a GPU's kernels and copies, or the CPU's operators, the longest first. An operator's
    /// time leaves out the operators that it calls.
    pub fn stop(self) -> Result<Vec<KernelTime>> {
        unsafe extern "C" fn add(events: *mut c_void, event: &Event) {
            // SAFETY: C++ passes our list, and a string that outlives the call.
            let (events, name) =
                unsafe { (&mut *events.cast::<Events>(), CStr::from_ptr(event.name)) };
            events.push((name.to_string_lossy().into(), *event));
        }
        wait_for(self.0);
        let mut events = Events::new();
        // SAFETY: C++ only passes the list back to `add`.
        unsafe { playtrace_profiler_stop((&raw mut events).cast(), add) }.check()?;
        events.retain(|(_, event)| event.is_on_gpu == self.0.is_cuda());
        if !self.0.is_cuda() {
            subtract_nested_time(&mut events);
        }

        let mut by_name = BTreeMap::<String, KernelTime>::new();
        for (name, event) in events {
            let kernel = by_name.entry(name).or_default();
            kernel.launches += 1;
            kernel.total += Duration::from_nanos(event.duration_ns);
        }
        let mut kernels =
            Vec::from_iter(by_name.into_iter().map(|(name, time)| KernelTime { name, ..time }));
        kernels.sort_by_key(|kernel| Reverse(kernel.total));
        Ok(kernels)
    }
}

fn wait_for(device: Device) {
    if let Device::Cuda(gpu) = device {
        tch::Cuda::synchronize(gpu as i64);
    }
}

fn subtract_nested_time(events: &mut Events) {
    events.sort_by_key(|(_, event)| (event.thread, event.start_ns, Reverse(event.duration_ns)));
    // Each caller is an index, and the thread and the time at which it ends.
    let mut callers = Vec::<(usize, (u64, u64))>::new();
    for index in 0..events.len() {
        let Event { thread, start_ns, duration_ns, .. } = events[index].1;
        callers.retain(|&(_, end)| end > (thread, start_ns));
        if let Some(&(caller, _)) = callers.last() {
            let own_ns = &mut events[caller].1.duration_ns;
            *own_ns = own_ns.saturating_sub(duration_ns);
        }
        callers.push((index, (thread, start_ns.saturating_add(duration_ns))));
    }
}
