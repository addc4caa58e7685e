//! `POST /api/webhook/<database>/<schema>/<name>`: the body becomes a row of a webhook source, and the answer is sent
//! once that row is durable.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Extension, FromRequest, Path, Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use freshet_catalog::{Catalog, DATABASE, Namespace, Privilege};
use freshet_connect::{Format, SourceSpec};
use freshet_connectors::Webhooks;
use freshet_value::Id;
use tokio::sync::{Semaphore, oneshot};

use super::login::Visitor;

const MAX_BODY_BYTES: usize = 2 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Each holds a body in memory. It has a thread while it commits, and they share their syncs.
const MAX_CONCURRENT_REQUESTS: usize = 256;

type Refusal = (StatusCode, String);

pub fn routes(webhooks: Arc<Webhooks>) -> Router {
    Router::new()
        .route("/api/webhook/{database}/{schema}/{name}", post(receive))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state((webhooks, Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS))))
}

async fn receive(
    State((webhooks, places)): State<(Arc<Webhooks>, Arc<Semaphore>)>,
    Extension(visitor): Extension<Visitor>,
    Path(path): Path<[String; 3]>,
    request: Request,
) -> Result<(), Refusal> {
    let busy = || (StatusCode::SERVICE_UNAVAILABLE, "the server is too busy; send it again\n".to_owned());
    let (place, (answer, answered)) = (places.try_acquire_owned().map_err(|_| busy())?, oneshot::channel());
    let late = |_| (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n".to_owned());
    let body = tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await.map_err(late)?;
    let body = body.map_err(|rejection| (rejection.status(), rejection.body_text()))?;
    let work = move || drop((answer.send(append(&webhooks, visitor.user, &path, &body)), place));
    freshet_coordinator::spawn("webhook", work).map_err(|_| busy())?;
    answered.await.map_err(|_| busy())?
}

fn append(webhooks: &Webhooks, user: Id, path: &[String; 3], body: &[u8]) -> Result<(), Refusal> {
    let catalog = webhooks.coordinator.catalog();
    let missing = || (StatusCode::NOT_FOUND, format!("{} is not a webhook source\n", path.join(".")));
    let (id, format) = find(&catalog, path).ok_or_else(missing)?;
    let source = catalog.get(id).ok_or_else(missing)?;
    let schema = source.record.parent().and_then(|schema| catalog.get(schema)).ok_or_else(missing)?;
    for (privilege, on) in [(Privilege::Usage, schema), (Privilege::Insert, source)] {
        let allowed = catalog.rights(user).require(privilege, on);
        allowed.map_err(|error| (StatusCode::FORBIDDEN, format!("{}\n", error.message)))?;
    }
    match webhooks.receive(id, format, body) {
        Ok(None) => Ok(()),
        Ok(Some(rejection)) => Err((StatusCode::BAD_REQUEST, format!("{}\n", rejection.message))),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, format!("{}\n", error.message))),
    }
}

fn find<'a>(catalog: &'a Catalog, [database, schema, name]: &[String; 3]) -> Option<(Id, &'a Format)> {
    let schema = catalog.find(Namespace::Schemas, schema).filter(|_| database == DATABASE)?;
    let entry = catalog.find(Namespace::In(schema.id), name)?;
    if let SourceSpec::Webhook(format) = &entry.as_source()?.spec { Some((entry.id, format)) } else { None }
}
