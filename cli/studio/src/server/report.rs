//! `inspect --html`: the overview's modules, style sheet and data in one page.

use std::path::{MAIN_SEPARATOR, Path};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use playtrace_schemas::folder::{self, FolderKind};
use serde_json::{Map, Value, json};

use super::assets;
use crate::{
    catalog::Catalog,
    corpus::{apply, overview},
};

/// The overview of the corpus or the subset at `path`, as an HTML page that needs no other file.
pub fn report(path: &Path) -> Result<String> {
    let remedy = "--html is for a corpus, as made by `playtrace curate`";
    if FolderKind::detect(path)? != FolderKind::Subset {
        folder::expect(path, FolderKind::Corpus, remedy)?;
    }
    let item = Catalog::open(&[path.into()])?.list().pop().context("the corpus is gone")?;
    let corpus = item.corpus()?;
    corpus.summaries.read_all(&*corpus.reader.manifest()?);
    let overview = overview::read(corpus)?;
    let mut motion = overview::motion(corpus)?;
    let status = apply::status(corpus)?;
    // The page is sent to other people, so the corpus's location is redacted from its warnings.
    let location = format!("{}{MAIN_SEPARATOR}", corpus.reader.folder.path.display());
    for fault in &mut motion.coverage.faults {
        *fault = fault.replace(&location, "");
    }
    let data = json!({"name": item.name, "overview": overview, "motion": motion, "status": status});
    // Escaping "<" keeps users' text from ending the element that holds it.
    let data = data.to_string().replace('<', "\\u003c");
    let mut modules = Map::new();
    inline_module("report.js", &mut modules);
    let imports = json!({"imports": modules});
    let style = assets::text("styles/page.css").expect("the style sheet is embedded");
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

/// Adds a module, and all that it imports, to an import map as data: URLs. Such a module has no
/// folder, so its relative imports are rewritten as paths within `web/`, which are the map's keys.
fn inline_module(path: &str, modules: &mut Map<String, Value>) {
    let original = assets::text(path).expect("every module is embedded");
    let mut source = original.clone();
    for (relative, _) in original.split("from \"").skip(1).filter_map(|rest| rest.split_once('"')) {
        let mut parts: Vec<_> = path.split('/').collect();
        parts.truncate(parts.len() - 1 - relative.matches("../").count());
        parts.push(relative.trim_start_matches(['.', '/']));
        let imported = parts.join("/");
        source = source.replace(&format!("{relative:?}"), &format!("{imported:?}"));
        inline_module(&imported, modules);
    }
    let url = format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(source));
    modules.insert(path.into(), url.into());
}
