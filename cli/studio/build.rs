//! Rebuilds the crate when a file is added to `web/`, which `rust-embed` would not notice.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
