//! Reads JSON as your type, and refuses what would round an integer behind your back.
//!
//! Asked for any value, as by `Value`, serde_json gives an integer beyond 64 bits as a float. A type that asks for a
//! float, a 128-bit integer or raw text gets what it asked for.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use tupled_model::json::Json;

/// `text` is compact, as all that comes from a space is.
pub(crate) fn from_str<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let mut rounded = Vec::new();
    // An integer of 19 digits or more covers one of these chunks.
    if text.as_bytes().chunks_exact(10).any(|chunk| chunk.iter().all(u8::is_ascii_digit)) {
        find_rounded(Json::new(text), &mut rounded);
    }
    if rounded.is_empty() {
        return serde_json::from_str(text);
    }
    rounded.sort_unstable();
    let mut source = serde_json::Deserializer::from_str(text);
    let value = T::deserialize(Watched { inner: &mut source, rounded: &rounded, wants_any: false })?;
    source.end().map(|()| value)
}

/// Collects the bits of each float that an integer would become, if that float is spelled with other digits.
fn find_rounded(value: Json<'_>, rounded: &mut Vec<u64>) {
    let text = value.text();
    if !value.is_number() {
        value.elements().chain(value.members().map(|(_, value)| value)).for_each(|part| find_rounded(part, rounded));
    } else if !text.contains(['.', 'e', 'E']) && text.parse::<i64>().is_err() && text.parse::<u64>().is_err() {
        rounded.extend(text.parse::<f64>().ok().filter(|float| float.to_string() != text).map(f64::to_bits));
    }
}

/// Any of serde's parts, which passes every call on and wraps the parts that it hands out.
struct Watched<'a, T> {
    inner: T,
    rounded: &'a [u64],
    /// For a visitor: it named no type.
    wants_any: bool,
}

impl<'a, T> Watched<'a, T> {
    fn wrap<U>(&self, inner: U) -> Watched<'a, U> {
        Watched { inner, rounded: self.rounded, wants_any: false }
    }
}

macro_rules! pass_visitor {
    ($($method:ident($($name:ident: $kind:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $kind,)* visitor: V) -> Result<V::Value, Self::Error> {
            let visitor = self.wrap(visitor);
            self.inner.$method($($name,)* visitor)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Watched<'_, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(Watched { inner: visitor, rounded: self.rounded, wants_any: true })
    }

    pass_visitor! {
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_unit() deserialize_seq()
        deserialize_map() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize) deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

macro_rules! pass_value {
    ($($method:ident($($name:ident: $kind:ty)?))*) => {$(
        fn $method<E: de::Error>(self, $($name: $kind)?) -> Result<Self::Value, E> {
            self.inner.$method($($name)?)
        }
    )*};
}

macro_rules! pass_part {
    ($($method:ident($part:path))*) => {$(
        fn $method<P: $part>(self, part: P) -> Result<Self::Value, P::Error> {
            let part = self.wrap(part);
            self.inner.$method(part)
        }
    )*};
}

/// serde's own methods lead from the narrower numbers and from `char` to these.
impl<'de, V: Visitor<'de>> Visitor<'de> for Watched<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<V::Value, E> {
        if self.wants_any && self.rounded.binary_search(&number.to_bits()).is_ok() {
            return Err(E::custom("it would round an integer beyond 64 bits; read that as u128, i128 or tupled::Json"));
        }
        self.inner.visit_f64(number)
    }

    pass_value! {
        visit_bool(value: bool) visit_i64(value: i64) visit_i128(value: i128) visit_u64(value: u64) visit_u128(value: u128)
        visit_str(value: &str) visit_borrowed_str(value: &'de str) visit_bytes(value: &[u8]) visit_none() visit_unit()
    }

    pass_part! {
        visit_some(Deserializer<'de>) visit_newtype_struct(Deserializer<'de>)
        visit_seq(de::SeqAccess<'de>) visit_map(de::MapAccess<'de>) visit_enum(de::EnumAccess<'de>)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Watched<'_, S> {
    type Value = S::Value;

    pass_part! { deserialize(Deserializer<'de>) }
}

impl<'de, A: de::SeqAccess<'de>> de::SeqAccess<'de> for Watched<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.wrap(seed))
    }
}

impl<'de, A: de::MapAccess<'de>> de::MapAccess<'de> for Watched<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.wrap(seed))
    }
}

impl<'a, 'de, A: de::EnumAccess<'de>> de::EnumAccess<'de> for Watched<'a, A> {
    type Error = A::Error;
    type Variant = Watched<'a, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, inner) = self.inner.variant_seed(seed)?;
        Ok((name, Watched { inner, rounded: self.rounded, wants_any: false }))
    }
}

impl<'de, A: de::VariantAccess<'de>> de::VariantAccess<'de> for Watched<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.wrap(seed);
        self.inner.newtype_variant_seed(seed)
    }

    pass_visitor! { tuple_variant(length: usize) struct_variant(fields: &'static [&'static str]) }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;
    use serde_json::{Value, json};

    use super::from_str;

    #[derive(serde::Deserialize)]
    enum Reading {
        Mixed { whole: u128, float: f64, raw: Box<RawValue>, any: Option<Value> },
    }

    #[test]
    fn only_what_would_round_an_integer_unasked_is_refused() {
        let large = u128::from(u64::MAX) + 2;
        let read = |any: &str| {
            let members = format!(r#""whole":{large},"float":{large},"raw":{large},"unused":{large},"any":[{any}]"#);
            from_str::<Reading>(&format!(r#"{{"Mixed":{{{members}}}}}"#))
        };
        for any in [large.to_string(), "-9223372036854775809".into(), format!(r#"{{"a":{large}}}"#)] {
            assert!(read(&any).is_err_and(|error| error.to_string().contains("round")), "{any}");
        }
        let Reading::Mixed { whole, float, raw, any } = read("18446744073709551615,100000000000000000000").unwrap();
        assert_eq!((whole, float, raw.get()), (large, large as f64, &*large.to_string()));
        assert_eq!(any, Some(json!([u64::MAX, 1e20])));
    }
}
