//! Large tensors of bytes whose memory is used again.

use std::{ffi::c_void, sync::Mutex};

use tch::{Device, Kind, Tensor};

use crate::tensor_pointer;

unsafe extern "C" {
    fn playtrace_is_sole_owner(tensor: *const c_void) -> bool;
}

/// The allocator takes a large tensor's memory fresh from the kernel, which must first clear it.
/// For a batch of pictures, that would take a tenth as long as decoding them.
pub struct BytePool(Mutex<Vec<Tensor>>);

impl BytePool {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Returns a contiguous tensor on the CPU, with any content. No other tensor has its memory
    /// until it and all its views have been dropped.
    pub fn take(&self, shape: &[i64]) -> Tensor {
        // SAFETY: the pointer is to a live tensor.
        let is_free = |tensor: &Tensor| unsafe { playtrace_is_sole_owner(tensor_pointer(tensor)) };
        let length: i64 = shape.iter().product();
        let mut pool = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let found = pool.iter().position(|bytes| bytes.size() == [length] && is_free(bytes));
        let index = found.unwrap_or_else(|| {
            // Free memory of another size is from an earlier phase of the work.
            pool.retain(|bytes| !is_free(bytes));
            pool.push(Tensor::empty([length], (Kind::Uint8, Device::Cpu)));
            pool.len() - 1
        });
        pool[index].view(shape)
    }
}

impl Default for BytePool {
    fn default() -> Self {
        Self::new()
    }
}
