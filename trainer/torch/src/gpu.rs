//! Asks libtorch and CUDA's driver about a GPU's name, abilities and memory.

use std::ffi::{CStr, c_int};

use anyhow::{Result, ensure};
use libloading::Library;

use crate::Status;

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const AMPERE: c_int = 8;

unsafe extern "C" {
    safe fn playtrace_set_gpu(gpu: c_int) -> Status;
    safe fn playtrace_release_gpu_memory() -> Status;
    safe fn playtrace_gpu_memory(gpu: c_int, total: &mut u64, peak: &mut u64) -> Status;
}

/// A GPU, by its index among those that are visible. A kernel must have run on it already.
#[derive(Clone, Copy)]
pub struct Gpu(pub usize);

impl Gpu {
    /// Makes this GPU the calling thread's current one.
    pub fn make_current(self) -> Result<()> {
        playtrace_set_gpu(self.0 as c_int).check()
    }

    /// Returns the GPU's total bytes, and the most that our tensors have taken.
    pub fn memory(self) -> Result<[u64; 2]> {
        let [mut total, mut peak] = [0; 2];
        playtrace_gpu_memory(self.0 as c_int, &mut total, &mut peak).check()?;
        Ok([total, peak])
    }

    /// Frees the memory that libtorch keeps for later tensors.
    pub fn release_memory(self) -> Result<()> {
        playtrace_release_gpu_memory().check()
    }

    pub fn name(self) -> Result<String> {
        type GetName = unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int;
        let (driver, device) = self.driver_and_handle()?;
        let mut name = [0; 256];
        // SAFETY: that is its signature.
        check(unsafe {
            let get = driver.get::<GetName>(b"cuDeviceGetName")?;
            get(name.as_mut_ptr(), name.len() as c_int, device)
        })?;
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    }

    /// GPUs before Ampere only emulate bf16, slowly.
    pub fn has_bf16(self) -> Result<bool> {
        type GetAttribute = unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int;
        let (driver, device) = self.driver_and_handle()?;
        let mut generation = 0;
        // SAFETY: that is its signature.
        check(unsafe {
            let get = driver.get::<GetAttribute>(b"cuDeviceGetAttribute")?;
            get(&mut generation, COMPUTE_CAPABILITY_MAJOR, device)
        })?;
        Ok(generation >= AMPERE)
    }

    fn driver_and_handle(self) -> Result<(Library, c_int)> {
        type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
        let mut device = 0;
        // SAFETY: libtorch has loaded and started the driver already.
        let driver = unsafe { Library::new(DRIVER) }?;
        // SAFETY: that is its signature.
        check(unsafe { driver.get::<Get>(b"cuDeviceGet")?(&mut device, self.0 as c_int) })?;
        Ok((driver, device))
    }
}

fn check(result: c_int) -> Result<()> {
    ensure!(result == 0, "CUDA's driver gave error {result}");
    Ok(())
}
