//! The console's files. Its pages are all one document, so any path that could be a page's gets that.

use std::hash::{DefaultHasher, Hasher};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};

/// The document, and the paths of its pages.
const DOCUMENT: &str = "index.html";
const PAGES: [&str; 4] = ["/", "/console", "/console/", "/console/{*page}"];

pub struct Asset {
    pub name: &'static str,
    pub content_type: &'static str,
    pub gzipped: &'static [u8],
}

pub fn routes(assets: &'static [Asset]) -> Router {
    assets.iter().fold(Router::new(), |routes, asset| match asset.name {
        DOCUMENT => PAGES.iter().fold(routes, |routes, page| routes.route(page, serve(asset))),
        name => routes.route(&format!("/assets/{name}"), serve(asset)),
    })
}

/// Names stay the same from one version to the next, so a browser is told to ask each time whether its copy is good.
fn serve(asset: &'static Asset) -> MethodRouter {
    let mut hasher = DefaultHasher::new();
    hasher.write(asset.gzipped);
    let version = format!("\"{:x}\"", hasher.finish());
    get(async move |request: HeaderMap| {
        let caching = [(header::ETAG, version.as_str()), (header::CACHE_CONTROL, "no-cache")];
        if request.get(header::IF_NONE_MATCH).is_some_and(|held| held == version.as_str()) {
            return (StatusCode::NOT_MODIFIED, caching).into_response();
        }
        let content = [(header::CONTENT_TYPE, asset.content_type), (header::CONTENT_ENCODING, "gzip")];
        (caching, content, asset.gzipped).into_response()
    })
}
