//! Signs of life on standard error. They show only on a terminal, and leave nothing behind.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn entries(doing: &'static str, total: u64) -> ProgressBar {
    bar(doing, total, "{msg} {wide_bar:.cyan} {human_pos}/{human_len} entries, {eta} left")
}

pub fn bytes(doing: &'static str, total: u64) -> ProgressBar {
    bar(doing, total, "{msg} {wide_bar:.cyan} {bytes}/{total_bytes}, {eta} left")
}

fn bar(doing: &'static str, total: u64, template: &str) -> ProgressBar {
    styled(ProgressBar::new(total), template).with_message(doing)
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Says what the work is waiting for, if it does not end at once.
pub async fn noting<T>(note: &str, work: impl Future<Output = T>) -> T {
    let spin = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let spinner = styled(ProgressBar::new_spinner(), "{spinner:.cyan} {elapsed:.dim} {wide_msg:.dim}");
        spinner.set_message(super::terminal::visible(note).into_owned());
        while !spinner.is_hidden() {
            spinner.tick();
            tokio::time::sleep(Duration::from_millis(120)).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        result = work => result,
        never = spin => never,
    }
}
