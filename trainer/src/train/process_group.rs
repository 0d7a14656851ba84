//! The processes that train one run together. Gloo carries their votes, and on CPUs their gradients.
//! On GPUs, NCCL carries the gradients.

use std::{ops::Range, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::checksum::sha256_of;
use playtrace_torch::{Gloo, Nccl, Rendezvous, Store};
use tch::Tensor;

use crate::{device::ChosenDevice, nn::tensors};

/// The others have this long to start, or to finish an update. The leader may be saving meanwhile.
pub const TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// This applies to work that only some processes do, such as training the autoencoder.
const LONG_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
const PEER_LOST: &str = "another of the job's processes has ended or hangs, and any cause that it \
    gave is above; the last checkpoint is intact, so launch again with --resume";

pub struct ProcessGroup {
    pub rank: usize,
    pub world_size: usize,
    nccl: Option<Nccl>,
    gloo: Option<Gloo>,
}

impl ProcessGroup {
    /// Returns a group of this process alone, in which every collective does nothing.
    pub fn single() -> Self {
        Self { rank: 0, world_size: 1, nccl: None, gloo: None }
    }

    /// Waits until every process has joined.
    pub fn join(rendezvous: &Rendezvous, device: &ChosenDevice) -> Result<Self> {
        let Rendezvous { rank, world_size, .. } = *rendezvous;
        let address = match &rendezvous.store {
            Store::Tcp { host, port, .. } => format!("{host}:{port}"),
            Store::File(path) => {
                path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                path.display().to_string()
            }
        };
        let gloo = Gloo::join(rendezvous, TIMEOUT).with_context(|| {
            format!(
                "the {world_size} processes did not meet at {address}; all must reach that and \
                 each other, and GLOO_SOCKET_IFNAME names the network to use"
            )
        })?;
        let mut group = Self { rank, world_size, nccl: None, gloo: Some(gloo) };
        ensure!(
            group.all_equal(device.name())?,
            "only some of the processes can use CUDA; with --device cuda, the others say why"
        );
        if let (Store::File(path), 0) = (&rendezvous.store, rank) {
            fs_err::remove_file(path)?;
        }
        if device.device.is_cuda() {
            group.nccl = Some(Nccl::join(rank, world_size, |id| group.broadcast(id))?);
        }
        Ok(group)
    }

    /// The leader alone writes the run, apart from its cache.
    pub(crate) fn is_leader(&self) -> bool {
        self.rank == 0
    }

    /// Returns this process's part of `0..count`.
    pub(crate) fn shard(&self, count: usize) -> Range<usize> {
        count * self.rank / self.world_size..count * (self.rank + 1) / self.world_size
    }

    /// Sums `values` over all processes, in place.
    pub(crate) fn all_reduce(&self, values: &Tensor) -> Result<()> {
        match &self.nccl {
            Some(nccl) => nccl.all_reduce(values),
            None => self.all_reduce_on_cpu(values, TIMEOUT),
        }
    }

    /// Returns whether any process votes yes. It does not wait for a GPU.
    pub(crate) fn any(&self, vote: bool) -> Result<bool> {
        Ok(self.sum(vote.into(), TIMEOUT)? > 0)
    }

    /// Like [`Self::any`], for when some processes may take hours to arrive.
    pub(crate) fn any_eventually(&self, vote: bool) -> Result<bool> {
        Ok(self.sum(vote.into(), LONG_TIMEOUT)? > 0)
    }

    pub(crate) fn barrier(&self) -> Result<()> {
        self.any_eventually(false).map(drop)
    }

    /// Returns whether every process gives the same text.
    pub(crate) fn all_equal(&self, text: &str) -> Result<bool> {
        let hash = i64::from_str_radix(&sha256_of(text.as_bytes())[..10], 16)?;
        Ok(!self.any(self.sum(hash, LONG_TIMEOUT)? != hash * self.world_size as i64)?)
    }

    /// Ends this process unless the sender is used within every [`TIMEOUT`], or dropped. Behind an
    /// all-reduce that waits for a process that is gone, any call to the GPU may block for ever.
    pub(crate) fn watchdog(&self) -> Option<mpsc::Sender<()>> {
        unsafe extern "C" {
            safe fn _exit(status: i32) -> !;
        }
        self.nccl.as_ref()?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            while receiver.recv_timeout(TIMEOUT).is_ok() {}
            if receiver.try_recv() == Err(mpsc::TryRecvError::Empty) {
                eprintln!("error: {PEER_LOST}");
                // `exit` would run the destructors of CUDA, which wait too.
                _exit(1);
            }
        });
        Some(sender)
    }

    /// Gives every process the leader's bytes. The others' bytes must be zero, since this is a sum.
    fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        let sum = Tensor::from_slice(bytes);
        self.all_reduce_on_cpu(&sum, TIMEOUT)?;
        bytes.copy_from_slice(&tensors::bytes(&sum));
        Ok(())
    }

    fn sum(&self, number: i64, timeout: Duration) -> Result<i64> {
        let sum = Tensor::from_slice(&[number]);
        self.all_reduce_on_cpu(&sum, timeout)?;
        Ok(sum.int64_value(&[0]))
    }

    fn all_reduce_on_cpu(&self, values: &Tensor, timeout: Duration) -> Result<()> {
        self.gloo.iter().try_for_each(|gloo| gloo.all_reduce(values, timeout).context(PEER_LOST))
    }
}
