//! Why a data folder or a backup cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use tupled_model::log_record::Damaged;

pub type OpenError = StoreError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("{dir:?} is in use by another tupled; stop that one, or choose another folder with --data")]
    InUse { dir: PathBuf },

    #[error("{dir:?} holds data in format {found}, and this tupled reads up to format {known}; use a newer tupled")]
    Newer { dir: PathBuf, found: u32, known: u32 },

    #[error(
        "{path:?} is damaged ({why}); leave this folder as it is, and restore a backup into a new one with \
         `tupled restore FILE --data DIR` (in a cluster, replace the node)"
    )]
    Damaged { path: PathBuf, why: String },

    #[error("{dir:?} holds no tupled data; name the server's data folder with --data")]
    NoData { dir: PathBuf },

    #[error("{dir:?} already holds data, which a restore never overwrites; name a new folder with --data")]
    Occupied { dir: PathBuf },

    #[error("a restore into {dir:?} was interrupted; run `tupled restore` again, or remove the folder")]
    HalfRestored { dir: PathBuf },

    #[error("{dir:?} belongs to a node of a cluster; start it with --cluster")]
    Clustered { dir: PathBuf },

    #[error("the backup cannot be used: {why}; use another copy, or take a new one with `tupled backup`")]
    BadBackup { why: String },

    #[error("the backup is in format {found}, and this tupled reads up to format {known}; use a newer tupled")]
    NewerBackup { found: u32, known: u32 },

    #[error("the backup could not be read or written: {0}")]
    Stream(io::Error),

    #[error("cannot use {path:?}: {error}; check the disk, its free space and the permissions")]
    Io { path: PathBuf, error: io::Error },
}

impl StoreError {
    /// Ends the process. After a failed write or sync nobody knows what the disk holds, and only a
    /// restart finds out.
    pub fn stop_process(&self) -> ! {
        use io::Write;
        const EX_IOERR: i32 = 74;
        tracing::error!("stopping: {self}");
        // An embedding program may have no log subscriber.
        let _ = writeln!(io::stderr(), "tupled: stopping to protect the data: {self}");
        std::process::exit(EX_IOERR)
    }
}

/// A failure that may not know yet which file it is about.
#[derive(Debug)]
pub(crate) enum Fault {
    Io(io::Error),
    Damaged(String),
    Placed(StoreError),
}

impl From<redb::Error> for Fault {
    fn from(error: redb::Error) -> Fault {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        match error {
            redb::Error::Io(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
                Fault::Damaged(error.to_string())
            }
            redb::Error::Io(error) => Fault::Io(error),
            redb::Error::PreviousIo => Fault::Io(io::Error::other("an earlier write failed")),
            redb::Error::Corrupted(why) => Fault::Damaged(why),
            other => Fault::Damaged(other.to_string()),
        }
    }
}

macro_rules! through_redb {
    ($($error:ty),*) => {$(
        impl From<$error> for Fault {
            fn from(error: $error) -> Fault {
                redb::Error::from(error).into()
            }
        }
    )*};
}

through_redb!(
    io::Error,
    redb::BackendError,
    redb::CommitError,
    redb::CompactionError,
    redb::DatabaseError,
    redb::StorageError,
    redb::TableError,
    redb::TransactionError
);

impl From<Damaged> for Fault {
    fn from(damaged: Damaged) -> Fault {
        Fault::Damaged(damaged.0.into())
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Fault {
        Fault::Placed(error)
    }
}

pub(crate) trait At<T> {
    /// Names the file that a failure is about, unless it names one already.
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: Into<Fault>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|fault| match fault.into() {
            Fault::Io(error) => StoreError::Io { path: path.into(), error },
            Fault::Damaged(why) => StoreError::Damaged { path: path.into(), why },
            Fault::Placed(error) => error,
        })
    }
}
