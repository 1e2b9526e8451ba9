//! The result of anything that links do.

pub type Result<T = (), E = tupled_model::error::Error> = std::result::Result<T, E>;

/// Why entries do not move from a disk to a space that has none.
pub fn perishable(name: &str) -> String {
    format!(
        "{name} keeps nothing on disk, so entries that moved there would be lost when it stops; \
         if that may happen, add the link with --allow-memory"
    )
}
