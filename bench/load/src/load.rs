//! What a run sends, and to whom.

#[derive(Clone, Copy, clap::Args)]
pub struct Load {
    #[arg(long)]
    pub port: u16,
    #[arg(long, default_value_t = 1)]
    pub connections: u64,
    /// Commands in flight on each connection
    #[arg(long, default_value_t = 1)]
    pub pipeline: u64,
    #[arg(long)]
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Tupled,
    Redis,
    Beanstalkd,
}

/// Five fields in about 100 bytes.
pub const DATA: &str =
    r#"{"n":1234567,"kind":"resize","owner":"team-images","path":"/photos/2026/cat-0001.png","width":640}"#;
