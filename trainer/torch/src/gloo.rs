//! Sums across processes on the CPU, by libtorch's Gloo.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    path::PathBuf,
    ptr,
    time::Duration,
};

use anyhow::Result;
use tch::Tensor;

use crate::{Outcome, pointer};

/// Where processes leave their addresses for each other.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// A store of PyTorch's kind, which this process may be the one to serve.
    Server { host: String, port: u16, is_ours: bool },
    /// One that all can reach, and that no other job has used.
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Meeting {
    pub place: Place,
    /// Tells it from earlier meetings in the same place.
    pub attempt: String,
    pub rank: usize,
    pub size: usize,
    /// All are on this machine, and so listen on loopback only.
    pub is_local: bool,
}

#[repr(C)]
struct Arguments {
    host_or_file: *const c_char,
    prefix: *const c_char,
    port: u16,
    serves: bool,
    is_local: bool,
    /// A socket for the store to listen on, or -1 for one of its own on every address.
    listener: c_int,
    rank: c_int,
    size: c_int,
    patience_s: i64,
}

unsafe extern "C" {
    fn playtrace_gloo_join(arguments: &Arguments, gloo: &mut *mut c_void) -> Outcome;
    fn playtrace_gloo_sum(gloo: *mut c_void, values: *const c_void, patience_s: i64) -> Outcome;
    fn playtrace_gloo_leave(gloo: *mut c_void);
}

pub struct Gloo(*mut c_void);

impl Gloo {
    pub fn join(meeting: &Meeting, patience: Duration) -> Result<Self> {
        let (name, port, serves) = match &meeting.place {
            Place::Server { host, port, is_ours } => (host.as_bytes(), *port, *is_ours),
            Place::File(path) => (path.as_os_str().as_encoded_bytes(), 0, false),
        };
        let name = CString::new(name)?;
        let prefix = CString::new(format!("playtrace/{}", meeting.attempt))?;
        let arguments = Arguments {
            host_or_file: name.as_ptr(),
            prefix: prefix.as_ptr(),
            port,
            serves,
            is_local: meeting.is_local,
            listener: if serves && meeting.is_local { listen_on_loopback(port)? } else { -1 },
            rank: meeting.rank.try_into()?,
            size: meeting.size.try_into()?,
            patience_s: patience.as_secs().try_into()?,
        };
        let mut gloo = ptr::null_mut();
        // SAFETY: the strings outlive the call, and the layout is that of C++'s `Meeting`.
        unsafe { playtrace_gloo_join(&arguments, &mut gloo) }.checked()?;
        Ok(Self(gloo))
    }

    /// In place. It fails at once if a process has ended, and after `patience` if one hangs.
    pub fn sum(&self, values: &Tensor, patience: Duration) -> Result<()> {
        let patience_s = patience.as_secs().try_into()?;
        // SAFETY: the group is ours until we are dropped, and the tensor is borrowed for the call.
        unsafe { playtrace_gloo_sum(self.0, pointer(values), patience_s) }.checked()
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
        // SAFETY: it is ours, and is not used again.
        unsafe { playtrace_gloo_leave(self.0) }
    }
}
