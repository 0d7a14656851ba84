//! Chooses the kernel behind `scaled_dot_product_attention`.

use std::{
    fmt,
    sync::{Mutex, PoisonError},
};

unsafe extern "C" {
    safe fn playtrace_allow_attention(cudnn: bool, flash: bool);
}

/// The kernels, fastest first. Their numbers are those that `_fused_sdp_choice` returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AttentionKernel {
    CuDnn = 3,
    Flash = 1,
    MemoryEfficient = 2,
    /// Matrix products and a softmax, which need memory for every pair of a query and a key.
    Math = 0,
}

impl AttentionKernel {
    /// Runs `work` with the fused kernels that are faster than this one turned off. libtorch then
    /// takes this kernel if it suits the tensors, and otherwise a slower one.
    pub fn prefer<T>(self, work: impl FnOnce() -> T) -> T {
        // libtorch's switches are the whole process's.
        static SWITCHES: Mutex<()> = Mutex::new(());
        let _lock = SWITCHES.lock().unwrap_or_else(PoisonError::into_inner);
        playtrace_allow_attention(self == Self::CuDnn, matches!(self, Self::CuDnn | Self::Flash));
        let result = work();
        // The CPU obeys the switch for FlashAttention too.
        playtrace_allow_attention(true, true);
        result
    }
}

impl fmt::Display for AttentionKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CuDnn => "cuDNN's attention",
            Self::Flash => "FlashAttention",
            Self::MemoryEfficient => "memory-efficient attention",
            Self::Math => "plain attention",
        })
    }
}
