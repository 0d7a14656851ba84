//! CUDA graphs, which launch a fixed series of kernels at once.
//!
//! `at::cuda::CUDAGraph` is declared in a header that needs the CUDA toolkit, so its members are
//! found by their symbols in `libtorch_cuda`.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    mem::ManuallyDrop,
};

use anyhow::Result;
use tch::Device;

use crate::{Gpu, Status, Trace, attempt, cuda_symbol};

const CONSTRUCT: &str = "_ZN2at4cuda9CUDAGraphC1Eb";
const DESTROY: &str = "_ZN2at4cuda9CUDAGraphD1Ev";
const CAPTURE_BEGIN: &str =
    "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode";
const CAPTURE_END: &str = "_ZN2at4cuda9CUDAGraph11capture_endEv";
const REPLAY: &str = "_ZN2at4cuda9CUDAGraph6replayEv";
const POOL: &str = "_ZN2at4cuda9CUDAGraph4poolEv";
/// Every symbol that a graph needs, for a check without a GPU.
pub const GRAPH_SYMBOLS: [&str; 6] = [CONSTRUCT, DESTROY, CAPTURE_BEGIN, CAPTURE_END, REPLAY, POOL];
/// The object takes under 200 bytes in PyTorch 2.11.
const OBJECT_WORDS: usize = 512;

thread_local! {
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
}

type Object = *mut c_void;

/// The id of a memory pool. Zeros ask for a new one.
#[derive(Default)]
#[repr(C)]
struct Pool([u64; 2]);

unsafe extern "C" {
    safe fn playtrace_use_side_stream(gpu: c_int, is_side: bool) -> Status;
    // These call a member from C++, which catches its exceptions.
    fn playtrace_graph_construct(member: *const c_void, graph: Object) -> Status;
    fn playtrace_graph_begin(member: *const c_void, graph: Object, pool: &Pool) -> Status;
    fn playtrace_graph_pool(member: *const c_void, graph: Object, pool: &mut Pool) -> Status;
    fn playtrace_graph_call(member: *const c_void, graph: Object) -> Status;
}

pub enum Graph {
    Cuda(CudaGraph),
    /// On the CPU, a trace obeys the same rules. It is slower than running the work again, and is
    /// only for tests and checks.
    Cpu(Trace),
}

// SAFETY: once its capture has ended, neither kind of graph belongs to a thread.
unsafe impl Send for Graph {}

impl Graph {
    /// Captures what `work` launches. A GPU does not run it. The work must have run once within
    /// [`Self::warm_up`]. The graph reuses the memory of `sibling`, so running either of the two
    /// overwrites the other's results.
    pub fn capture(device: Device, sibling: Option<&Self>, work: impl FnOnce()) -> Result<Self> {
        IS_CAPTURING.set(true);
        let graph = Self::capture_on(device, sibling, work);
        IS_CAPTURING.set(false);
        graph
    }

    /// Returns whether this thread is within [`Self::capture`], where it may read no result.
    pub fn is_capturing() -> bool {
        IS_CAPTURING.get()
    }

    fn capture_on(device: Device, sibling: Option<&Self>, work: impl FnOnce()) -> Result<Self> {
        let Device::Cuda(gpu) = device else {
            return attempt(|| Trace::record(work))?.map(Self::Cpu);
        };
        // A graph has its own pool, and cannot use the memory that eager work has left cached.
        Gpu(gpu).release_memory()?;
        let pool = match sibling {
            Some(Self::Cuda(sibling)) => sibling.pool()?,
            _ => Pool::default(),
        };
        Self::warm_up(device, || CudaGraph::capture(pool, work))?.map(Self::Cuda)
    }

    /// Runs `work` on the stream that captures, so that cuBLAS and cuDNN set themselves up for it.
    pub fn warm_up<T>(device: Device, work: impl FnOnce() -> T) -> Result<T> {
        let Device::Cuda(gpu) = device else { return Ok(work()) };
        playtrace_use_side_stream(gpu as c_int, true).check()?;
        let result = work();
        playtrace_use_side_stream(gpu as c_int, false).check()?;
        Ok(result)
    }

    /// Queues the captured kernels. They read and write the same addresses each time.
    pub fn replay(&self) -> Result<()> {
        match self {
            Self::Cuda(graph) => graph.call(REPLAY),
            Self::Cpu(trace) => trace.replay(),
        }
    }
}

pub struct CudaGraph(*mut [u64; OBJECT_WORDS]);

impl CudaGraph {
    fn capture(pool: Pool, work: impl FnOnce()) -> Result<Self> {
        // libtorch's allocator points to the object until its capture ends, so a failure leaks it.
        let graph = ManuallyDrop::new(Self(Box::into_raw(Box::new([0; _]))));
        // SAFETY: the symbols are those members, and the object has ample room.
        unsafe {
            playtrace_graph_construct(cuda_symbol(CONSTRUCT)?, graph.0.cast()).check()?;
            playtrace_graph_begin(cuda_symbol(CAPTURE_BEGIN)?, graph.0.cast(), &pool).check()?;
        }
        let captured = attempt(work);
        // The stream is of no use until its capture has ended, even if the work has failed.
        let ended = graph.call(CAPTURE_END).map(|()| ManuallyDrop::into_inner(graph));
        captured.and(ended)
    }

    fn pool(&self) -> Result<Pool> {
        let mut pool = Pool::default();
        // SAFETY: the symbol is that member, and the object is alive.
        unsafe { playtrace_graph_pool(cuda_symbol(POOL)?, self.0.cast(), &mut pool) }.check()?;
        Ok(pool)
    }

    /// Calls a member that takes and returns nothing.
    fn call(&self, member: &str) -> Result<()> {
        // SAFETY: the symbol is such a member, and the object is alive.
        unsafe { playtrace_graph_call(cuda_symbol(member)?, self.0.cast()) }.check()
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        if self.call(DESTROY).is_ok() {
            // SAFETY: the memory came from a box, and its object has been destroyed.
            drop(unsafe { Box::from_raw(self.0) });
        }
    }
}
