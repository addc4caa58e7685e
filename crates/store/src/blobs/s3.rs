//! Blobs as the objects under one prefix of an S3 bucket.
//!
//! `object_store` signs the requests, finds and renews credentials, and repeats a request that was throttled, timed out
//! or met a server's error, after a pause that grows at random.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use freshet_value::{Error, Result, SqlState};
use futures_util::{StreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3ConfigKey};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, MultipartId, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Blobs, S3Url, Upload};
use crate::codec::{CUT_SHORT, MISSING, damaged};

/// A smaller blob takes one request. S3 allows 10,000 parts, so their size doubles after each thousand.
const FIRST_PART_BYTES: usize = 8 << 20;
const PARTS_PER_DOUBLING: usize = 1000;
/// The most that S3 deletes in one request.
const DELETIONS_PER_REQUEST: usize = 1000;
/// Deletions wait this long, for each other or for another try.
const DELETION_DELAY: Duration = Duration::from_secs(1);
/// A request that has been failing for this long is not repeated. Whoever made it has a way to try again later.
const PATIENCE: Duration = Duration::from_secs(10);

/// Its one thread moves the connections' bytes. Each request runs on the thread that waits for it.
static RUNTIME: LazyLock<Result<Runtime>> =
    LazyLock::new(|| Ok(Builder::new_multi_thread().worker_threads(1).thread_name("s3").enable_all().build()?));

#[derive(Clone)]
pub(crate) struct S3Blobs {
    url: Arc<S3Url>,
    client: AmazonS3,
    runtime: &'static Runtime,
    deletions: UnboundedSender<Path>,
}

impl S3Blobs {
    pub(crate) fn open(url: &S3Url) -> Result<Self> {
        let runtime = RUNTIME.as_ref().map_err(Error::clone)?;
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
        let client = (url.client())
            // Without an endpoint that says otherwise, it is HTTPS.
            .with_allow_http(true)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "5min")
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "30s")
            .with_retry(RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: PATIENCE })
            .build()
            .map_err(|cause| Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("cannot use {url}: {cause}")))?;
        let (deletions, doomed) = unbounded_channel();
        runtime.spawn(delete_in_batches(client.clone(), doomed));
        Ok(Self { url: Arc::new(url.clone()), client, runtime, deletions })
    }

    fn path(&self, name: &str) -> Path {
        Path::from(format!("{}{name}", self.url.prefix))
    }

    fn wait<T>(&self, action: &str, name: &str, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime.block_on(request).map_err(|cause| {
            Error::new(SqlState::IO_ERROR, format!("could not {action} \"{}\": {cause}", self.address(name)))
        })
    }

    /// The bytes in `range`, or as many as the blob has.
    pub(super) fn read_up_to(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let (path, start) = (self.path(name), range.start);
        match self.wait("read", name, async { if_present(self.client.get_range(&path, range).await) }) {
            Ok(found) => found.ok_or_else(|| damaged(self.address(name), MISSING)),
            // S3 refuses a range that starts past the end.
            Err(error) if error.message.contains("416") && self.size(name)? <= Some(start) => Ok(Bytes::new()),
            Err(error) => Err(error),
        }
    }
}

fn if_present<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

async fn delete_in_batches(client: AmazonS3, mut doomed: UnboundedReceiver<Path>) {
    let mut batch = Vec::new();
    while !batch.is_empty() || doomed.recv_many(&mut batch, DELETIONS_PER_REQUEST).await > 0 {
        if doomed.is_empty() || batch.len() < DELETIONS_PER_REQUEST {
            tokio::time::sleep(DELETION_DELAY).await;
        }
        batch.extend(std::iter::from_fn(|| doomed.try_recv().ok()).take(DELETIONS_PER_REQUEST - batch.len()));
        let outcomes: Vec<_> = client.delete_stream(stream::iter(batch.clone()).map(Ok).boxed()).collect().await;
        match outcomes.into_iter().find_map(|outcome| if_present(outcome).err()) {
            None => batch.clear(),
            Some(error) => {
                tracing::warn!("unused blobs could not be deleted, and will be tried again: {error}");
                tokio::time::sleep(DELETION_DELAY).await;
            }
        }
    }
}

impl Blobs for S3Blobs {
    fn put(&self, name: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload { blobs: self.clone(), name: name.into(), part: Vec::new(), id: None, sent: Vec::new() }))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(name, range.clone())?;
        let is_whole = range.start + bytes.len() as u64 == range.end;
        is_whole.then(|| bytes.into()).ok_or_else(|| damaged(self.address(name), CUT_SHORT))
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        let found = self.wait("inspect", name, async { if_present(self.client.head(&self.path(name)).await) })?;
        Ok(found.map(|object| object.size))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.deletions.send(self.path(name)).map_err(Error::internal)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let (start, mut names, mut page_token) = (format!("{}{prefix}", self.url.prefix), Vec::new(), None);
        loop {
            // The delimiter leaves out any store whose prefix is under ours.
            let options = PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
            let page = self.wait("list", prefix, self.client.list_paginated(Some(&start), options))?;
            let paths = page.result.objects.iter().map(|object| object.location.as_ref());
            names.extend(paths.filter_map(|path: &str| path.strip_prefix(&self.url.prefix)).map(String::from));
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(names);
            }
        }
    }

    fn address(&self, name: &str) -> String {
        format!("{}{name}", self.url)
    }
}

struct S3Upload {
    blobs: S3Blobs,
    name: String,
    part: Vec<u8>,
    /// Of a multipart upload that is under way.
    id: Option<MultipartId>,
    sent: Vec<PartId>,
}

impl S3Upload {
    fn send_part(&mut self) -> Result<()> {
        let Self { blobs, name, part, id, sent } = self;
        let path = blobs.path(name);
        let id = match id {
            Some(id) => id,
            None => id.insert(blobs.wait("write", name, blobs.client.create_multipart(&path))?),
        };
        sent.push(blobs.wait("write", name, blobs.client.put_part(&path, id, sent.len(), mem::take(part).into()))?);
        Ok(())
    }
}

impl Upload for S3Upload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.part.len() + bytes.len() > FIRST_PART_BYTES << (self.sent.len() / PARTS_PER_DOUBLING)
            && self.part.len() >= FIRST_PART_BYTES * 3 / 4
        {
            self.send_part()?;
        }
        self.part.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.id.is_some() && !self.part.is_empty() {
            self.send_part()?;
        }
        let Self { blobs, name, part, id, sent } = &mut *self;
        let path = blobs.path(name);
        match id {
            Some(id) => blobs.wait("write", name, blobs.client.complete_multipart(&path, id, mem::take(sent)))?,
            None => blobs.wait("write", name, blobs.client.put(&path, mem::take(part).into()))?,
        };
        *id = None;
        Ok(())
    }
}

impl Drop for S3Upload {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        let (client, path) = (self.blobs.client.clone(), self.blobs.path(&self.name));
        self.blobs.runtime.spawn(async move {
            if let Err(error) = client.abort_multipart(&path, &id).await {
                tracing::warn!("the parts of an abandoned upload are left to the bucket's lifecycle rule: {error}");
            }
        });
    }
}
