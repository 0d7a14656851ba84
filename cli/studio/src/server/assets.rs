//! The files of `web/`, which are embedded in the executable.

#[derive(rust_embed::Embed)]
#[folder = "web"]
struct Web;

pub fn text(path: &str) -> Option<String> {
    String::from_utf8(Web::get(path)?.data.into()).ok()
}

/// Returns `None` for a kind of file that is not served, such as the type declarations.
pub fn media_type(path: &str) -> Option<&'static str> {
    match path.rsplit('.').next()? {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}
