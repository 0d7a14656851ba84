//! `inspect --html`: the overview's modules, style and data in one page.

use std::path::{MAIN_SEPARATOR, Path};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use playtrace_schemas::folder::{self, FolderKind};
use serde_json::{Map, json};

use crate::{assets, corpus, places::Places};

const MODULES: [&str; 7] =
    ["report.js", "notices.js", "overview.js", "bars.js", "parts.js", "format.js", "dom.js"];

pub fn report(path: &Path) -> Result<String> {
    folder::expect(
        path,
        FolderKind::Corpus,
        "--html is for a corpus, as made by `playtrace curate`",
    )?;
    let place = Places::open(&[path.into()])?.list().pop().context("the corpus is gone")?;
    corpus::survey::complete(&place, &*corpus::manifest(&place)?);
    let overview = corpus::overview::of(&place)?;
    let mut motion = corpus::overview::motion(&place)?;
    let status = corpus::status::read(&place)?;
    // The page is sent to others, so its warnings name files as within the corpus.
    let folder = format!("{}{MAIN_SEPARATOR}", place.folder.display());
    for fault in &mut motion.coverage.faults {
        *fault = fault.replace(&folder, "");
    }
    // With no "<", users' text cannot end the element that holds it.
    let data =
        json!({"name": place.name, "overview": overview, "motion": motion, "status": status})
            .to_string()
            .replace('<', "\\u003c");

    let asset = |name| assets::named(name).expect("it is embedded");
    let inline = |name| {
        // A module from a data: URL has no folder, so the import map names its neighbours.
        let source = BASE64_STANDARD.encode(asset(name).replace("from \"./", "from \""));
        (String::from(name), format!("data:text/javascript;base64,{source}").into())
    };
    let (imports, style) =
        (json!({"imports": Map::from_iter(MODULES.map(inline))}), asset("page.css"));
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; script-src data: 'unsafe-inline'; style-src 'unsafe-inline'">
<title>playtrace</title>
<style>{style}</style>
<script type="application/json" id="data">{data}</script>
<script type="importmap">{imports}</script>
<script type="module">import "report.js";</script>
<main><noscript>This page needs JavaScript, though no network.</noscript></main>
</html>
"#
    ))
}
