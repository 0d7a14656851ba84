//! `studio`, and the page that `inspect --html` takes from it.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use clap::Args;
use playtrace_cli::{
    output::{self, Format},
    stop_flag,
};
use playtrace_schemas::document::write_atomically;
use playtrace_studio::Studio;

#[derive(Args)]
pub struct StudioArgs {
    /// Recordings, corpora, runs, or folders with some; nothing outside them is served
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The address to listen on; beyond this machine, the token and the footage travel unencrypted
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Also open the address in your browser
    #[arg(long)]
    open: bool,
}

pub fn serve(args: &StudioArgs, format: Format) -> Result<()> {
    let studio = Studio::bind(&args.paths, SocketAddr::new(args.host, args.port.unwrap_or(0)))?;
    let (url, stop) = (studio.url(), stop_flag()?);
    format.print(&BTreeMap::from([("url", &url)]), |_| url.clone())?;
    if !args.host.is_loopback() {
        output::say("warning: the network can read all that is sent; an SSH tunnel is safer");
    }
    output::say("Open that address, which is the key to it. Ctrl-C stops the studio.");
    if args.open && open::that_detached(&url).is_err() {
        output::say("warning: no browser could be started; copy the address into one");
    }
    studio.serve(&stop)
}

/// Into `file`, or else to stdout.
pub fn report(corpus: &Path, file: Option<&Path>, format: Format) -> Result<()> {
    let Some(file) = file else {
        let html = playtrace_studio::report(corpus)?;
        return format.print(&BTreeMap::from([("html", &html)]), |_| html.clone());
    };
    let is_page =
        |end: &std::ffi::OsStr| ["html", "htm"].iter().any(|it| end.eq_ignore_ascii_case(it));
    ensure!(
        !file.exists() || file.is_file() && file.extension().is_some_and(is_page),
        "{} exists, and is no web page; give --html a new file",
        file.display()
    );
    let html = playtrace_studio::report(corpus)?;
    write_atomically(file, |partial| Ok(fs_err::write(partial, html)?))?;
    let name = file.display().to_string();
    format.print(&BTreeMap::from([("file", &name)]), |_| name.clone())
}
