//! Copies to and from a GPU that do not wait for it.

use std::{
    ffi::{c_int, c_void},
    ptr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tch::{Device, Tensor};

use crate::Outcome;

const POLL: Duration = Duration::from_micros(200);

unsafe extern "C" {
    safe fn playtrace_event_record(gpu: c_int, event: &mut *mut c_void) -> Outcome;
    fn playtrace_event_has_passed(event: *mut c_void, has_passed: &mut bool) -> Outcome;
    fn playtrace_event_free(event: *mut c_void);
}

/// A copy from pageable memory would first wait for all that the GPU has queued. libtorch keeps
/// the pinned copy until it has been read.
pub fn upload(tensor: &Tensor, device: Device) -> Tensor {
    if device.is_cuda() && !tensor.device().is_cuda() {
        // `pin_memory` would warn each time that it is given a device, as tch always does.
        let pinned = tensor.contiguous().internal_pin_memory(device);
        pinned.to_device_(device, tensor.kind(), true, false)
    } else {
        tensor.to(device)
    }
}

/// A tensor on its way to the CPU. Waiting for it does not wait for work that was queued later.
pub struct Download {
    copy: Tensor,
    /// Null if it was never on a GPU.
    event: *mut c_void,
}

impl Download {
    pub fn start(tensor: &Tensor) -> Result<Self> {
        let copy = tensor.to_device_(Device::Cpu, tensor.kind(), true, true);
        let mut event = ptr::null_mut();
        if let Device::Cuda(gpu) = tensor.device() {
            playtrace_event_record(gpu as c_int, &mut event).checked()?;
        }
        Ok(Self { copy, event })
    }

    /// A GPU that waits for a process that is gone would wait for ever, hence the `patience`.
    pub fn finish(self, patience: Duration) -> Result<Tensor> {
        let (began, mut has_arrived) = (Instant::now(), self.event.is_null());
        while !has_arrived {
            // SAFETY: the event is ours until we are dropped.
            unsafe { playtrace_event_has_passed(self.event, &mut has_arrived) }.checked()?;
            if !has_arrived {
                let seconds = patience.as_secs();
                ensure!(began.elapsed() < patience, "the GPU gave no answer for {seconds} s");
                std::thread::sleep(POLL);
            }
        }
        Ok(self.copy.shallow_clone())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // SAFETY: it is null or ours, and is not used again.
        unsafe { playtrace_event_free(self.event) }
    }
}
