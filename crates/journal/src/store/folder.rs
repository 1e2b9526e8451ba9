//! A data folder: its lock, its format version, and how it comes to be whole or not at all.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use redb::backends::FileBackend;
use tupled_model::log_record::Damaged;

use super::file::{Files, NAMES};
use crate::error::{At, StoreError};

const VERSION: u32 = 2;
const PREFIX: &str = "tupled data format ";

/// It exists once the other files are whole. Until then it goes by one of the next two names, which
/// tell files that may be thrown away from files that have merely lost it.
const FORMAT: &str = "format";
const CREATING: &str = "format.creating";
const RESTORING: &str = "format.restoring";

pub(crate) struct Folder {
    dir: PathBuf,
    /// The folder itself, locked. With no lock file, there is none to delete by mistake.
    handle: File,
    writable: bool,
    version: u32,
    unfinished: Option<&'static str>,
    /// The folders that were made on the way to it, deepest first.
    made: Vec<PathBuf>,
}

impl Folder {
    /// Opens a folder, or begins a new one.
    pub fn for_serving(dir: &Path) -> Result<Folder, StoreError> {
        let mut folder = Folder::lock(dir, true)?;
        if folder.has(CREATING)? && !folder.has(FORMAT)? || folder.is_blank()? {
            folder.begin(CREATING)?;
        } else {
            folder.check_format()?;
        }
        Ok(folder)
    }

    pub fn for_restore(dir: &Path) -> Result<Folder, StoreError> {
        let mut folder = Folder::lock(dir, true)?;
        let abandoned = (folder.has(CREATING)? || folder.has(RESTORING)?) && !folder.has(FORMAT)?;
        if !abandoned && !folder.is_blank()? {
            return Err(StoreError::Occupied { dir: dir.into() });
        }
        folder.begin(RESTORING)?;
        Ok(folder)
    }

    pub fn for_reading(dir: &Path) -> Result<Folder, StoreError> {
        if dir.try_exists().at(dir)? {
            let mut folder = Folder::lock(dir, false)?;
            if !folder.is_blank()? && !folder.has(CREATING)? {
                folder.check_format()?;
                return Ok(folder);
            }
        }
        Err(StoreError::NoData { dir: dir.into() })
    }

    pub fn is_new(&self) -> bool {
        self.unfinished.is_some()
    }

    pub fn files(&self) -> Result<Files, StoreError> {
        let mut options = File::options();
        options.read(true).write(self.writable).create_new(self.is_new()).mode(0o600);
        Files::open(&self.dir, |path| match options.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Damaged("it is missing")).at(path),
            file => Ok(Box::new(FileBackend::new(file.and_then(|file| self.as_on_disk(file)).at(path)?))),
        })
    }

    /// After a failed sync, Linux keeps the pages that it could not store, and marks them clean. Whoever saw that
    /// failure may have been killed since, so no cached page is trusted.
    fn as_on_disk(&self, file: File) -> io::Result<File> {
        // Dirty pages, such as a killed server leaves, cannot be dropped.
        let synced = file.sync_data();
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        // A folder that is only checked may be on a file system that cannot sync.
        if self.writable { synced.map(|()| file) } else { Ok(file) }
    }

    /// Marks an older folder as of this format, which reads all that it holds. Call it before anything is written.
    ///
    /// One byte changes in place, which a crash cannot tear and a full disk has room for.
    pub fn raise_format(&self) -> Result<(), StoreError> {
        if self.version == VERSION {
            return Ok(());
        }
        let path = self.dir.join(FORMAT);
        let mut file = File::options().write(true).open(&path).at(&path)?;
        write_format(&mut file).at(&path)?;
        tracing::info!(
            "{:?} is raised from format {} to {VERSION}, which older releases refuse",
            self.dir,
            self.version
        );
        Ok(())
    }

    /// Declares a new folder's files whole.
    pub fn finish(&mut self) -> Result<(), StoreError> {
        if let Some(marker) = self.unfinished {
            self.handle.sync_all().at(&self.dir)?;
            fs::rename(self.dir.join(marker), self.dir.join(FORMAT)).at(&self.dir)?;
            self.unfinished = None;
            self.handle.sync_all().at(&self.dir)?;
            for made in &self.made {
                File::open(made.join("..")).and_then(|parent| parent.sync_all()).at(made)?;
            }
        }
        Ok(())
    }

    fn lock(dir: &Path, writable: bool) -> Result<Folder, StoreError> {
        let missing = dir.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists());
        let made = missing.map(PathBuf::from).collect();
        if writable {
            DirBuilder::new().recursive(true).mode(0o700).create(dir).at(dir)?;
        }
        let handle = File::open(dir).at(dir)?;
        match if writable { handle.try_lock() } else { handle.try_lock_shared() } {
            Ok(()) => Ok(Folder { dir: dir.into(), handle, writable, version: VERSION, unfinished: None, made }),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse { dir: dir.into() }),
            Err(TryLockError::Error(error)) => Err(error).at(dir),
        }
    }

    fn has(&self, name: &str) -> Result<bool, StoreError> {
        self.dir.join(name).try_exists().at(&self.dir)
    }

    /// Other files, such as `lost+found`, are none of our business.
    fn is_blank(&self) -> Result<bool, StoreError> {
        NAMES.iter().chain(&[FORMAT, RESTORING]).try_fold(true, |blank, name| Ok(blank && !self.has(name)?))
    }

    fn check_format(&mut self) -> Result<(), StoreError> {
        let path = self.dir.join(FORMAT);
        if !self.has(FORMAT)? {
            return match self.has(RESTORING)? {
                true => Err(StoreError::HalfRestored { dir: self.dir.clone() }),
                false => Err(Damaged("it is missing, though other data files are there")).at(&path),
            };
        }
        let mut bytes = Vec::new();
        File::open(&path).and_then(|file| self.as_on_disk(file)?.read_to_end(&mut bytes)).at(&path)?;
        let text = String::from_utf8_lossy(&bytes);
        match text.lines().next().and_then(|line| line.strip_prefix(PREFIX)?.parse().ok()) {
            Some(found @ 1..=VERSION) => {
                self.version = found;
                Ok(())
            }
            Some(found) if found > VERSION => Err(StoreError::Newer { dir: self.dir.clone(), found, known: VERSION }),
            _ => Err(Damaged("it names no format")).at(&path),
        }
    }

    fn begin(&mut self, marker: &'static str) -> Result<(), StoreError> {
        self.remove_unfinished().at(&self.dir)?;
        self.unfinished = Some(marker);
        let path = self.dir.join(marker);
        let mut file = File::create(&path).at(&path)?;
        write_format(&mut file).at(&path)?;
        self.handle.sync_all().at(&self.dir)
    }

    fn remove_unfinished(&self) -> io::Result<()> {
        for names in [&NAMES[..], &[CREATING, RESTORING]] {
            for name in names {
                match fs::remove_file(self.dir.join(name)) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            self.handle.sync_all()?;
        }
        Ok(())
    }
}

fn write_format(file: &mut File) -> io::Result<()> {
    file.write_all(format!("{PREFIX}{VERSION}\n").as_bytes())?;
    file.sync_all()
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new() && self.remove_unfinished().is_ok() {
            let _ = self.made.iter().try_for_each(fs::remove_dir);
        }
        // A child process that is being started shares the handle, and would keep the lock for a moment.
        let _ = self.handle.unlock();
    }
}
