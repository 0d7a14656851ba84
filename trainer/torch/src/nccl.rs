//! Sums across GPUs, by the NCCL that comes with libtorch.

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
    /// On the current GPU. `share` must give each process the bytes that the first one put in.
    pub fn join(
        rank: usize,
        size: usize,
        share: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: libtorch's CUDA library has loaded it already.
        let library = unsafe { Library::new("libnccl.so.2") }
            .context("this libtorch has no NCCL; use PyTorch's own build for Linux")?;
        let (mut nccl, mut id) =
            (Self { library, communicator: ptr::null_mut() }, UniqueId([0; _]));
        if rank == 0 {
            // SAFETY: that is its signature.
            nccl.checked(unsafe { nccl.library.get::<GetUniqueId>(b"ncclGetUniqueId")?(&mut id) })?;
        }
        share(&mut id.0)?;
        let (size, rank) = (size.try_into()?, rank.try_into()?);
        // SAFETY: that is its signature.
        let result = unsafe {
            let start = nccl.library.get::<CommInitRank>(b"ncclCommInitRank")?;
            start(&mut nccl.communicator, size, id, rank)
        };
        nccl.checked(result)?;
        Ok(nccl)
    }

    /// In place. It is queued, like any kernel.
    pub fn sum(&self, values: &Tensor) -> Result<()> {
        assert!(
            values.device().is_cuda() && values.kind() == Kind::Float && values.is_contiguous()
        );
        let (data, count) = (values.data_ptr(), values.numel());
        // SAFETY: that is its signature, and libtorch reuses memory only later in the same stream.
        self.checked(unsafe {
            let all_reduce = self.library.get::<AllReduce>(b"ncclAllReduce")?;
            all_reduce(data, data, count, FLOAT32, SUM, self.communicator, DEFAULT_STREAM)
        })
    }

    fn checked(&self, result: c_int) -> Result<()> {
        // SAFETY: that is its signature, and it gives a static string for any number.
        let cause = unsafe {
            CStr::from_ptr(self.library.get::<GetErrorString>(b"ncclGetErrorString")?(result))
        };
        ensure!(result == 0, "NCCL failed: {}; NCCL_DEBUG=INFO says more", cause.to_string_lossy());
        Ok(())
    }
}

impl Drop for Nccl {
    /// Destroying it instead would wait for the other processes, which may be gone.
    fn drop(&mut self) {
        // SAFETY: that is its signature, it accepts null, and the communicator is not used again.
        unsafe {
            if let Ok(abort) = self.library.get::<CommAbort>(b"ncclCommAbort") {
                abort(self.communicator);
            }
        }
    }
}
