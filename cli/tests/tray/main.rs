//! The tray app on a real tray, with real games and a real S3 server. `scripts/test-tray` runs this.
//!
//! If `PLAYTRACE_SCREENSHOTS` names a folder, a picture of each state is saved there.

mod evening;
mod uploads;
mod windows;

use std::sync::{Arc, Mutex, Weak};

use playtrace_testbed::{BucketServer, Page};
use serde_json::json;

const PLAYTRACE: &str = env!("CARGO_BIN_EXE_playtrace");

/// The tests that run at one time share a server, since it takes long to start.
fn bucket_server() -> Arc<BucketServer> {
    static SHARED: Mutex<Weak<BucketServer>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    let server = shared.upgrade().unwrap_or_else(|| BucketServer::start().unwrap().into());
    *shared = Arc::downgrade(&server);
    server
}

/// Agrees on the first-run page, and chooses the open window that has `title` in its title.
fn consent(page: &Page, title: Option<&str>, allows_automatic_uploads: bool) {
    let chosen = title.map(|title| {
        let windows = page.get("windows").unwrap();
        let has_title =
            |window: &&serde_json::Value| window["title"].as_str().unwrap().contains(title);
        windows.as_array().unwrap().iter().find(has_title).expect("the game is offered")["profile"]
            .clone()
    });
    let answers = json!({
        "terms": page.get("setup").unwrap()["terms"], "tester": "Zoé", "games": chosen.as_slice(),
        "allows_audio": true, "allows_automatic_uploads": allows_automatic_uploads, "starts_at_login": true,
    });
    page.post("consent", &answers).unwrap();
}
