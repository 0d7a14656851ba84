//! Compiles the C++ that calls libtorch.

use std::{env, fs, io, path::PathBuf};

/// libtorch includes these headers and does not ship them, so `cpp/stand_in.h` takes their place.
const ABSENT_HEADERS: [&str; 6] = [
    "gloo/algorithm.h",
    "gloo/common/error.h",
    "gloo/context.h",
    "gloo/rendezvous/store.h",
    "gloo/transport/device.h",
    "torch/csrc/distributed/c10d/logger.hpp",
];

const SOURCES: [&str; 4] = ["calls.cpp", "autograd.cpp", "graph.cpp", "trace.cpp"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    println!("cargo::rerun-if-changed=cpp");
    let libtorch = env::var_os("LIBTORCH")
        .expect("run scripts/setup, or set LIBTORCH to the `torch` folder of PyTorch 2.11");
    let stand_ins = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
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
