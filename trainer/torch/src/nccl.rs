//! All-reduce across GPUs, through the NCCL that comes with libtorch.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use tch::{Kind, Tensor};

const FLOAT32: c_int = 7;
const SUM: c_int = 0;
/// libtorch's kernels go to CUDA's default stream, so a sum there keeps its place among them.
const DEFAULT_STREAM: *mut c_void = ptr::null_mut();

#[repr(C)]
struct UniqueId([u8; 128]);

type Communicator = *mut c_void;
type GetUniqueId = unsafe extern "C" fn(*mut UniqueId) -> c_int;
type CommInitRank = unsafe extern "C" fn(*mut Communicator, c_int, UniqueId, c_int) -> c_int;
type AllReduce = unsafe extern "C" fn(
    *const c_void,
    *mut c_void,
    usize,
    c_int,
    c_int,
    Communicator,
    *mut c_void,
) -> c_int;
type CommAbort = unsafe extern "C" fn(Communicator) -> c_int;
type GetErrorString = unsafe extern "C" fn(c_int) -> *const c_char;

pub struct Nccl {
    library: Library,
    communicator: Communicator,
}

impl Nccl {
    /// Joins on the current GPU. `broadcast` must give every process the bytes of rank 0.
    pub fn join(
        rank: usize,
        world_size: usize,
        broadcast: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: libtorch's CUDA library has loaded it already.
        let library = unsafe { Library::new("libnccl.so.2") }
            .context("this libtorch has no NCCL; use PyTorch's own build for Linux")?;
        let mut nccl = Self { library, communicator: ptr::null_mut() };
        let mut id = UniqueId([0; _]);
        if rank == 0 {
            // SAFETY: that is its signature.
            nccl.check(unsafe { nccl.library.get::<GetUniqueId>(b"ncclGetUniqueId")?(&mut id) })?;
        }
        broadcast(&mut id.0)?;
        // SAFETY: that is its signature.
        let result = unsafe {
            let init = nccl.library.get::<CommInitRank>(b"ncclCommInitRank")?;
            init(&mut nccl.communicator, world_size.try_into()?, id, rank.try_into()?)
        };
        nccl.check(result)?;
        Ok(nccl)
    }

    /// Sums in place. The sum is queued, like any kernel.
    pub fn all_reduce(&self, values: &Tensor) -> Result<()> {
        assert!(
            values.device().is_cuda() && values.kind() == Kind::Float && values.is_contiguous()
        );
        let data = values.data_ptr();
        let count = values.numel();
        // SAFETY: that is its signature, and libtorch reuses memory only later in the same stream.
        self.check(unsafe {
            let all_reduce = self.library.get::<AllReduce>(b"ncclAllReduce")?;
            all_reduce(data, data, count, FLOAT32, SUM, self.communicator, DEFAULT_STREAM)
        })
    }

    fn check(&self, result: c_int) -> Result<()> {
        // SAFETY: that is its signature, and it gives a static string for any number.
        let cause = unsafe {
            CStr::from_ptr(self.library.get::<GetErrorString>(b"ncclGetErrorString")?(result))
        };
        ensure!(result == 0, "NCCL failed: {}; NCCL_DEBUG=INFO says more", cause.to_string_lossy());
        Ok(())
    }
}

impl Drop for Nccl {
    /// Destroying the communicator instead would wait for the other processes, which may be gone.
    fn drop(&mut self) {
        // SAFETY: that is its signature, it accepts null, and the communicator is not used again.
        unsafe {
            if let Ok(abort) = self.library.get::<CommAbort>(b"ncclCommAbort") {
                abort(self.communicator);
            }
        }
    }
}
