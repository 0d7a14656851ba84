//! Collectives across processes, through libtorch's Gloo on the CPU and its NCCL on GPUs.

use std::{ffi::c_void, ptr, time::Duration};

use anyhow::{Context, Result};
use tch::Tensor;

use crate::{OpenStore, Status, cuda_symbol, rendezvous::Arguments, tensor_pointer};

/// These construct `ProcessGroupNCCL::Options` and `ProcessGroupNCCL`.
pub const NCCL_SYMBOLS: [&str; 2] = [
    "_ZN4c10d16ProcessGroupNCCL7OptionsC1Eb",
    "_ZN4c10d16ProcessGroupNCCLC1EN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_\
     default_null_typeIS3_EEEEiiNS2_INS0_7OptionsENS5_IS8_EEEE",
];

#[repr(C)]
enum Collective {
    AllReduce,
    ReduceScatter,
    AllGather,
}

type Object = *mut c_void;

unsafe extern "C" {
    fn playtrace_gloo_join(arguments: &Arguments, store: Object, backend: &mut Object) -> Status;
    fn playtrace_nccl_join(
        arguments: &Arguments,
        store: Object,
        construct_options: *const c_void,
        construct_nccl: *const c_void,
        backend: &mut Object,
    ) -> Status;
    fn playtrace_collective_start(
        backend: Object,
        collective: Collective,
        whole: *const c_void,
        part: *const c_void,
        timeout_s: i64,
        work: &mut Object,
    ) -> Status;
    fn playtrace_work_wait(work: Object) -> Status;
    fn playtrace_work_free(work: Object);
    fn playtrace_backend_leave(backend: Object);
}

/// All processes must start the same collectives in the same order, on contiguous tensors. A tensor
/// must then be left alone until the collective's [`Work`] has been waited for.
pub struct Backend(Object);

/// A collective that has started.
#[must_use]
pub struct Work(Object);

impl Backend {
    /// Waits until every process has joined.
    pub fn gloo(store: &OpenStore) -> Result<Self> {
        let mut backend = ptr::null_mut();
        // SAFETY: the store and its arguments are borrowed for the call.
        unsafe { playtrace_gloo_join(&store.arguments, store.pointer, &mut backend) }.check()?;
        Ok(Self(backend))
    }

    /// The processes connect in their first collective, which still needs the store.
    pub fn nccl(store: &OpenStore) -> Result<Self> {
        let advice = "this libtorch has no NCCL; use PyTorch's own build for Linux";
        let [options, nccl] = NCCL_SYMBOLS.map(|name| cuda_symbol(name).context(advice));
        let mut backend = ptr::null_mut();
        // SAFETY: the symbols are those constructors, and the store is borrowed for the call.
        unsafe {
            playtrace_nccl_join(&store.arguments, store.pointer, options?, nccl?, &mut backend)
        }
        .check()?;
        Ok(Self(backend))
    }

    /// Sums `values` in place. Without a `timeout`, the store's applies.
    pub fn all_reduce(&self, values: &Tensor, timeout: Option<Duration>) -> Result<Work> {
        self.start(Collective::AllReduce, values, values, timeout)
    }

    /// Cuts the vector `whole` into a part for each process, and leaves in `part` the sum of this
    /// process's parts. `part` may be that part of `whole` itself.
    pub fn reduce_scatter(&self, whole: &Tensor, part: &Tensor) -> Result<Work> {
        self.start(Collective::ReduceScatter, whole, part, None)
    }

    /// Fills the vector `whole` with each process's `part`, which may be in its place there already.
    pub fn all_gather(&self, whole: &Tensor, part: &Tensor) -> Result<Work> {
        self.start(Collective::AllGather, whole, part, None)
    }

    fn start(
        &self,
        collective: Collective,
        whole: &Tensor,
        part: &Tensor,
        timeout: Option<Duration>,
    ) -> Result<Work> {
        assert!(whole.is_contiguous() && part.is_contiguous());
        let timeout_s = timeout.map_or(Ok(-1), |timeout| timeout.as_secs().try_into())?;
        let [whole, part] = [whole, part].map(tensor_pointer);
        let mut work = ptr::null_mut();
        // SAFETY: the backend is ours until we are dropped, and the work keeps the tensors alive.
        unsafe {
            playtrace_collective_start(self.0, collective, whole, part, timeout_s, &mut work)
        }
        .check()?;
        Ok(Work(work))
    }
}

impl Work {
    /// Gloo blocks, and fails at once if a process has ended, or at the timeout if one hangs. NCCL
    /// does not block: it makes the GPU's later kernels wait, for ever if need be.
    pub fn wait(self) -> Result<()> {
        // SAFETY: the work is ours until we are dropped.
        unsafe { playtrace_work_wait(self.0) }.check()
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        // SAFETY: this reference is ours, and is not used again.
        unsafe { playtrace_work_free(self.0) }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: the backend is ours, and is not used again.
        unsafe { playtrace_backend_leave(self.0) }
    }
}
