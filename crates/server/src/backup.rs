//! A backup: an image of the store, and the secrets that its catalog names.

use std::path::Path;

use freshet_catalog::{builtin, stored_secret_file};
use freshet_connect::Secrets;
use freshet_store::Image;
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp};

/// A running server may remove a secret's file between the image and the reading of it.
const ATTEMPTS: usize = 5;

/// Copies the store in `directory` to a new or empty one, and returns the size of the copy in bytes.
pub fn backup(directory: &Path, destination: &Path) -> Result<u64> {
    let mut attempts = 1;
    let (image, secrets) = loop {
        let image = Image::capture(directory)?;
        match named_secrets(&image, &Secrets::new(directory)) {
            Ok(secrets) => break (image, secrets),
            Err(error) if attempts == ATTEMPTS => return Err(error),
            Err(_) => attempts += 1,
        }
    };
    image.copy_to(destination, |copy| secrets.iter().try_for_each(|(file, text)| Secrets::new(copy).write(*file, text)))
}

fn named_secrets(image: &Image, secrets: &Secrets) -> Result<Vec<(Id, String)>> {
    let mut records = image.snapshot(builtin::RECORDS).read_at(image.blobs(), Timestamp::MAX, &KeyRange::all())?;
    let mut texts = Vec::new();
    while let Some((_, record, _)) = records.next()? {
        if let Some(file) = stored_secret_file(record)? {
            let unreadable = |cause| Error::new(SqlState::IO_ERROR, format!("could not read secret {file}: {cause}"));
            texts.push((file, secrets.read(file).map_err(unreadable)?));
        }
    }
    Ok(texts)
}
