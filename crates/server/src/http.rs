//! The HTTP endpoint.

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use freshet_value::Result;

use crate::coordinator::Coordinator;
use crate::session::Session;

const MAX_CONCURRENT_PROBES: usize = 4;

pub fn serve(listener: TcpListener, coordinator: Arc<Coordinator>) -> Result<()> {
    listener.set_nonblocking(true)?;
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().max_blocking_threads(MAX_CONCURRENT_PROBES).build()?;
    let routes =
        Router::new().route("/api/readyz", get(ready)).route("/api/healthz", get(health)).with_state(coordinator);
    let serving = async move { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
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
