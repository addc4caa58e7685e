//! A file system in memory that promises no more than `Disk` does. It can fail any call, and lose power at any.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use freshet_store::{Disk, DiskFile};

/// What becomes of the changes that were not synced.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    All,
    /// Each file's last write is cut short, and the rest is kept.
    TornTail,
    /// Each change is kept, dropped or full of holes, whatever came before it.
    Random,
}

/// Sees the disk before each call, and may fail the call. It is told whether the call could change anything.
pub type Hook = Box<dyn FnMut(&Contents, bool) -> io::Result<()> + Send>;

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<(Contents, Hook)>>);

#[derive(Clone, Default)]
pub struct Contents {
    names: Names,
    durable_names: Names,
    /// Each is atomic, and gives paths in one directory their nodes.
    unsynced_names: Vec<Vec<(PathBuf, Option<Node>)>>,
    files: Vec<Inode>,
    /// A disk that only pretends to sync files, to show that a test notices.
    pub lies: bool,
}

type Names = BTreeMap<PathBuf, Node>;

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Directory,
    File(usize),
}

#[derive(Clone, Default)]
struct Inode {
    cached: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    Write(usize, Arc<[u8]>),
    Resize(usize),
}

impl Change {
    fn apply(&self, bytes: &mut Arc<Vec<u8>>) {
        let bytes = Arc::make_mut(bytes);
        match self {
            Self::Resize(size) => bytes.resize(*size, 0),
            Self::Write(offset, written) => {
                bytes.resize(bytes.len().max(offset + written.len()), 0);
                bytes[*offset..][..written.len()].copy_from_slice(written);
            }
        }
    }

    /// Some stretch of a write, which starts at its start if `is_prefix`.
    fn torn(&self, is_prefix: bool, random: &mut Rng) -> Self {
        let Self::Write(offset, bytes) = self else { return self.clone() };
        // Most of a long write is the zeros after what matters.
        let end = random.usize(..=bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
        let start = if is_prefix { 0 } else { random.usize(..=end) };
        Self::Write(offset + start, bytes[start..end].into())
    }
}

impl Inode {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    fn write_back(&mut self, loss: Loss, random: &mut Rng) {
        let changes = std::mem::take(&mut self.unsynced);
        for (place, change) in changes.iter().enumerate() {
            match (loss, random.u8(..3)) {
                (Loss::All, _) | (Loss::Random, 0) => {}
                (Loss::TornTail, _) if place + 1 == changes.len() => change.torn(true, random).apply(&mut self.durable),
                (Loss::Random, 1) => change.torn(false, random).apply(&mut self.durable),
                _ => change.apply(&mut self.durable),
            }
        }
    }
}

fn assign(names: &mut Names, change: &[(PathBuf, Option<Node>)]) {
    for (path, node) in change {
        names.remove(path);
        names.extend(node.map(|node| (path.clone(), node)));
    }
}

impl Contents {
    pub fn after_power_loss(&self, loss: Loss, random: &mut Rng) -> Self {
        let (mut names, mut files) = (self.durable_names.clone(), self.files.clone());
        for change in &self.unsynced_names {
            if matches!((loss, random.bool()), (Loss::TornTail, _) | (Loss::Random, true)) {
                assign(&mut names, change);
            }
        }
        let all = names.clone();
        names.retain(|path, _| path.ancestors().all(|it| it.parent().is_none() || all.contains_key(it)));
        for file in &mut files {
            file.write_back(loss, random);
            file.cached = file.durable.clone();
        }
        Self { durable_names: names.clone(), names, files, ..Self::default() }
    }

    fn name(&mut self, change: Vec<(PathBuf, Option<Node>)>) {
        assign(&mut self.names, &change);
        self.unsynced_names.push(change);
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        let root = path.parent().is_none().then_some(Node::Directory);
        root.or(self.names.get(path).copied()).ok_or(ErrorKind::NotFound.into())
    }
}

impl SimulatedDisk {
    pub fn new(contents: Contents) -> Self {
        Self(Arc::new(Mutex::new((contents, Box::new(|_, _| Ok(()))))))
    }

    pub fn set_hook(&self, hook: impl FnMut(&Contents, bool) -> io::Result<()> + Send + 'static) {
        self.lock().1 = Box::new(hook);
    }

    pub fn contents(&self) -> Contents {
        self.lock().0.clone()
    }

    fn lock(&self) -> MutexGuard<'_, (Contents, Hook)> {
        self.0.lock().unwrap()
    }

    /// `work` is given the hook's verdict.
    fn call<T>(
        &self,
        changes: bool,
        work: impl FnOnce(&mut Contents, io::Result<()>) -> io::Result<T>,
    ) -> io::Result<T> {
        let (contents, hook) = &mut *self.lock();
        let verdict = hook(contents, changes);
        work(contents, verdict)
    }

    fn handle(&self, node: Node) -> io::Result<Box<dyn DiskFile>> {
        let Node::File(number) = node else { return Err(ErrorKind::IsADirectory.into()) };
        Ok(Box::new(Handle { disk: self.clone(), number }))
    }
}

impl Disk for SimulatedDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.call(true, |contents, verdict| {
            verdict.and(contents.find(path.parent().unwrap()))?;
            if contents.find(path).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            contents.name(vec![(path.into(), Some(Node::Directory))]);
            Ok(())
        })
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.call(true, |Contents { unsynced_names, durable_names, .. }, verdict| {
            verdict?;
            let ours = unsynced_names.extract_if(.., |change| change[0].0.parent() == Some(path));
            ours.for_each(|change| assign(durable_names, &change));
            Ok(())
        })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.call(false, |contents, verdict| {
            verdict.and(contents.find(directory))?;
            let paths = contents.names.keys().filter(|path| path.parent() == Some(directory));
            Ok(paths.map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect())
        })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.call(true, |contents, verdict| {
            verdict.and(contents.find(path.parent().unwrap()))?;
            if let Ok(Node::File(number)) = contents.find(path) {
                contents.files[number].change(Change::Resize(0));
            } else {
                contents.name(vec![(path.into(), Some(Node::File(contents.files.len())))]);
                contents.files.push(Inode::default());
            }
            self.handle(contents.find(path)?)
        })
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.call(false, |contents, verdict| self.handle(verdict.and(contents.find(path))?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(true, |contents, verdict| {
            let node = verdict.and(contents.find(from))?;
            contents.name(vec![(from.into(), None), (to.into(), Some(node))]);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(true, |contents, verdict| {
            verdict.and(contents.find(path)).map(|_| contents.name(vec![(path.into(), None)]))
        })
    }
}

struct Handle {
    disk: SimulatedDisk,
    number: usize,
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        self.disk.call(false, |contents, verdict| verdict.map(|()| contents.files[self.number].cached.len() as u64))
    }

    fn read(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.disk.call(false, |contents, verdict| {
            let found = contents.files[self.number].cached.get(offset as usize..offset as usize + bytes.len());
            verdict.and(found.ok_or(ErrorKind::UnexpectedEof.into())).map(|found| bytes.copy_from_slice(found))
        })
    }

    /// One that fails has written its first half.
    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.disk.call(true, |contents, verdict| {
            let written = &bytes[..if verdict.is_ok() { bytes.len() } else { bytes.len() / 2 }];
            contents.files[self.number].change(Change::Write(offset as usize, written.into()));
            verdict
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk
            .call(true, |it, verdict| verdict.map(|()| it.files[self.number].change(Change::Resize(size as usize))))
    }

    /// As on Linux, one that fails leaves changes that can be read, and that no later sync will write.
    fn sync(&self) -> io::Result<()> {
        self.disk.call(true, |contents, verdict| {
            let file = &mut contents.files[self.number];
            match (&verdict, contents.lies) {
                (Err(_), _) => file.write_back(Loss::Random, &mut Rng::with_seed(file.cached.len() as u64)),
                (Ok(()), true) => {}
                (Ok(()), false) => file.unsynced.drain(..).for_each(|change| change.apply(&mut file.durable)),
            }
            verdict
        })
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.disk.call(false, |_, verdict| verdict.map(|()| true))
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }
}
