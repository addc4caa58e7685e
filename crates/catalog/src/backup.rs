//! A backup and a check: each takes an image of the store, and the secrets that its catalog names.

use freshet_store::{Anomaly, Image, Location};
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp};

use crate::{Catalog, builtin, stored_secret_file};

/// A running server may remove a secret between the image and the reading of it.
const ATTEMPTS: usize = 5;

/// Copies a store to where there is none, and returns about how many bytes it has.
pub fn backup(source: &Location, destination: &Location) -> Result<u64> {
    let (image, secrets) = capture(source)?;
    image.copy_to(destination, &secrets?).map(|()| image.bytes())
}

/// Reads the whole of a store. Returns about how many bytes it has, and an error for each damaged file, or else
/// for each relation that holds what it cannot.
pub fn check(location: &Location) -> Result<(u64, Vec<Error>)> {
    let (image, secrets) = capture(location)?;
    let mut damage = image.check();
    if damage.is_empty() {
        damage = find_anomalies(&image).unwrap_or_else(|error| vec![error]);
    }
    damage.extend(secrets.err().filter(|error| !damage.contains(error)));
    Ok((image.bytes(), damage))
}

fn find_anomalies(image: &Image) -> Result<Vec<Error>> {
    let mut records = image.snapshot(builtin::RECORDS).read_at(&image.blobs, Timestamp::MAX, &KeyRange::all())?;
    let mut rows = Vec::new();
    while let Some((_, record, _)) = records.next()? {
        rows.push(record.to_vec());
    }
    let (catalog, mut errors) = (Catalog::load(rows.iter().map(Vec::as_slice), "")?, Vec::new());
    for entry in catalog.entries().filter(|entry| entry.stored_collections().contains(&entry.id)) {
        let found = image.snapshot(entry.id).find_anomaly(&image.blobs, entry.primary_key().is_some())?;
        let problem = match found {
            Some((Anomaly::NegativeCount, _)) => "has a row with a negative count",
            Some((Anomaly::DuplicateKey, _)) => "has a primary key twice",
            None => continue,
        };
        let message = format!("{} {} {problem}", entry.record.noun(), catalog.qualified_name(entry.id));
        let error = Error::new(SqlState::DATA_CORRUPTED, message);
        let source = entry.fed_by().and_then(|source| catalog.get(source)?.as_source());
        errors.push(if source.is_some_and(|it| it.spec.source().is_some()) {
            error.with_hint("ALTER SOURCE ... RESYNC repairs it.")
        } else {
            error
        });
    }
    Ok(errors)
}

type Texts = Vec<(Id, String)>;

fn capture(location: &Location) -> Result<(Image, Result<Texts>)> {
    let mut attempts = 1;
    loop {
        let image = Image::capture(location)?;
        match named_secrets(&image) {
            Err(_) if attempts < ATTEMPTS => attempts += 1,
            secrets => return Ok((image, secrets)),
        }
    }
}

fn named_secrets(image: &Image) -> Result<Texts> {
    let mut records = image.snapshot(builtin::RECORDS).read_at(&image.blobs, Timestamp::MAX, &KeyRange::all())?;
    let mut texts = Vec::new();
    while let Some((_, record, _)) = records.next()? {
        if let Some(file) = stored_secret_file(record)? {
            texts.push((file, image.secrets.read(file)?));
        }
    }
    Ok(texts)
}
