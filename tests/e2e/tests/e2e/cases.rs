//! The cases that every client must pass. `clients/README.md` describes the file.

use serde_json::{Value, json};
use tupled::Space;
use tupled_e2e::Server;

#[tokio::test]
async fn the_shared_cases_pass_against_a_server() {
    let server = Server::durable().await;
    run_cases(&server.connect().await, |_| true).await;
}

#[tokio::test]
async fn the_shared_cases_pass_embedded() {
    run_cases(&Space::in_memory(), |case| case["needs_server"] != true).await;
}

async fn run_cases(base: &Space, applies: fn(&Value) -> bool) {
    let file = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../clients/cases.json")).unwrap();
    let file: Value = serde_json::from_str(&file).unwrap();
    let cases = file["cases"].as_array().unwrap();
    let mut failures = Vec::new();
    for (number, case) in cases.iter().filter(|case| applies(case)).enumerate() {
        let space = base.with_name(format!("case{number}")).unwrap();
        let mut saved = vec![("space".to_owned(), Value::from(space.name()))];
        for step in case["steps"].as_array().unwrap() {
            let fill = |text: String, (name, value): &(String, Value)| {
                text.replace(&format!("\"${{{name}}}\""), &value.to_string())
            };
            let step = serde_json::from_str(&saved.iter().rev().fold(step.to_string(), fill)).unwrap();
            match run_step(&space, &step).await {
                Ok(values) => saved.extend(values),
                Err(fault) => {
                    failures.push(format!("{}\n  {step}\n  {fault}", case["name"]));
                    break;
                }
            }
        }
    }
    assert!(!cases.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}

/// Gives the values that the step saves.
async fn run_step(space: &Space, step: &Value) -> Result<Vec<(String, Value)>, String> {
    let reply = space.run(step["op"].as_str().unwrap(), step.get("args").unwrap_or(&json!({}))).await;
    let (error, no_match) = (step["error"].as_str(), step["no_match"] == true);
    let result: Value = match reply {
        Err(refusal) if error == Some(refusal.code().name()) => return Ok(Vec::new()),
        Ok(None) if no_match => return Ok(Vec::new()),
        Ok(Some(text)) if error.is_none() && !no_match => serde_json::from_str(&text).unwrap(),
        other => return Err(format!("gave {other:?}")),
    };
    let at = |pointer: &str| result.pointer(pointer).unwrap_or(&Value::Null);
    let members = |name| step[name].as_object().into_iter().flatten();
    let holds = step.get("expect").is_none_or(|expected| fits(&result, expected))
        && members("exact").all(|(pointer, value)| {
            result.pointer(pointer).is_some_and(|found| fits(found, value) && fits(value, found))
        })
        && members("includes").all(|(pointer, value)| {
            at(pointer).as_array().is_some_and(|items| items.iter().any(|item| fits(item, value)))
        })
        && step["lacks"].as_array().into_iter().flatten().all(|pointer| at(pointer.as_str().unwrap()).is_null());
    if !holds {
        return Err(format!("gave {result}"));
    }
    Ok(members("save").map(|(name, pointer)| (name.clone(), at(pointer.as_str().unwrap()).clone())).collect())
}

fn fits(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(name, expected)| found.get(name).is_some_and(|found| fits(found, expected)))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(found, expected)| fits(found, expected))
        }
        (Value::Number(found), Value::Number(expected)) if found.is_f64() || expected.is_f64() => {
            found.as_f64() == expected.as_f64()
        }
        _ => found == expected,
    }
}
