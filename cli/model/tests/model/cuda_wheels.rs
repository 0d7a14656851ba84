//! What can be shown of CUDA without a GPU. The ignored tests use the wheels that `scripts/test-twin`
//! installs.

use std::{collections::BTreeSet, env};

use libloading::Library;
use playtrace_cli::finding::Finding;
use playtrace_torch::{
    GRAPH_SYMBOLS, NCCL_SYMBOLS, STREAM_SYMBOL, compile_kernels, cuda_symbol, load_cuda,
    nvidia_libraries,
};

use super::*;

fn site_packages() -> PathBuf {
    let mut python = Command::new(env::var_os("PLAYTRACE_PYTHON").unwrap());
    python.args(["-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]);
    succeeds(&mut python).0.trim().into()
}

fn with_the_wheels(executable: impl AsRef<Path>) -> Command {
    let mut command = Command::new(executable.as_ref());
    command
        .env("LD_LIBRARY_PATH", site_packages().join("torch/lib"))
        .env("CUDA_VISIBLE_DEVICES", "");
    command
}

#[test]
fn the_libraries_are_found_in_each_layout_and_in_the_order_of_their_needs() {
    let folder = tempfile::tempdir().unwrap();
    for file in [
        "nvidia/cu13/lib/libnvrtc.so.13",
        "nvidia/cu13/lib/libnvrtc.alt.so.13",
        "nvidia/cu13/lib/libnvrtc-builtins.so.13.0",
        "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "nvidia/cuda_nvrtc/lib/libnvrtc.so.1.bak",
        "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.6",
        "nvidia/cudnn/lib/libcudnn.so.9",
        "zip/libtorch/lib/libnvrtc-builtins.so.12.8",
        "torch/lib/libtorch_cpu.so",
    ] {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let found = |lib: &str, cuda| {
        let paths = nvidia_libraries(&folder.path().join(lib), cuda);
        Vec::from_iter(paths.iter().map(|path| path.file_name().unwrap().to_str().unwrap()))
            .join(" ")
    };
    assert_eq!(found("torch/lib", 13), "libnvrtc-builtins.so.13.0 libnvrtc.so.13 libcudnn.so.9");
    assert_eq!(found("torch/lib", 12), "libnvrtc-builtins.so.12.6 libnvrtc.so.12 libcudnn.so.9");
    assert_eq!(found("zip/libtorch/lib", 12), "libnvrtc-builtins.so.12.8");
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-twin"]
fn nvrtc_compiles_our_kernels_within_our_executable() {
    let mut diagnose = with_the_wheels(env!("CARGO_BIN_EXE_playtrace-model"));
    let findings: Vec<Finding> =
        serde_json::from_str(&succeeds(diagnose.arg("diagnose")).0).unwrap();
    let [device, nvrtc] = &findings[..] else { panic!("{findings:?}") };
    assert!(!device.passed && !device.detail.contains("no usable CUDA library"), "{device:?}");
    assert!(nvrtc.passed && nvrtc.detail.contains("sm_90"), "{nvrtc:?}");
}

/// The test starts itself again, since a process keeps the libtorch that it began with.
#[test]
#[ignore = "needs PyTorch: run scripts/test-twin"]
fn nvrtc_needs_the_preloading_and_every_symbol_that_we_look_up_exists() {
    const IS_CHILD: &str = "PLAYTRACE_TEST_HAS_THE_WHEELS";
    if env::var_os(IS_CHILD).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut again = with_the_wheels(env::current_exe().unwrap());
        again.args(["--ignored", "--exact", "--nocapture", &name]).env(IS_CHILD, "1");
        return assert!(succeeds(&mut again).0.contains("1 passed"));
    }
    let nvidia = site_packages().join("nvidia");
    // SAFETY: these libraries are PyTorch's own.
    let open = |path: &Path| unsafe { Library::new(path) };
    // A CUDA toolkit on the machine would supply what the wheels hide.
    let has_toolkit = open("libnvrtc-builtins.so.13.0".as_ref()).is_ok();
    let nvrtc = open(&nvidia.join("cu13/lib/libnvrtc.so.13")).unwrap();
    if !has_toolkit {
        let failure = format!("{:#}", compile_kernels(90).unwrap_err());
        assert!(failure.contains("failed to open libnvrtc-builtins"), "{failure}");
    }

    load_cuda().unwrap();
    let driver_header = fs::read_to_string(nvidia.join("cu13/include/cuda.h")).unwrap();
    let words = words_in_the_bindings();
    let in_libtorch = [&GRAPH_SYMBOLS[..], &NCCL_SYMBOLS, &[STREAM_SYMBOL]].concat();
    assert!(words.contains("cuLaunchKernel") && words.contains("nvrtcCompileProgram"));
    for symbol in &in_libtorch {
        cuda_symbol(symbol).unwrap();
    }
    for name in &words {
        let is_from = |prefix| {
            name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
        };
        let exists = if name.starts_with("_ZN") || name.starts_with("aoti_") {
            // A long symbol is broken across lines.
            in_libtorch.iter().any(|symbol| symbol.starts_with(name))
        } else if is_from("nvrtc") {
            // SAFETY: the symbol is only looked up.
            unsafe { nvrtc.get::<*const ()>(name.as_str()).is_ok() }
        } else if is_from("cu") && name != "cuDNN" && name != "cuBLAS" {
            // There is no driver here. Its header renames a function whose signature has changed.
            driver_header.contains(&format!("CUDAAPI {name}("))
                && !driver_header.contains(&format!("#define {name} "))
                || name == "cuLaunchKernel"
                    && driver_header.contains("__CUDA_API_PTSZ(cuLaunchKernel)")
        } else {
            continue;
        };
        assert!(exists, "{name} is not in the wheels, or in no list above");
    }
}

/// Returns the words in the code of `playtrace-torch`, which names each symbol that it looks up.
fn words_in_the_bindings() -> BTreeSet<String> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../trainer/torch/src"));
    let source =
        String::from_iter(files.unwrap().flat_map(|file| fs::read_to_string(file?.path())));
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .map(Into::into)
        .collect()
}
