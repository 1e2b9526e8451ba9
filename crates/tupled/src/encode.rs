//! Your values as JSON text, and back.

use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize};

use crate::error::{Error, Result};
use crate::exact;

pub(crate) fn to_json(what: &str, value: impl Serialize) -> Result<String> {
    let refuse = |cause| Error::invalid(format!("{what} cannot be written as JSON: {cause}"));
    let text = serde_json::to_string(&value).map_err(refuse)?;
    // serde_json writes NaN and the infinities as null, so only then is a second look needed.
    if text.contains("null") {
        value.serialize(FiniteNumbers).map_err(refuse)?;
    }
    Ok(text)
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    exact::from_str(text)
        .map_err(|cause| Error::invalid(format!("the result does not fit {}: {cause}", std::any::type_name::<T>())))
}

/// Walks a value, and refuses the numbers that JSON lacks.
struct FiniteNumbers;

type Checked<T = ()> = Result<T, serde_json::Error>;

macro_rules! accept {
    ($result:ty, $value:expr; $($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Checked<$result> { Ok($value) })*
    };
}

macro_rules! look_inside {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $argument,)* value: &T) -> Checked { value.serialize(self) })*
    };
}

impl ser::Serializer for FiniteNumbers {
    type Ok = ();
    type Error = serde_json::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Checked {
        if number.is_finite() {
            return Ok(());
        }
        Err(ser::Error::custom(format_args!("JSON has no {number}; use a finite number, a string or None")))
    }

    accept! { (), ();
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(&'static str)
        serialize_unit_variant(&'static str, u32, &'static str)
    }

    accept! { Self, FiniteNumbers;
        serialize_seq(Option<usize>) serialize_tuple(usize) serialize_map(Option<usize>)
        serialize_tuple_struct(&'static str, usize) serialize_struct(&'static str, usize)
        serialize_tuple_variant(&'static str, u32, &'static str, usize)
        serialize_struct_variant(&'static str, u32, &'static str, usize)
    }

    look_inside! {
        serialize_some() serialize_newtype_struct(&'static str)
        serialize_newtype_variant(&'static str, u32, &'static str)
    }
}

macro_rules! walk_parts {
    ($($compound:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$compound for FiniteNumbers {
            type Ok = ();
            type Error = serde_json::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Checked {
                part.serialize(FiniteNumbers)
            })*

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

walk_parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Serialize)]
    enum Reading {
        Heat { samples: Vec<Option<f32>> },
    }

    #[test]
    fn numbers_that_json_lacks_are_refused_wherever_they_are() {
        let heat = |sample| to_json("data", (1, Reading::Heat { samples: vec![None, Some(sample)] }));
        assert_eq!(heat(0.5).unwrap(), r#"[1,{"Heat":{"samples":[null,0.5]}}]"#);
        for sample in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert!(heat(sample).unwrap_err().message().contains(&format!("JSON has no {sample}")));
        }
    }

    #[test]
    fn numbers_come_back_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let numbers = (random.u64(..), random.i128(..), random.f64() * 1e-7);
            assert_eq!(from_json(&to_json("data", numbers).unwrap()), Ok(numbers));
        }
    }
}
