//! Copies to and from a GPU that do not wait for it.

use std::{
    ffi::{c_int, c_void},
    ptr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tch::{Device, Tensor};

use crate::Status;

const POLL_INTERVAL: Duration = Duration::from_micros(200);

unsafe extern "C" {
    safe fn playtrace_event_record(gpu: c_int, event: &mut *mut c_void) -> Status;
    fn playtrace_event_query(event: *mut c_void, is_done: &mut bool) -> Status;
    fn playtrace_event_free(event: *mut c_void);
}

/// Copies through pinned memory, since a copy from pageable memory would first wait for all that
/// the GPU has queued. libtorch keeps the pinned copy until it has been read.
pub fn upload(tensor: &Tensor, device: Device) -> Tensor {
    let source = match (tensor.device().is_cuda(), device.is_cuda()) {
        (true, false) => return tensor.to(device),
        // `pin_memory` would warn each time that it is given a device, as tch always does.
        (false, true) => &tensor.contiguous().internal_pin_memory(device),
        _ => tensor,
    };
    source.to_device_(device, tensor.kind(), true, false)
}

/// A tensor on its way to the CPU. Waiting for it does not wait for work that was queued later.
pub struct Download {
    copy: Tensor,
    /// The event is null if the tensor was never on a GPU.
    event: *mut c_void,
}

impl Download {
    pub fn start(tensor: &Tensor) -> Result<Self> {
        let copy = tensor.to_device_(Device::Cpu, tensor.kind(), true, true);
        let mut event = ptr::null_mut();
        if let Device::Cuda(gpu) = tensor.device() {
            playtrace_event_record(gpu as c_int, &mut event).check()?;
        }
        Ok(Self { copy, event })
    }

    /// A GPU that waits for a process that is gone would wait for ever, hence the `timeout`.
    pub fn finish(self, timeout: Duration) -> Result<Tensor> {
        let began = Instant::now();
        let mut is_done = self.event.is_null();
        while !is_done {
            // SAFETY: the event is ours until we are dropped.
            unsafe { playtrace_event_query(self.event, &mut is_done) }.check()?;
            if !is_done {
                ensure!(
                    began.elapsed() < timeout,
                    "the GPU gave no answer for {} s",
                    timeout.as_secs()
                );
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(self.copy.shallow_clone())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // SAFETY: the event is null or ours, and is not used again.
        unsafe { playtrace_event_free(self.event) }
    }
}
