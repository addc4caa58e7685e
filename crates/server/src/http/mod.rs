//! The HTTP endpoint: probes, SQL as JSON, and the console.
//!
//! `sql` and `socket` each carry `message`s to and from a `conversation`. They and the `console` are behind the `guard`.

mod console;
mod conversation;
mod guard;
mod message;
mod socket;
mod sql;
mod webhook;

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use freshet_value::Result;

pub use self::console::Asset;
use crate::coordinator::Coordinator;
use crate::session::Session;

const MAX_CONCURRENT_PROBES: usize = 4;

pub fn serve(
    listener: TcpListener,
    coordinator: Arc<Coordinator>,
    metrics: Router,
    hosts: Vec<String>,
    console: &'static [Asset],
) -> Result<()> {
    listener.set_nonblocking(true)?;
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().max_blocking_threads(MAX_CONCURRENT_PROBES).build()?;
    let guarded = Router::new()
        .route("/api/sql", get(socket::upgrade).post(sql::post))
        .with_state(coordinator.clone())
        .merge(webhook::routes(coordinator.clone()))
        .merge(console::routes(console))
        .route_layer(axum::middleware::from_fn_with_state(Arc::from(hosts), guard::admit));
    let routes = Router::new()
        .route("/api/readyz", get(ready))
        .route("/api/healthz", get(health))
        .with_state(coordinator)
        .merge(metrics)
        .merge(guarded);
    let serving = async move {
        // Otherwise the second of two small events would wait for the first to be acknowledged.
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, routes).await
    };
    crate::spawn("http", move || {
        if let Err(error) = runtime.block_on(serving) {
            tracing::error!("the HTTP endpoint stopped: {error}");
        }
    })?;
    Ok(())
}

/// This endpoint starts after the SQL one.
async fn ready() -> &'static str {
    "ready\n"
}

/// Goes the whole way: through the planner to a replica, and back.
async fn health(State(coordinator): State<Arc<Coordinator>>) -> (StatusCode, String) {
    let probe = move || Session::internal_query(coordinator, "mz_probe", "SELECT count(*) FROM mz_catalog.mz_clusters");
    match tokio::task::spawn_blocking(probe).await {
        Ok(Ok(_)) => (StatusCode::OK, "healthy\n".into()),
        Ok(Err(error)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
    }
}
