//! A disk in memory that remembers every call, so that it can show what a crash at any of them would leave.

use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};
use redb::{BackendError, StorageBackend};

use crate::store::Files;
use crate::{Store, StoreError};

pub const NAMES: [&str; 3] = ["log.redb", "log.tail", "checkpoint.redb"];
const SECTOR: usize = 512;

#[derive(Clone, Debug)]
enum Call {
    Write(usize, Vec<u8>),
    Resize(usize),
    Sync,
}

impl Call {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            // The size that it needed may have been lost.
            Call::Write(offset, bytes) => {
                let end = file.len().min(offset + bytes.len());
                if *offset < end {
                    file[*offset..end].copy_from_slice(&bytes[..end - offset]);
                }
            }
            Call::Resize(length) if *length <= file.len() => file.truncate(*length),
            Call::Resize(length) => file.extend_from_slice(&vec![0; length - file.len()]),
            Call::Sync => {}
        }
    }
}

pub type Image = [Vec<u8>; 3];

#[derive(Debug, Default)]
pub struct Disk {
    files: Mutex<Image>,
    calls: Mutex<Vec<(usize, Call)>>,
    /// A file's syncs wait while its gate is locked for writing.
    pub gates: [RwLock<()>; 3],
    pub failing: Mutex<bool>,
}

impl Disk {
    pub fn holding(image: Image) -> Arc<Disk> {
        Arc::new(Disk { files: Mutex::new(image), ..Disk::default() })
    }

    /// A disk with an empty store on it, and no calls so far.
    pub fn formatted() -> Arc<Disk> {
        let disk = Arc::new(Disk::default());
        drop(Store::create(&disk.files()).unwrap());
        Disk::holding(disk.image())
    }

    pub fn open(self: &Arc<Disk>) -> Result<Store, StoreError> {
        let store = Store::inspect(&self.files())?;
        store.start()?;
        Ok(store)
    }

    /// What killing the process would leave.
    pub fn image(&self) -> Image {
        self.files.lock().clone()
    }

    pub fn calls(&self) -> usize {
        self.calls.lock().len()
    }

    /// What a power cut now is sure to leave of a disk that began as `image`.
    pub fn synced(&self, mut image: Image) -> Image {
        let calls = self.calls.lock();
        for (file, bytes) in image.iter_mut().enumerate() {
            let end = calls.iter().rposition(|(of, call)| *of == file && matches!(call, Call::Sync)).unwrap_or(0);
            calls[..end].iter().filter(|(of, _)| *of == file).for_each(|(_, call)| call.apply(bytes));
        }
        image
    }

    /// After each call in turn, shows what a power cut would leave of a disk that began as `synced`: first with
    /// no unsynced bytes, then with a random part of their sectors.
    pub fn each_crash(&self, mut synced: Image, random: &mut Rng, mut visit: impl FnMut(usize, Image)) {
        let mut unsynced: [Vec<Call>; 3] = Default::default();
        for (index, (file, call)) in self.calls.lock().iter().enumerate() {
            match call {
                Call::Sync => {
                    unsynced[*file].drain(..).for_each(|call| call.apply(&mut synced[*file]));
                    // Until the next sync, a crash that keeps nothing unsynced leaves just the same.
                    visit(index + 1, synced.clone());
                    continue;
                }
                Call::Write(offset, bytes) => {
                    let (first, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                    let mut offset = *offset;
                    for sector in [first].into_iter().chain(rest.chunks(SECTOR)) {
                        unsynced[*file].push(Call::Write(offset, sector.into()));
                        offset += sector.len();
                    }
                }
                Call::Resize(_) => unsynced[*file].push(call.clone()),
            }
            let (mut image, share) = (synced.clone(), [30, 70, 97, 100][random.usize(..4)]);
            for (file, calls) in image.iter_mut().zip(&unsynced) {
                calls.iter().filter(|_| random.u8(..100) < share).for_each(|call| call.apply(file));
            }
            visit(index + 1, image);
        }
    }

    fn files(self: &Arc<Disk>) -> Files {
        let file = |path: &Path| NAMES.iter().position(|name| path.ends_with(name)).unwrap();
        Files::open(Path::new("simulated"), |path| Ok(Box::new(File(self.clone(), file(path))))).unwrap()
    }
}

#[derive(Debug)]
struct File(Arc<Disk>, usize);

impl File {
    fn record(&self, call: Call) -> Result<(), BackendError> {
        if *self.0.failing.lock() {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        call.apply(&mut self.0.files.lock()[self.1]);
        self.0.calls.lock().push((self.1, call));
        Ok(())
    }
}

impl StorageBackend for File {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.files.lock()[self.1].len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let files = self.0.files.lock();
        let bytes = files[self.1].get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.record(Call::Resize(length as usize))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let _open = self.0.gates[self.1].read();
        self.record(Call::Sync)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.record(Call::Write(offset as usize, bytes.into()))
    }
}
