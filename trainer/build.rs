//! Lets executables and tests find the libtorch that they were built against.

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    let libtorch = std::env::var_os("LIBTORCH").and_then(|path| std::fs::canonicalize(path).ok());
    if let Some(libtorch) = libtorch.filter(|_| std::env::var_os("CARGO_CFG_UNIX").is_some()) {
        // The path is a RUNPATH, which LD_LIBRARY_PATH overrides. `-Xlinker` keeps commas in the path whole.
        let rpath = format!("-rpath={}", libtorch.join("lib").display());
        for argument in ["-Wl,--enable-new-dtags", "-Xlinker", &rpath] {
            println!("cargo::rustc-link-arg={argument}");
        }
    }
}
