//! Tests of the whole journal. They are inside the crate so that they can put a store on a simulated disk.

mod backups;
mod crashes;
mod disk;
mod folders;
mod local;
mod model;
mod store;
#[cfg(target_os = "linux")]
mod volume;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use tupled_model::error::Error;

use crate::{Journal, Local, LogPosition, Options, Recovered};
use model::{Change, Model};

fn small_options() -> Options {
    Options { history: 20_000, fold_window: 10_000, min_free_disk: Some(0), ..Options::default() }
}

fn open(dir: &Path, options: Options) -> (Local, Recovered, Model) {
    let mut model = Model::default();
    let (local, recovered) = Local::open(dir, options, &mut model).unwrap();
    (local, recovered, model)
}

fn settle(local: &Local, ticket: LogPosition) -> Result<(), Error> {
    thread_local! {
        static RUNTIME: tokio::runtime::Runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(local.settle(ticket)))
}

fn commit(local: &Local, change: &Change) {
    settle(local, local.append(change.chunk())).unwrap();
}

#[track_caller]
fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn contents(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = std::fs::read_dir(dir).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
}

fn folder_of(contents: &BTreeMap<String, Vec<u8>>) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    contents.iter().for_each(|(name, bytes)| std::fs::write(dir.path().join(name), bytes).unwrap());
    dir
}
