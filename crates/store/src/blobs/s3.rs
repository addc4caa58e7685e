//! Blobs as the objects under one prefix of an S3 bucket.
//!
//! `object_store` signs the requests, finds and renews credentials, and repeats a request that was throttled or met
//! a server's error, after a pause that grows at random.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use freshet_value::{Error, Result, SqlState};
use futures_util::{StreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3ConfigKey};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, MultipartId, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Blobs, S3Url, Upload};
use crate::codec::{CUT_SHORT, MISSING, damaged};

/// A smaller blob takes one request. All of a blob's parts but the last have one size, since R2 accepts nothing else.
const LEAST_PART_BYTES: usize = 8 << 20;
/// S3 allows 10,000, so a blob may come out at twice what was expected.
const EXPECTED_PARTS: u64 = 5000;
/// The most that S3 deletes in one request.
const DELETIONS_PER_REQUEST: usize = 1000;
/// Deletions wait this long, for each other or for another try.
const DELETION_DELAY: Duration = Duration::from_secs(1);
/// A request that has been failing for this long is not repeated. Whoever made it has a way to try again later.
const PATIENCE: Duration = Duration::from_secs(10);
/// A request is given up when S3 has been silent for this long.
const SILENCE: Duration = Duration::from_secs(30);
/// That is beyond the patience of `object_store`, so such a request is repeated here, this many times.
const REPEATS_AFTER_SILENCE: usize = 2;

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
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), format!("{}s", SILENCE.as_secs()))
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

    fn wait<T>(&self, action: &str, name: &str, request: impl AsyncFn() -> object_store::Result<T>) -> Result<T> {
        let mut repeats = 0;
        loop {
            let began = Instant::now();
            let failure = match self.runtime.block_on(request()) {
                Ok(answer) => return Ok(answer),
                Err(cause) => format!("could not {action} \"{}\": {cause}", self.address(name)),
            };
            if began.elapsed() < SILENCE || repeats == REPEATS_AFTER_SILENCE {
                return Err(Error::new(SqlState::IO_ERROR, failure));
            }
            tracing::warn!("trying again: {failure}");
            repeats += 1;
        }
    }

    /// The bytes in `range`, or as many as the blob has.
    pub(super) fn read_up_to(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let (path, start) = (self.path(name), range.start);
        match self.wait("read", name, async || if_present(self.client.get_range(&path, range.clone()).await)) {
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
        let (blobs, name, part_bytes) = (self.clone(), name.into(), LEAST_PART_BYTES);
        Ok(Box::new(S3Upload {
            blobs,
            name,
            part: Vec::new(),
            part_bytes,
            parts_at_once: 1,
            id: None,
            sending: VecDeque::new(),
            sent: Vec::new(),
        }))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(name, range.clone())?;
        let is_whole = range.start + bytes.len() as u64 == range.end;
        is_whole.then(|| bytes.into()).ok_or_else(|| damaged(self.address(name), CUT_SHORT))
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        let found = self.wait("inspect", name, async || if_present(self.client.head(&self.path(name)).await))?;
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
            let page =
                self.wait("list", prefix, async || self.client.list_paginated(Some(&start), options.clone()).await)?;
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
    part_bytes: usize,
    parts_at_once: usize,
    /// Of a multipart upload that is under way.
    id: Option<MultipartId>,
    /// The parts after those that are `sent`.
    sending: VecDeque<JoinHandle<Result<PartId>>>,
    sent: Vec<PartId>,
}

impl S3Upload {
    fn send_part(&mut self) -> Result<()> {
        let Self { blobs, name, part, id, sending, sent, .. } = self;
        let (path, part) = (blobs.path(name), PutPayload::from(mem::take(part)));
        let id = match id {
            Some(id) => id,
            None => id.insert(blobs.wait("write", name, async || blobs.client.create_multipart(&path).await)?),
        };
        let (blobs, name, id, number) = (blobs.clone(), name.clone(), id.clone(), sent.len() + sending.len());
        let send =
            move || blobs.wait("write", &name, async || blobs.client.put_part(&path, &id, number, part.clone()).await);
        sending.push_back(std::thread::Builder::new().name("store-upload".into()).spawn(send)?);
        self.await_parts(self.parts_at_once - 1)
    }

    /// Waits until no more than `most` are under way.
    fn await_parts(&mut self, most: usize) -> Result<()> {
        for part in self.sending.drain(..self.sending.len().saturating_sub(most)) {
            self.sent.push(part.join().map_err(|_| Error::internal("the thread of an upload panicked"))??);
        }
        Ok(())
    }
}

impl Upload for S3Upload {
    fn expect(&mut self, bytes: u64, parts_at_once: usize) {
        self.parts_at_once = parts_at_once;
        self.part_bytes = LEAST_PART_BYTES.max((bytes / EXPECTED_PARTS) as usize);
    }

    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((fitting, rest @ [_, ..])) = bytes.split_at_checked(self.part_bytes - self.part.len()) {
            self.part.extend_from_slice(fitting);
            self.send_part()?;
            bytes = rest;
        }
        self.part.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.id.is_some() && !self.part.is_empty() {
            self.send_part()?;
        }
        self.await_parts(0)?;
        let Self { blobs, name, part, id, sent, .. } = &mut *self;
        let (path, part) = (blobs.path(name), PutPayload::from(mem::take(part)));
        match id {
            Some(id) => {
                blobs.wait("write", name, async || blobs.client.complete_multipart(&path, id, sent.clone()).await)?
            }
            None => blobs.wait("write", name, async || blobs.client.put(&path, part.clone()).await)?,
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
