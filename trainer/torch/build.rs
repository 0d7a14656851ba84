//! Compiles the C++ that calls libtorch.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

/// libtorch includes these headers and does not ship them, so `cpp/stand_in.h` takes their place.
const ABSENT_HEADERS: [&str; 6] = [
    "gloo/algorithm.h",
    "gloo/common/error.h",
    "gloo/context.h",
    "gloo/rendezvous/store.h",
    "gloo/transport/device.h",
    "torch/csrc/distributed/c10d/logger.hpp",
];

const SOURCES: [&str; 8] = [
    "collectives.cpp",
    "gradients.cpp",
    "calls.cpp",
    "autograd.cpp",
    "graph.cpp",
    "trace.cpp",
    "attention.cpp",
    "profiler.cpp",
];

/// These files in `kernels/` become one source, for the CPU here and for a GPU at run time.
const KERNELS: [&str; 6] =
    ["prelude.h", "add_norm.h", "norm_rope.h", "rope.h", "blocks.h", "decoding.h"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    println!("cargo::rerun-if-changed=cpp");
    let libtorch = env::var_os("LIBTORCH")
        .expect("run scripts/setup, or set LIBTORCH to the `torch` folder of PyTorch 2.11");
    let stand_ins = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    compile_kernels(&stand_ins)?;
    for header in ABSENT_HEADERS {
        let path = stand_ins.join(header);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, "#include \"stand_in.h\"\n")?;
    }
    // libtorch's headers take most of the time, so all files that need them are compiled as one.
    let unit = stand_ins.join("unit.cpp");
    fs::write(&unit, String::from_iter(SOURCES.map(|file| format!("#include \"{file}\"\n"))))?;
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        // The C++ only passes arguments on, and libtorch's headers are slow to optimise.
        .opt_level(0)
        .warnings(false)
        // Some of libtorch's classes have more fields in a debug build, which its wheels are not.
        .define("NDEBUG", None)
        .define("USE_C10D_GLOO", None)
        .includes([stand_ins, "cpp".into(), PathBuf::from(libtorch).join("include")])
        .file(unit)
        .compile("playtrace_calls");
    Ok(())
}

fn compile_kernels(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=kernels");
    let sources = KERNELS.map(|file| fs::read_to_string(Path::new("kernels").join(file)));
    fs::write(out.join("kernels.h"), sources.into_iter().collect::<io::Result<String>>()?)?;
    let mut build = cc::Build::new();
    // These let the compiler reorder a sum, and so vectorise it. NaN and infinity still propagate.
    // GCC warns about the first without the others, so `flag_if_supported` would drop it.
    if !build.get_compiler().is_like_msvc() {
        build.flags(["-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"]);
        build.flag("-fno-math-errno");
    }
    build.cpp(true).std("c++17").opt_level(3).include(out).file("kernels/cpu.cpp");
    build.compile("playtrace_kernels");
    Ok(())
}
