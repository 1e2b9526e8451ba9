//! In a job's data, `{"$input":N}` stands for the result of its need N, and `{"$inputs":[START,COUNT]}` for several.
//!
//! The data is compact JSON, where `{"` before a name cannot be inside a string. So markers are found as text, and
//! everything else keeps its spelling.

use std::collections::HashMap;

use crate::choice::State;
use crate::encode::to_json;
use crate::error::{Error, Result};
use crate::members::{Input, Json};

/// The one member of a serialised handle.
pub(crate) const HANDLE: &str = "$job";

/// Replaces each object whose only member is `name`, where `replacement` gives something for that member's value.
fn replace(data: &str, name: &str, mut replacement: impl FnMut(&str) -> Option<Result<String>>) -> Result<String> {
    let start = format!("{{\"{name}\":");
    let mut parts = data.split(&start);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').and_then(|(value, rest)| Some((replacement(value)?, rest))) {
            Some((text, rest)) => replaced.extend([&text?, rest]),
            None => replaced.extend([&start, part]),
        }
    }
    Ok(replaced)
}

/// Turns the handles in the data into markers, and adds their ids to the needs.
pub(crate) fn with_markers(data: &str, needs: &mut Vec<String>) -> Result<String> {
    let mut positions: HashMap<_, _> = needs.iter().cloned().zip(0..).collect();
    let marked = replace(data, HANDLE, |id| {
        let position = *positions.entry(serde_json::from_str(id).ok()?).or_insert_with_key(|id: &String| {
            needs.push(id.clone());
            needs.len() - 1
        });
        Some(Ok(format!(r#"{{"$input":{position}}}"#)))
    })?;
    if !needs.is_empty() && (data.contains(r#"{"$input":"#) || data.contains(r#"{"$inputs":"#)) {
        return Err(Error::invalid("in a job with needs, $input and $inputs mark results; rename that member"));
    }
    Ok(marked)
}

/// Puts results in place of the markers. A need that failed gives its whole input.
pub(crate) fn with_results(data: &str, inputs: &[Input]) -> Result<String> {
    let missing = || Error::invalid(format!("the data names an input beyond the job's {}", inputs.len()));
    let one_by_one = replace(data, "$inputs", |range| {
        let (start, count): (usize, usize) = serde_json::from_str(range).ok()?;
        Some(inputs.get(start..start.saturating_add(count)).ok_or_else(missing).map(|_| {
            format!("[{}]", Vec::from_iter((start..start + count).map(|n| format!(r#"{{"$input":{n}}}"#))).join(","))
        }))
    })?;
    replace(&one_by_one, "$input", |position| {
        Some(match inputs.get(position.parse::<usize>().ok()?) {
            None => Err(missing()),
            Some(input) if input.too_large => {
                Err(Error::invalid("the needs' results are too large together; raise the server's --max-request"))
            }
            Some(input) if input.withheld => Err(Error::invalid(format!(
                "the worker's token may not read the result of {}; let it read that type",
                input.id
            ))),
            Some(input) if input.state == State::Done => Ok(input.result.as_ref().map_or("null", Json::text).into()),
            Some(input) => to_json("an input", input),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markers_are_replaced() {
        let inputs = r#"[{"id":"e1","state":"done","result":{"$input":1}},{"id":"e2","state":"dead","error":"no"}]"#;
        let inputs: Vec<Input> = serde_json::from_str(inputs).unwrap();
        assert_eq!(
            with_results(r#"[{"$inputs":[0,2]},{"$input":0,"n":1.0},"{\"$input\":0}"]"#, &inputs).unwrap(),
            r#"[[{"$input":1},{"id":"e2","state":"dead","error":"no"}],{"$input":0,"n":1.0},"{\"$input\":0}"]"#
        );
        let withheld: Input = serde_json::from_str(r#"{"id":"e1","state":"done","withheld":true}"#).unwrap();
        assert!(with_results(r#"[{"$input":0}]"#, &[withheld]).is_err());
        assert!(with_results(r#"[{"$input":2}]"#, &inputs).is_err());
        assert!(with_results(r#"[{"$inputs":[1,18446744073709551615]}]"#, &inputs).is_err());
    }
}
