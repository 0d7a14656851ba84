//! Loads libtorch's CUDA library, and the NVIDIA libraries that `import torch` loads with it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use libloading::Library;

/// Each library, and the wheel that has it under CUDA 12. A library comes after those that it needs,
/// so that none is taken from another CUDA on the machine. `libtorch_cpu` has loaded CUDA's runtime
/// and CUPTI already.
const NVIDIA_LIBRARIES: [(&str, &str); 14] = [
    ("nvrtc-builtins", "cuda_nvrtc"),
    ("nvrtc", "cuda_nvrtc"),
    ("nvJitLink", "nvjitlink"),
    ("cublasLt", "cublas"),
    ("cublas", "cublas"),
    ("cudnn", "cudnn"),
    ("cufft", "cufft"),
    ("curand", "curand"),
    ("cusparse", "cusparse"),
    ("cusparseLt", "cusparselt"),
    ("cusolver", "cusolver"),
    ("nccl", "nccl"),
    ("nvshmem_host", "nvshmem"),
    ("cufile", "cufile"),
];

/// Makes CUDA available to libtorch. It needs no GPU, and must precede the first question about one.
///
/// No symbol of `libtorch_cuda` is named, so the linker drops it, and libtorch would report no GPU on
/// any machine. NVRTC and its built-ins are opened later by name alone, and the wheels keep them
/// where the dynamic linker does not look. Without them, cuDNN's attention and the fused kernels fail.
pub fn load_cuda() -> Result<()> {
    for path in libraries_to_preload() {
        // PyTorch, too, goes on without such a library. Whatever needs it will say so.
        let _ = load_permanently(&path);
    }
    load_permanently(libloading::library_filename("torch_cuda").as_ref())
}

/// Unloading a library would leave the kernels that it has registered dangling.
fn load_permanently(path: &Path) -> Result<()> {
    // SAFETY: these libraries' initialisers only register kernels.
    let library = unsafe { Library::new(path) };
    library.map(std::mem::forget).map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn libraries_to_preload() -> Vec<PathBuf> {
    use std::{
        ffi::{CStr, OsStr, c_int, c_void},
        os::unix::ffi::OsStrExt,
    };

    use libloading::os::unix::{Library, RTLD_LAZY};

    const RTLD_NOLOAD: c_int = 4;
    const RTLD_DI_ORIGIN: c_int = 6;
    const PATH_MAX: usize = 4096;
    unsafe extern "C" {
        fn dlinfo(library: *mut c_void, request: c_int, answer: *mut u8) -> c_int;
    }
    // SAFETY: with this flag, no library is loaded.
    let loaded = |name: &str| unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD) }.ok();
    let cuda =
        [13, 12].into_iter().find(|major| loaded(&format!("libcudart.so.{major}")).is_some());
    let (Some(cuda), Some(libtorch)) = (cuda, loaded("libtorch_cpu.so")) else { return Vec::new() };
    let mut folder = [0; PATH_MAX];
    // SAFETY: the answer is a path, which stays empty on failure.
    unsafe { dlinfo(libtorch.into_raw(), RTLD_DI_ORIGIN, folder.as_mut_ptr()) };
    let folder = CStr::from_bytes_until_nul(&folder).unwrap_or_default();
    nvidia_libraries(OsStr::from_bytes(folder.to_bytes()).as_ref(), cuda)
}

/// On Windows, all libraries are in libtorch's own folder, which is on the `PATH`.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn libraries_to_preload() -> Vec<PathBuf> {
    Vec::new()
}

/// Returns the NVIDIA libraries that go with the libtorch in the folder `lib`, in the order to load
/// them. `cuda` is the major version of CUDA that this libtorch was built for.
pub fn nvidia_libraries(lib: &Path, cuda: u32) -> Vec<PathBuf> {
    let wheels = lib.join("../../nvidia");
    let find = |&(name, wheel): &(&str, &str)| {
        // From CUDA 13 on, most wheels share a folder. A Python may hold both generations. In
        // libtorch's zip archive and under conda, the libraries are beside libtorch.
        let [shared, own] = [&format!("cu{cuda}"), wheel].map(|name| wheels.join(name).join("lib"));
        [&shared, &own, lib].into_iter().find_map(|folder| versioned_library(folder, name))
    };
    NVIDIA_LIBRARIES.iter().filter_map(find).collect()
}

/// Finds a file such as `libnvrtc.so.13`.
fn versioned_library(folder: &Path, name: &str) -> Option<PathBuf> {
    let prefix = format!("lib{name}.so.");
    let is_version = |text: &str| text.split('.').all(|number| number.parse::<u32>().is_ok());
    let is_wanted = |file: &str| file.strip_prefix(&prefix).is_some_and(is_version);
    let files = fs::read_dir(folder).ok()?.flatten();
    files
        .filter(|file| file.file_name().to_str().is_some_and(is_wanted))
        .map(|file| file.path())
        .min()
}
