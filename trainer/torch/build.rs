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
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        // The C++ only passes arguments on, and libtorch's headers are slow to optimise.
        .opt_level(0)
        .warnings(false)
        .define("USE_C10D_GLOO", None)
        .includes([stand_ins, "cpp".into(), PathBuf::from(libtorch).join("include")])
        .file("cpp/calls.cpp")
        .compile("playtrace_calls");
    Ok(())
}
