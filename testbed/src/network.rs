//! Keeping a program that listens off the network.

use std::{path::Path, process::Command};

const IN_OWN_NETWORK: [&str; 6] =
    ["--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"];

/// In a network with only loopback. Where namespaces are not allowed, it runs as it is, so tell it
/// to keep to loopback as well.
pub fn isolated(program: &Path) -> Command {
    let unshare = |program: &Path| {
        let mut command = Command::new("unshare");
        command.args(IN_OWN_NETWORK).arg(program);
        command
    };
    let is_allowed = unshare("true".as_ref()).output().is_ok_and(|output| output.status.success());
    if is_allowed { unshare(program) } else { Command::new(program) }
}
