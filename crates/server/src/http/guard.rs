//! Who may run SQL over HTTP. Every request for SQL or for the console passes [`admit`] first.
//!
//! A browser sends requests for any site that it shows. Such a request either names that site as its Origin, or, if the
//! site has pointed its own DNS name at this server, as its Host.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use freshet_value::{Error, Result, SqlState};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// `names` are those that the server answers to, besides `localhost` and IP addresses.
pub async fn admit(State(names): State<Arc<[String]>>, request: Request, next: Next) -> Response {
    let response = match check(request.headers(), &names) {
        Ok(()) => next.run(request).await,
        Err(error) => super::sql::refusal(StatusCode::FORBIDDEN, error),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (headers, response).into_response()
}

fn check(headers: &HeaderMap, names: &[String]) -> Result<()> {
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let host = text(header::HOST).unwrap_or_default();
    if !host.parse().is_ok_and(|host: Authority| is_ours(host.host(), names)) {
        return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("this server is not known as \"{host}\""))
            .with_hint("Use its IP address, or start it with --http-host and the name."));
    }
    let is_same = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(&host));
    match text(header::ORIGIN) {
        Some(origin) if !is_same(&origin) => {
            Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("pages of \"{origin}\" may not use this server")))
        }
        _ => Ok(()),
    }
}

fn is_ours(host: &str, names: &[String]) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.eq_ignore_ascii_case("localhost")
        || names.iter().any(|name| name.eq_ignore_ascii_case(host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_and_pages_are_admitted() {
        let cases = [
            ("127.0.0.1:6876", None, true),
            ("[::1]:6876", Some("http://[::1]:6876"), true),
            ("localhost:6876", Some("http://localhost:6876"), true),
            ("DB.example", Some("https://db.example"), true),
            ("localhost:6876", Some("http://localhost:3000"), false),
            ("localhost:6876", Some("null"), false),
            ("other.example:6876", Some("http://other.example:6876"), false),
            ("127.0.0.1.other.example", None, false),
            ("", None, false),
        ];
        for (host, origin, admitted) in cases {
            let mut headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
            assert_eq!(check(&headers, &["db.example".into()]).is_ok(), admitted, "{host} {origin:?}");
        }
    }
}
