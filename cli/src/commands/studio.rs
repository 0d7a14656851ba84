//! `playtrace studio`.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::Result;
use clap::Args;
use playtrace_cli::{
    output::{self, Format},
    stop_flag,
};
use playtrace_studio::Studio;

#[derive(Args)]
pub struct StudioArgs {
    /// Recordings, corpora, runs, or folders that contain them; nothing outside them is served. CORPUS@NAME serves the corpus, and opens at that subset
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The address to listen on; on any but loopback, the access token and the footage cross the network unencrypted
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port to listen on [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Also open the address in your browser
    #[arg(long)]
    open: bool,
}

pub fn run(args: &StudioArgs, format: Format) -> Result<()> {
    let studio = Studio::bind(&args.paths, SocketAddr::new(args.host, args.port.unwrap_or(0)))?;
    let url = studio.url();
    let stop = stop_flag()?;
    format.print(&BTreeMap::from([("url", &url)]), |_| url.clone())?;
    if !args.host.is_loopback() {
        output::say("warning: the network can read all that is sent; an SSH tunnel is safer");
    }
    output::say(
        "Open that address in a browser; it includes the access token. Ctrl-C stops the studio.",
    );
    if args.open && open::that_detached(&url).is_err() {
        output::say("warning: no browser could be started; copy the address into one");
    }
    studio.serve(&stop)
}
