//! How the processes of a job find each other, through one of libtorch's stores.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    path::PathBuf,
    ptr,
    time::Duration,
};

use anyhow::Result;

use crate::Status;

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
pub(crate) struct Arguments {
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
    fn playtrace_store_open(arguments: &Arguments, store: &mut *mut c_void) -> Status;
    fn playtrace_store_free(store: *mut c_void);
}

/// An open store, through which a [`Backend`](crate::Backend) is joined.
pub struct OpenStore {
    pub(crate) pointer: *mut c_void,
    pub(crate) arguments: Arguments,
    /// The arguments point to these.
    _strings: [CString; 2],
}

impl OpenStore {
    /// The `timeout` applies to the store, and to the collectives of the backends that use it.
    pub fn open(rendezvous: &Rendezvous, timeout: Duration) -> Result<Self> {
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
        let mut pointer = ptr::null_mut();
        // SAFETY: the strings outlive the call, and the layout is that of C++'s `Rendezvous`.
        unsafe { playtrace_store_open(&arguments, &mut pointer) }.check()?;
        Ok(Self { pointer, arguments, _strings: [name, prefix] })
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        // SAFETY: this reference is ours, and each backend has one of its own.
        unsafe { playtrace_store_free(self.pointer) }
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
