//! Integers and decimals of any size. The evaluator's own have 64 bits, and 18 places in 128 bits.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use oxrdf::vocab::xsd;
use oxrdf::{Literal, NamedNodeRef, Term};
use spareval::ExpressionTerm;

/// The evaluator's decimal places.
const PLACES: i64 = 18;
/// Its decimals can have any number of whole digits up to this.
const WHOLE_DIGITS: i64 = 20;

const INTEGERS: [NamedNodeRef<'_>; 13] = [
    xsd::INTEGER,
    xsd::LONG,
    xsd::INT,
    xsd::SHORT,
    xsd::BYTE,
    xsd::UNSIGNED_LONG,
    xsd::UNSIGNED_INT,
    xsd::UNSIGNED_SHORT,
    xsd::UNSIGNED_BYTE,
    xsd::POSITIVE_INTEGER,
    xsd::NEGATIVE_INTEGER,
    xsd::NON_POSITIVE_INTEGER,
    xsd::NON_NEGATIVE_INTEGER,
];

pub struct Exact {
    pub value: BigDecimal,
    pub is_integer: bool,
}

impl Exact {
    pub fn of(term: &Term) -> Option<Exact> {
        let Term::Literal(literal) = term else { return None };
        let is_integer = INTEGERS.contains(&literal.datatype());
        (is_integer || literal.datatype() == xsd::DECIMAL).then(|| Exact::parse(literal.value(), is_integer))?
    }

    pub fn outsized(term: &Term) -> Option<Exact> {
        matches!(term, Term::Literal(literal) if is_outsized(literal)).then(|| Exact::of(term))?
    }

    pub fn parse(text: &str, is_integer: bool) -> Option<Exact> {
        if let Ok(small) = text.parse::<i64>() {
            return Some(Exact { value: small.into(), is_integer });
        }
        // The library also reads exponents and underscores, which XML Schema does not allow.
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let is_plain = unsigned.bytes().all(|byte| byte.is_ascii_digit() || (byte == b'.' && !is_integer));
        Some(Exact { value: is_plain.then(|| text.parse().ok())??, is_integer })
    }

    /// Exact, unless it has more places than the evaluator's decimals and both factors, and over 18 significant digits.
    pub fn times(&self, other: &Exact) -> BigDecimal {
        let product = &self.value * &other.value;
        let places = self.places_with(other, product.order_of_magnitude());
        product.with_scale_round(places.min(product.fractional_digit_count()), RoundingMode::HalfEven)
    }

    /// Cut where the evaluator cuts it, if that can hold both numbers.
    pub fn over(&self, divisor: &Exact) -> Option<BigDecimal> {
        if divisor.value.is_zero() {
            return None;
        }
        let fits =
            |value: &BigDecimal| value.order_of_magnitude() < WHOLE_DIGITS && value.fractional_digit_count() <= PLACES;
        let magnitude = self.value.order_of_magnitude() - divisor.value.order_of_magnitude() - 1;
        let places =
            if fits(&self.value) && fits(&divisor.value) { PLACES } else { self.places_with(divisor, magnitude) };
        let (digits, scale) = divisor.value.as_bigint_and_scale();
        Some(BigDecimal::new(self.value.with_scale(places + scale).into_bigint_and_scale().0 / &*digits, places))
    }

    fn places_with(&self, other: &Exact, magnitude: i64) -> i64 {
        let given = self.value.fractional_digit_count().max(other.value.fractional_digit_count());
        given.max(PLACES).max(PLACES - 1 - magnitude)
    }

    /// The nearest, which the library's own conversion does not always give.
    pub fn to_f64(&self) -> f64 {
        self.value.to_plain_string().parse().unwrap_or(f64::NAN)
    }

    /// A number that the evaluator can hold and that sorts alike, apart from ties.
    pub fn coarse(&self) -> Term {
        if self.value.order_of_magnitude() > WHOLE_DIGITS {
            return Literal::from(self.to_f64()).into();
        }
        let floor = Exact { value: self.value.with_scale_round(PLACES, RoundingMode::Floor), is_integer: false }.into();
        Exact::outsized(&floor).map_or(floor, |number| Literal::from(number.to_f64()).into())
    }

    /// A text that sorts as the number does.
    pub fn sort_text(&self) -> String {
        let magnitude = self.value.order_of_magnitude().saturating_sub(i64::MIN / 2);
        let digits = format!("{magnitude:019}{}", self.value.normalized().as_bigint_and_scale().0.magnitude());
        if self.value.is_negative() {
            let flipped: String = digits.bytes().map(|digit| char::from(b'0' + b'9' - digit)).collect();
            return format!("-{flipped}~");
        }
        digits
    }
}

impl From<Exact> for Term {
    fn from(Exact { value, is_integer }: Exact) -> Term {
        let datatype = if is_integer { xsd::INTEGER } else { xsd::DECIMAL };
        Literal::new_typed_literal(value.normalized().to_plain_string(), datatype).into()
    }
}

/// Whether it is a number that the evaluator cannot hold, and so takes for a literal of an unknown type.
pub fn is_outsized(literal: &Literal) -> bool {
    literal.value().len() > PLACES as usize
        && (literal.datatype() == xsd::DECIMAL || INTEGERS.contains(&literal.datatype()))
        && matches!(Term::from(literal.clone()).into(), ExpressionTerm::OtherTypedLiteral { .. })
}

/// An outsized number as a double, and any other term as it is.
pub fn approximate(term: &Term) -> Term {
    Exact::outsized(term).map_or_else(|| term.clone(), |number| Literal::from(number.to_f64()).into())
}
