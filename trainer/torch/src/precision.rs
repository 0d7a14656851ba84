//! Mixed precision: bf16 and TF32 for matrix products.

use anyhow::Result;
use tch::Device;

use crate::Status;

unsafe extern "C" {
    safe fn playtrace_set_autocast(cuda: bool, enabled: bool);
    safe fn playtrace_is_autocast_enabled(cuda: bool) -> bool;
    safe fn playtrace_allow_tf32(allowed: bool) -> Status;
}

/// While this guard lives, this thread's matrix products on the device are in bf16. It does not nest.
pub struct Autocast(Device);

impl Autocast {
    pub fn on(device: Device) -> Self {
        playtrace_set_autocast(device.is_cuda(), true);
        Self(device)
    }

    /// Runs `work` in the types of its tensors, whether or not autocast is on.
    pub fn suspended<T>(device: Device, work: impl FnOnce() -> T) -> T {
        if !Self::is_on(device) {
            return work();
        }
        playtrace_set_autocast(device.is_cuda(), false);
        let result = work();
        playtrace_set_autocast(device.is_cuda(), true);
        result
    }

    pub fn is_on(device: Device) -> bool {
        playtrace_is_autocast_enabled(device.is_cuda())
    }
}

impl Drop for Autocast {
    /// This also forgets the bf16 copies of weights, which an update would make stale.
    fn drop(&mut self) {
        playtrace_set_autocast(self.0.is_cuda(), false);
    }
}

/// Sets whether a GPU may round the factors of an f32 product to 10 bits.
pub fn allow_tf32(allowed: bool) -> Result<()> {
    playtrace_allow_tf32(allowed).check()
}
