//! The built console. `./x console` makes these files from `console/`; they are committed, so that building the
//! binary needs no Node.js. They are embedded here, in the last crate, so that a change to them recompiles no other.

use freshet_server::Asset;

macro_rules! asset {
    ($name:literal, $content_type:literal) => {
        Asset { name: $name, content_type: $content_type, gzipped: include_bytes!(concat!("../assets/", $name, ".gz")) }
    };
}

pub const ASSETS: &[Asset] = &[
    asset!("index.html", "text/html; charset=utf-8"),
    asset!("console.js", "text/javascript; charset=utf-8"),
    asset!("console.css", "text/css; charset=utf-8"),
    asset!("inter.woff2", "font/woff2"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("licenses.txt", "text/plain; charset=utf-8"),
];
