//! The processes that train one run together. Gloo carries their votes, and on CPUs their tensors.
//! On GPUs, NCCL carries the tensors.

use std::{ops::Range, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::checksum::sha256_of;
use playtrace_torch::{Backend, OpenStore, Rendezvous, Store, Work};
use tch::{Kind, Tensor};

use crate::device::ChosenDevice;

/// The others have this long to start, or to finish an update. The leader may be saving meanwhile.
pub const TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// This applies to work that only some processes do, such as training the autoencoder.
const LONG_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
const PEER_LOST: &str = "another of the job's processes has ended or hangs, and any cause that it \
    gave is above; the last checkpoint is intact, so launch again with --resume";

pub struct ProcessGroup {
    pub rank: usize,
    pub world_size: usize,
    nccl: Option<Backend>,
    gloo: Option<Backend>,
}

/// A collective on the device that has started. Its tensors must be left alone until [`Self::wait`].
#[must_use]
pub struct Collective(Work);

impl Collective {
    /// On a GPU, only later kernels wait, and the host goes on.
    pub fn wait(self) -> Result<()> {
        self.0.wait().context(PEER_LOST)
    }
}

impl ProcessGroup {
    /// Returns a group of this process alone, which needs no collectives.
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
        let meet = || {
            let store = OpenStore::open(rendezvous, TIMEOUT)?;
            anyhow::Ok((Backend::gloo(&store)?, store))
        };
        let (gloo, store) = meet().with_context(|| {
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
        if device.device.is_cuda() {
            let started = group.start_nccl(&store, device);
            started.context("NCCL did not start; NCCL_DEBUG=INFO says more")?;
        }
        if let (Store::File(path), 0) = (&rendezvous.store, rank) {
            fs_err::remove_file(path)?;
        }
        Ok(group)
    }

    /// Returns a group of one that still goes through Gloo and NCCL, so that one GPU can check them.
    pub fn join_alone(device: &ChosenDevice) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let store = Store::File(folder.path().join("store"));
        let attempt = String::new();
        Self::join(&Rendezvous { store, attempt, rank: 0, world_size: 1, is_local: true }, device)
    }

    /// NCCL connects in its first sum, after which no process needs the store.
    fn start_nccl(&mut self, store: &OpenStore, device: &ChosenDevice) -> Result<()> {
        self.nccl = Some(Backend::nccl(store)?);
        let _watchdog = self.watchdog();
        let count = Tensor::ones([1], (Kind::Float, device.device));
        self.all_reduce(&count)?;
        let count = count.f_double_value(&[0])?;
        ensure!(count == self.world_size as f64, "it counted {count} processes");
        self.barrier()
    }

    /// Returns whether the group has collectives, as any but [`Self::single`] does.
    pub(crate) fn is_joined(&self) -> bool {
        self.gloo.is_some()
    }

    /// The leader alone writes the run, apart from its cache.
    pub(crate) fn is_leader(&self) -> bool {
        self.rank == 0
    }

    /// Returns this process's part of `0..count`.
    pub(crate) fn shard(&self, count: usize) -> Range<usize> {
        count * self.rank / self.world_size..count * (self.rank + 1) / self.world_size
    }

    /// Sums `values`, which are on the device, over all processes and in place.
    pub(crate) fn all_reduce(&self, values: &Tensor) -> Result<()> {
        if !self.is_joined() {
            return Ok(());
        }
        self.start(|backend| backend.all_reduce(values, None))?.wait()
    }

    /// Starts to sum `bucket` over all processes. Each receives the sum of its own `part` only.
    pub(crate) fn reduce_scatter(&self, bucket: &Tensor, part: &Tensor) -> Result<Collective> {
        self.start(|backend| backend.reduce_scatter(bucket, part))
    }

    /// Starts to fill `bucket` with every process's `part`.
    pub(crate) fn all_gather(&self, bucket: &Tensor, part: &Tensor) -> Result<Collective> {
        self.start(|backend| backend.all_gather(bucket, part))
    }

    /// Sums each of `numbers` over all processes. It does not wait for a GPU.
    pub(crate) fn sum_each(&self, numbers: &[i64]) -> Result<Vec<i64>> {
        self.sum_on_cpu(numbers, TIMEOUT)
    }

    /// Returns, for each question, whether any process votes yes. It does not wait for a GPU.
    pub(crate) fn any_each<const N: usize>(&self, votes: [bool; N]) -> Result<[bool; N]> {
        let counts = self.sum_each(&votes.map(i64::from))?;
        Ok(std::array::from_fn(|question| counts[question] > 0))
    }

    pub(crate) fn any(&self, vote: bool) -> Result<bool> {
        Ok(self.any_each([vote])?[0])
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

    /// Ends this process unless the sender is used within every [`TIMEOUT`], or dropped. Behind a
    /// collective that waits for a process that is gone, any call to the GPU may block for ever.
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

    fn start(&self, collective: impl FnOnce(&Backend) -> Result<Work>) -> Result<Collective> {
        let backend = self.nccl.as_ref().or(self.gloo.as_ref()).expect("the group is joined");
        collective(backend).map(Collective).context(PEER_LOST)
    }

    fn sum(&self, number: i64, timeout: Duration) -> Result<i64> {
        Ok(self.sum_on_cpu(&[number], timeout)?[0])
    }

    fn sum_on_cpu(&self, numbers: &[i64], timeout: Duration) -> Result<Vec<i64>> {
        let Some(gloo) = &self.gloo else { return Ok(numbers.into()) };
        let sums = Tensor::from_slice(numbers);
        gloo.all_reduce(&sums, Some(timeout)).and_then(Work::wait).context(PEER_LOST)?;
        Ok(sums.try_into()?)
    }
}
