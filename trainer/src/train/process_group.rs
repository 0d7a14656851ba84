//! The processes that train one run. Gloo carries their decisions, and on CPUs their gradients; on
//! GPUs, NCCL carries those.

use std::{ops::Range, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::sha256_of;
use playtrace_torch::{Gloo, Nccl, Place};
use tch::Tensor;

use crate::{ChosenDevice, Launch, nn::tensors};

/// For the others to start, or to finish an update. The first may be saving a checkpoint.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// For work that only some of them do, such as training the autoencoder.
const LONG_PATIENCE: Duration = Duration::from_secs(7 * 24 * 3600);
const LOST: &str = "another of the job's processes has ended or hangs, and any cause that it gave \
                    is above; the last checkpoint is whole, so launch again with --resume";

pub struct Team {
    pub rank: usize,
    pub size: usize,
    nccl: Option<Nccl>,
    gloo: Option<Gloo>,
}

impl Team {
    pub fn alone() -> Self {
        Self { rank: 0, size: 1, nccl: None, gloo: None }
    }

    /// Waits until all have come.
    pub fn join(Launch { meeting, .. }: &Launch, device: &ChosenDevice) -> Result<Self> {
        let (rank, size) = (meeting.rank, meeting.size);
        let place = match &meeting.place {
            Place::Server { host, port, .. } => format!("{host}:{port}"),
            Place::File(path) => {
                path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                path.display().to_string()
            }
        };
        let gloo = Gloo::join(meeting, PATIENCE).with_context(|| {
            format!(
                "the {size} processes did not meet at {place}; all must reach that and each other, \
                 and GLOO_SOCKET_IFNAME names the network to use"
            )
        })?;
        let mut team = Self { rank, size, nccl: None, gloo: Some(gloo) };
        ensure!(
            team.all_have(device.name())?,
            "only some of the processes can use CUDA; with --device cuda, the others say why"
        );
        let gloo = team.gloo.as_ref().expect("it has just joined");
        let share = |id: &mut [u8]| {
            // The others' bytes are zero.
            let sum = Tensor::from_slice(id);
            gloo.sum(&sum, PATIENCE).context(LOST)?;
            id.copy_from_slice(&tensors::bytes(&sum));
            Ok(())
        };
        team.nccl = device.device.is_cuda().then(|| Nccl::join(rank, size, share)).transpose()?;
        Ok(team)
    }

    /// The leader alone writes the run, apart from its cache.
    pub(crate) fn leads(&self) -> bool {
        self.rank == 0
    }

    /// This process's part of so many things.
    pub(crate) fn share_of(&self, count: usize) -> Range<usize> {
        count * self.rank / self.size..count * (self.rank + 1) / self.size
    }

    /// Whether any of them says so. It does not wait for a GPU.
    pub(crate) fn any(&self, says: bool) -> Result<bool> {
        self.any_within(says, PATIENCE)
    }

    /// The same, when some may take hours to come.
    pub(crate) fn any_at_last(&self, says: bool) -> Result<bool> {
        self.any_within(says, LONG_PATIENCE)
    }

    pub(crate) fn wait_for_all(&self) -> Result<()> {
        self.any_at_last(false).map(drop)
    }

    /// Whether they all give the same text.
    pub(crate) fn all_have(&self, text: &str) -> Result<bool> {
        let Some(gloo) = &self.gloo else { return Ok(true) };
        let hash = i64::from_str_radix(&sha256_of(text.as_bytes())[..10], 16)?;
        let sum = Tensor::from_slice(&[hash]);
        gloo.sum(&sum, LONG_PATIENCE).context(LOST)?;
        Ok(!self.any(sum.int64_value(&[0]) != hash * self.size as i64)?)
    }

    /// Ends the process unless it hears something within every [`PATIENCE`], until it is dropped.
    /// Behind a sum that waits for a process that is gone, any call to the GPU may block for ever.
    pub(crate) fn watchdog(&self) -> Option<mpsc::Sender<()>> {
        unsafe extern "C" {
            safe fn _exit(status: i32) -> !;
        }
        self.nccl.as_ref()?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            while receiver.recv_timeout(PATIENCE).is_ok() {}
            if receiver.try_recv() == Err(mpsc::TryRecvError::Empty) {
                eprintln!("error: {LOST}");
                // `exit` would run the destructors of CUDA, which wait too.
                _exit(1);
            }
        });
        Some(sender)
    }

    /// In place.
    pub(crate) fn sum(&self, values: &Tensor) -> Result<()> {
        match (&self.nccl, &self.gloo) {
            (Some(nccl), _) => nccl.sum(values),
            (None, Some(gloo)) => gloo.sum(values, PATIENCE).context(LOST),
            (None, None) => Ok(()),
        }
    }

    fn any_within(&self, says: bool, patience: Duration) -> Result<bool> {
        let Some(gloo) = &self.gloo else { return Ok(says) };
        let votes = Tensor::from_slice(&[i64::from(says)]);
        gloo.sum(&votes, patience).context(LOST)?;
        Ok(votes.int64_value(&[0]) > 0)
    }
}
