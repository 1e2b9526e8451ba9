//! What a request gives, which follows from whether it has a `wait` and a `limit`.

use crate::draft::no_result;
use crate::error::Result;

/// Waits for as long as it takes, and gives one result.
pub enum One {}

/// Has a `wait`, and gives `None` if that runs out.
pub enum Maybe {}

/// Has a `limit`, and gives a vector, which is empty if a `wait` runs out.
pub enum Many {}

/// [`One`], [`Maybe`] or [`Many`].
pub trait Shape: Sealed + 'static {
    /// What awaiting the request gives.
    type Of<T>;
    /// The shape once it has a `wait`.
    type Timed: Shape;

    #[doc(hidden)]
    fn gather<T>(found: Vec<T>) -> Result<Self::Of<T>>;
}

pub trait Sealed {}

impl Sealed for One {}
impl Sealed for Maybe {}
impl Sealed for Many {}

impl Shape for One {
    type Of<T> = T;
    type Timed = Maybe;

    fn gather<T>(found: Vec<T>) -> Result<T> {
        found.into_iter().next().ok_or_else(no_result)
    }
}

impl Shape for Maybe {
    type Of<T> = Option<T>;
    type Timed = Maybe;

    fn gather<T>(found: Vec<T>) -> Result<Option<T>> {
        Ok(found.into_iter().next())
    }
}

impl Shape for Many {
    type Of<T> = Vec<T>;
    type Timed = Many;

    fn gather<T>(found: Vec<T>) -> Result<Vec<T>> {
        Ok(found)
    }
}
