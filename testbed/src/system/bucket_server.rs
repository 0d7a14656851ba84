//! SeaweedFS on loopback, as a real S3 server with the bucket `play`.

use std::{
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{page::loopback_agent, process::wait_for};

const LOOPBACK: &str = "127.0.0.1";
const CREDENTIALS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test-key"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];

pub struct BucketServer {
    process: Child,
    filer: String,
    endpoint: String,
    _folder: TempDir,
}

impl BucketServer {
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut command = Command::new("weed");
        command.args(["server", "-s3", "-dir=.", "-s3.port.iceberg=0", "-master.telemetry=false"]);
        command.args(["-master.raftHashicorp", "-master.volumeSizeLimitMB=64", "-volume.max=32"]);
        command.arg("-volume.minFreeSpace=100MiB");
        command.args(["ip", "ip.bind", "s3.ip.bind"].map(|name| format!("-{name}={LOOPBACK}")));
        let mut listeners = Vec::new();
        let mut free_port = |option: String| {
            listeners.push(TcpListener::bind((LOOPBACK, 0))?);
            let port = listeners[listeners.len() - 1].local_addr()?.port();
            command.arg(format!("-{option}={port}"));
            anyhow::Ok(format!("http://{LOOPBACK}:{port}"))
        };
        let mut urls = Vec::new();
        for part in ["filer", "s3", "master", "volume"] {
            urls.push(free_port(format!("{part}.port"))?);
            free_port(format!("{part}.port.grpc"))?;
        }
        drop(listeners);
        command.current_dir(&folder).envs(CREDENTIALS).stdout(Stdio::null()).stderr(Stdio::null());
        let process =
            command.spawn().context("cannot start weed; scripts/test-tray installs it")?;
        let server =
            Self { process, filer: urls.remove(0), endpoint: urls.remove(0), _folder: folder };
        // The server answers some seconds before it can store anything.
        let agent = loopback_agent();
        let probe = format!("{}/buckets/play/ready", server.filer);
        wait_for("SeaweedFS", || {
            let is_up = |url| agent.get(url).call().is_ok();
            Ok(is_up(&server.endpoint)
                && agent
                    .put(&probe)
                    .send(&[0; 4096])
                    .is_ok_and(|reply| reply.status().is_success()))
        })?;
        Ok(server)
    }

    /// Returns the `[upload]` table of a team's settings, for a folder of the bucket.
    pub fn settings(&self, folder: &str) -> String {
        let [(_, id), (_, secret)] = CREDENTIALS;
        format!(
            "[upload]\nto = 's3://play/{folder}'\nendpoint = '{}'\naccess_key_id = '{id}'\n\
             secret_access_key = '{secret}'\n",
            self.endpoint
        )
    }

    /// Makes `command` use this server for its `s3://` addresses.
    pub fn connect<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("AWS_ENDPOINT_URL", &self.endpoint).envs(CREDENTIALS)
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        let reply = loopback_agent().get(format!("{}/buckets/play/{name}", self.filer)).call()?;
        Ok(reply.status().is_success())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let reply =
            loopback_agent().delete(format!("{}/buckets/play/{name}", self.filer)).call()?;
        anyhow::ensure!(reply.status().is_success(), "SeaweedFS kept {name}");
        Ok(())
    }

    /// Replaces an object's content behind playtrace's back.
    pub fn overwrite(&self, name: &str, content: &[u8]) -> Result<()> {
        let reply =
            loopback_agent().put(format!("{}/buckets/play/{name}", self.filer)).send(content)?;
        anyhow::ensure!(reply.status().is_success(), "SeaweedFS refused {name}");
        Ok(())
    }
}

impl Drop for BucketServer {
    /// SeaweedFS takes half a minute to end in good order.
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
