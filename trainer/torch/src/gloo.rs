//! All-reduce across processes on the CPU, through libtorch's Gloo.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    path::PathBuf,
    ptr,
    time::Duration,
};

use anyhow::Result;
use tch::Tensor;

use crate::{Status, tensor_pointer};

/// The store is where processes leave their addresses for each other.
#[derive(Clone, Debug, PartialEq)]
pub enum Store {
    /// PyTorch's `TCPStore`, which this process may be the one to serve.
    Tcp { host: String, port: u16, is_server: bool },
    /// PyTorch's `FileStore`, at a path that all can reach and that no other job has used.
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rendezvous {
    pub store: Store,
    /// This tells the rendezvous from earlier ones in the same store.
    pub attempt: String,
    pub rank: usize,
    pub world_size: usize,
    /// Whether all processes are on this machine, and so listen on loopback only.
    pub is_local: bool,
}

#[repr(C)]
struct Arguments {
    host_or_file: *const c_char,
    prefix: *const c_char,
    port: u16,
    is_server: bool,
    is_local: bool,
    /// A socket for the store to listen on, or -1 for one of its own on every address.
    listener: c_int,
    rank: c_int,
    world_size: c_int,
    timeout_s: i64,
}

unsafe extern "C" {
    fn playtrace_gloo_join(arguments: &Arguments, gloo: &mut *mut c_void) -> Status;
    fn playtrace_gloo_all_reduce(
        gloo: *mut c_void,
        values: *const c_void,
        timeout_s: i64,
    ) -> Status;
    fn playtrace_gloo_leave(gloo: *mut c_void);
}

pub struct Gloo(*mut c_void);

impl Gloo {
    pub fn join(rendezvous: &Rendezvous, timeout: Duration) -> Result<Self> {
        let (name, port, is_server) = match &rendezvous.store {
            Store::Tcp { host, port, is_server } => (host.as_bytes(), *port, *is_server),
            Store::File(path) => (path.as_os_str().as_encoded_bytes(), 0, false),
        };
        let name = CString::new(name)?;
        let prefix = CString::new(format!("playtrace/{}", rendezvous.attempt))?;
        let arguments = Arguments {
            host_or_file: name.as_ptr(),
            prefix: prefix.as_ptr(),
            port,
            is_server,
            is_local: rendezvous.is_local,
            listener: if is_server && rendezvous.is_local { listen_on_loopback(port)? } else { -1 },
            rank: rendezvous.rank.try_into()?,
            world_size: rendezvous.world_size.try_into()?,
            timeout_s: timeout.as_secs().try_into()?,
        };
        let mut gloo = ptr::null_mut();
        // SAFETY: the strings outlive the call, and the layout is that of C++'s `Rendezvous`.
        unsafe { playtrace_gloo_join(&arguments, &mut gloo) }.check()?;
        Ok(Self(gloo))
    }

    /// Sums in place. It fails at once if a process has ended, and after `timeout` if one hangs.
    pub fn all_reduce(&self, values: &Tensor, timeout: Duration) -> Result<()> {
        let timeout_s = timeout.as_secs().try_into()?;
        // SAFETY: the group is ours until we are dropped, and the tensor is borrowed for the call.
        unsafe { playtrace_gloo_all_reduce(self.0, tensor_pointer(values), timeout_s) }.check()
    }
}

/// The store takes the socket over.
#[cfg(unix)]
fn listen_on_loopback(port: u16) -> Result<c_int> {
    use std::{
        net::{Ipv4Addr, TcpListener},
        os::fd::IntoRawFd,
    };

    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.into_raw_fd())
}

#[cfg(not(unix))]
fn listen_on_loopback(_port: u16) -> Result<c_int> {
    anyhow::bail!(
        "on Windows, libtorch's store listens on every address; start the job with torchrun"
    )
}

impl Drop for Gloo {
    fn drop(&mut self) {
        // SAFETY: the group is ours, and is not used again.
        unsafe { playtrace_gloo_leave(self.0) }
    }
}
