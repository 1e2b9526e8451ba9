//! Turns a pattern's JSON into tests.

use super::expression::{Compiling, Expression};
use super::test::{Comparison, Test, Values};
use crate::error::{Error, Exceeded, clip, closest, invalid};
use crate::json::Json;

const OPERATORS: [&str; 17] = [
    "$eq",
    "$ne",
    "$in",
    "$nin",
    "$lt",
    "$lte",
    "$gt",
    "$gte",
    "$exists",
    "$type",
    "$prefix",
    "$regex",
    "$contains",
    "$subset",
    "$and",
    "$or",
    "$not",
];
const KINDS: [&str; 7] = ["string", "number", "integer", "boolean", "null", "array", "object"];

/// Compiling an expression is slow next to all else that a request does.
const MOST_EXPRESSIONS: usize = 16;

/// These run for each element of an array, so their number multiplies the cost of a match.
const MOST_FOR_EACH_ELEMENT: usize = 64;

pub(super) struct Parser {
    pub compiling: Compiling,
    pub expressions: usize,
    pub expression_bytes: usize,
    pub tests: usize,
}

impl Parser {
    pub fn test(&mut self, pattern: Json<'_>) -> Result<Test, Error> {
        self.tests += 1;
        if pattern.is_array() {
            return self.tests(pattern).map(Test::Tuple);
        }
        if !pattern.is_object() {
            return Ok(Test::Equals(pattern.text().into()));
        }
        let (mut tests, mut fields) = (Vec::new(), Vec::new());
        for (key, value) in pattern.members() {
            let key = key.string().unwrap_or_default();
            match key.strip_prefix('$') {
                Some(rest) if !rest.starts_with('$') => tests.push(self.operator(&key, value)?),
                escaped => {
                    let test = self.test(value).map_err(|error| error.within(format_args!("in {:?}", clip(&key))))?;
                    fields.push((escaped.unwrap_or(&key).into(), test));
                }
            }
        }
        if tests.is_empty() && !fields.is_empty() {
            return Ok(Test::Fields(fields));
        }
        tests.extend((!fields.is_empty()).then_some(Test::Fields(fields)));
        Ok(all_of(tests))
    }

    fn tests(&mut self, list: Json<'_>) -> Result<Vec<Test>, Error> {
        list.elements().map(|pattern| self.test(pattern)).collect()
    }

    fn operator(&mut self, name: &str, value: Json<'_>) -> Result<Test, Error> {
        let needs = |what: &str| invalid!("{name} needs {what}, not {}", clip(value.text()));
        let list = || if value.is_array() { Ok(value) } else { Err(needs("a list")) };
        let values = || {
            let mut values: Vec<_> = list()?.elements().map(|value| (value.digest(), value.text().into())).collect();
            values.sort_unstable();
            Ok::<_, Error>(Values(values))
        };
        let compare = |comparison| match value.is_number() || value.is_string() {
            true => Ok(Test::Compare(comparison, value.text().into())),
            false => Err(needs("a number or a string")),
        };
        let string = || value.string().ok_or_else(|| needs("a string"));
        Ok(match name {
            "$eq" => Test::Equals(value.text().into()),
            "$ne" => Test::Differs(Box::new(Test::Equals(value.text().into()))),
            "$in" => Test::In(values()?),
            "$nin" => Test::Differs(Box::new(Test::In(values()?))),
            "$lt" => compare(Comparison::Less)?,
            "$lte" => compare(Comparison::AtMost)?,
            "$gt" => compare(Comparison::Greater)?,
            "$gte" => compare(Comparison::AtLeast)?,
            "$exists" => Test::Exists(value.boolean().ok_or_else(|| needs("true or false"))?),
            "$type" => {
                let kind = KINDS.into_iter().find(|kind| value.string().is_some_and(|name| name == *kind));
                Test::Kind(kind.ok_or_else(|| needs(&format!("one of {}", KINDS.join(", "))))?)
            }
            "$prefix" => Test::Prefix(string()?.into()),
            "$regex" => self.expression(&string()?)?,
            "$contains" => {
                let before = self.tests;
                let test = self.test(value)?;
                if self.tests - before > MOST_FOR_EACH_ELEMENT {
                    let message = format!("$contains holds over {MOST_FOR_EACH_ELEMENT} tests; list values with $in");
                    return Err(Error::limit(Exceeded::Size, message));
                }
                Test::Contains(Box::new(test))
            }
            "$subset" => Test::Subset(values()?),
            "$and" => all_of(self.tests(list()?)?),
            "$or" => Test::Or(self.tests(list()?)?),
            "$not" => Test::Not(Box::new(self.test(value)?)),
            _ => {
                let mend = match closest(name, OPERATORS) {
                    Some(meant) => format!("did you mean {meant}?"),
                    None => format!("the operators are {}.", OPERATORS.join(" ")),
                };
                return Err(invalid!("unknown operator {0}; {mend} For a field of that name, write ${0}", clip(name)));
            }
        })
    }

    fn expression(&mut self, text: &str) -> Result<Test, Error> {
        self.expressions += 1;
        if self.expressions > MOST_EXPRESSIONS {
            let message = format!("there are over {MOST_EXPRESSIONS} uses of $regex; join them with |, or use $in");
            return Err(Error::limit(Exceeded::Size, message));
        }
        let expression = Expression::get(text, self.compiling)?;
        self.expression_bytes += expression.bytes;
        Ok(Test::Regex(expression))
    }
}

fn all_of(mut tests: Vec<Test>) -> Test {
    if tests.len() > 1 { Test::And(tests) } else { tests.pop().unwrap_or(Test::Any) }
}
