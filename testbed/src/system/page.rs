//! Asks the studio's server what one of its pages would ask.

use anyhow::{Result, ensure};
use serde_json::Value;
use ureq::{Agent, Body, http::Response};

/// Returns an HTTP client that ignores any proxy, and takes no status for a failure.
pub fn loopback_agent() -> Agent {
    Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

/// A page that a browser was told to open.
pub struct Page {
    pub address: String,
}

impl Page {
    pub fn get(&self, route: &str) -> Result<Value> {
        read_json(loopback_agent().get(self.api(route)).call()?)
    }

    pub fn post(&self, route: &str, body: &Value) -> Result<Value> {
        let request = loopback_agent().post(self.api(route)).content_type("application/json");
        read_json(request.send(body.to_string())?)
    }

    fn api(&self, route: &str) -> String {
        format!("{}api/{route}", self.address.split('#').next().unwrap_or_default())
    }
}

fn read_json(mut reply: Response<Body>) -> Result<Value> {
    let text = reply.body_mut().read_to_string()?;
    ensure!(reply.status().is_success(), "{text}");
    Ok(serde_json::from_str(&text)?)
}
