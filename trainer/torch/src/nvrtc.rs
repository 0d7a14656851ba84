//! Compiles the fused kernels for a GPU at run time, and launches them through CUDA's driver.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    ptr::{null, null_mut},
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use libloading::Library;

use crate::cuda_symbol;

const SOURCE: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.h"));
const NVRTC: [&str; 2] = match cfg!(windows) {
    true => ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"],
    false => ["libnvrtc.so.13", "libnvrtc.so.12"],
};
const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// This is in `libtorch_cuda`.
pub const STREAM_SYMBOL: &str = "aoti_torch_get_current_cuda_stream";
/// These attributes are the major and the minor number of a GPU's compute capability.
const CAPABILITY: [c_int; 2] = [75, 76];
const WARP: c_uint = 32;
const UNITS_PER_BLOCK: c_uint = 4;
/// This is `WARPS` in `blocks.h`.
const WARPS_OF_BLOCK_UNIT: c_uint = 32;

type Handle = *mut c_void;

/// Calls a C function of a library, with the arguments' types spelled out, and fails unless it
/// returns zero.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let function = $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name));
        function.map_err(anyhow::Error::from).and_then(|function| {
            let status = function($($argument),*);
            ensure!(status == 0, "{} gave error {status}", stringify!($name));
            Ok(())
        })
    }};
}

/// Returns the kernels' machine code for an architecture, such as 90 for an H100. It needs no GPU.
pub fn compile_kernels(architecture: i32) -> Result<Vec<u8>> {
    let source = CString::new(SOURCE)?;
    let target = CString::new(format!("--gpu-architecture=sm_{architecture}"))?;
    let options = [target.as_ptr(), c"--std=c++17".as_ptr()];
    let mut program = null_mut();
    let mut size = 0;
    // SAFETY: these are the signatures in nvrtc.h, and each buffer has the size that NVRTC gave.
    unsafe {
        let nvrtc = Library::new(NVRTC[0]).or_else(|_| Library::new(NVRTC[1]));
        let nvrtc = Box::leak(Box::new(nvrtc.context("NVRTC was not found beside libtorch")?));
        call!(nvrtc, nvrtcCreateProgram(
            &mut program => *mut Handle, source.as_ptr() => *const c_char,
            c"kernels.cu".as_ptr() => *const c_char, 0 => c_int,
            null() => *const *const c_char, null() => *const *const c_char
        ))?;
        let compiled = call!(nvrtc, nvrtcCompileProgram(
            program => Handle, options.len() as c_int => c_int, options.as_ptr() => *const *const c_char
        ));
        call!(nvrtc, nvrtcGetProgramLogSize(program => Handle, &mut size => *mut usize))?;
        let mut log = vec![0; size];
        call!(nvrtc, nvrtcGetProgramLog(program => Handle, log.as_mut_ptr() => *mut u8))?;
        compiled.context(CStr::from_bytes_until_nul(&log)?.to_string_lossy().trim().to_owned())?;

        call!(nvrtc, nvrtcGetCUBINSize(program => Handle, &mut size => *mut usize))?;
        let mut code = vec![0; size];
        call!(nvrtc, nvrtcGetCUBIN(program => Handle, code.as_mut_ptr() => *mut u8))?;
        call!(nvrtc, nvrtcDestroyProgram(&mut program => *mut Handle))?;
        Ok(code)
    }
}

/// The kernels, loaded on one GPU until the process ends.
struct Module {
    driver: Library,
    context: Handle,
    module: Handle,
    current_stream: unsafe extern "C" fn(c_int, *mut Handle) -> c_int,
}

// SAFETY: CUDA's handles may be used from any thread.
unsafe impl Send for Module {}

impl Module {
    fn load(gpu: c_int) -> Result<Self> {
        let [mut context, mut module] = [null_mut(); 2];
        let mut device = 0;
        let mut capability = [0; 2];
        // SAFETY: these are the signatures in cuda.h and shim.h, and libtorch has started the driver.
        unsafe {
            let driver = Library::new(DRIVER)?;
            call!(driver, cuDeviceGet(&mut device => *mut c_int, gpu => c_int))?;
            for (value, attribute) in capability.iter_mut().zip(CAPABILITY) {
                call!(driver, cuDeviceGetAttribute(value => *mut c_int, attribute => c_int, device => c_int))?;
            }
            let code = compile_kernels(10 * capability[0] + capability[1])?;
            // libtorch, too, works in the GPU's primary context.
            call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, device => c_int))?;
            call!(driver, cuCtxSetCurrent(context => Handle))?;
            call!(driver, cuModuleLoadData(&mut module => *mut Handle, code.as_ptr() => *const u8))?;
            let current_stream = std::mem::transmute::<
                *const c_void,
                unsafe extern "C" fn(c_int, *mut Handle) -> c_int,
            >(cuda_symbol(STREAM_SYMBOL)?);
            Ok(Self { driver, context, module, current_stream })
        }
    }
}

/// Queues a kernel on libtorch's current stream. The first call compiles all kernels.
///
/// # Safety
///
/// `arguments` must be the kernel's, with addresses on that GPU.
pub(crate) unsafe fn launch(
    gpu: usize,
    name: &CStr,
    arguments: &[i64],
    units: i64,
    is_in_blocks: bool,
) -> Result<()> {
    static MODULES: Mutex<BTreeMap<c_int, Module>> = Mutex::new(BTreeMap::new());
    let gpu = gpu as c_int;
    let mut modules = MODULES.lock().expect("nothing panics while it is locked");
    let Module { driver, context, module, current_stream } = match modules.get(&gpu) {
        Some(loaded) => loaded,
        None => modules.entry(gpu).or_insert(Module::load(gpu)?),
    };
    let count = c_uint::try_from(units)?;
    let (blocks, warps) = match is_in_blocks {
        true => (count, WARPS_OF_BLOCK_UNIT),
        false => (count.div_ceil(UNITS_PER_BLOCK), UNITS_PER_BLOCK),
    };
    let parameters = [arguments.as_ptr(), &raw const units];
    let [mut function, mut stream] = [null_mut(); 2];
    // SAFETY: these are the signatures in cuda.h, and the driver copies the parameters at once.
    unsafe {
        ensure!(current_stream(gpu, &mut stream) == 0, "libtorch gave no current stream");
        // A thread that has not called CUDA yet has no context.
        call!(driver, cuCtxSetCurrent(*context => Handle))?;
        call!(driver, cuModuleGetFunction(
            &mut function => *mut Handle, *module => Handle, name.as_ptr() => *const c_char
        ))?;
        call!(driver, cuLaunchKernel(
            function => Handle,
            blocks => c_uint, 1 => c_uint, 1 => c_uint,
            WARP => c_uint, warps => c_uint, 1 => c_uint,
            0 => c_uint, stream => Handle,
            parameters.as_ptr() => *const *const i64, null() => *const c_void
        ))
    }
}
