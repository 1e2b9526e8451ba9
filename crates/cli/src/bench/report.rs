//! Rates and percentiles.

use std::time::Duration;

use indicatif::HumanCount;

use crate::output::Output;
use crate::output::table::Table;
use crate::values;

/// With their places in thousandths.
const PERCENTILES: [(&str, usize); 5] = [("p50", 500), ("p90", 900), ("p99", 990), ("p999", 999), ("max", 1000)];

pub struct Measurement {
    operation: &'static str,
    count: usize,
    elapsed: Duration,
    percentiles: [Duration; PERCENTILES.len()],
}

impl Measurement {
    pub fn new(operation: &'static str, elapsed: Duration, mut latencies: Vec<Duration>) -> Measurement {
        latencies.sort_unstable();
        let count = latencies.len();
        let percentiles = PERCENTILES.map(|(_, place)| latencies[(count * place).div_ceil(1000) - 1]);
        Measurement { operation, count, elapsed, percentiles }
    }

    fn rate(&self) -> u64 {
        (self.count as f64 / self.elapsed.as_secs_f64()).round() as u64
    }

    fn milliseconds(&self) -> impl Iterator<Item = String> {
        self.percentiles.iter().map(|latency| format!("{:.3}", latency.as_secs_f64() * 1000.0))
    }

    fn row(&self) -> Vec<String> {
        let counts = [self.count as u64, self.rate()].map(|count| HumanCount(count).to_string());
        std::iter::once(self.operation.to_owned()).chain(counts).chain(self.milliseconds()).collect()
    }

    fn json_line(&self) -> String {
        let latencies = PERCENTILES.iter().map(|(name, _)| name).zip(self.milliseconds());
        let members = [
            ("op", values::quoted(self.operation)),
            ("count", self.count.to_string()),
            ("seconds", format!("{:.3}", self.elapsed.as_secs_f64())),
            ("per_second", self.rate().to_string()),
            ("latency_ms", values::members(latencies)),
        ];
        values::members(members) + "\n"
    }
}

pub fn render(measurements: &[Measurement], output: Output) -> String {
    if !output.for_people() {
        return measurements.iter().map(Measurement::json_line).collect();
    }
    let headings = ["op", "count", "per second", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms"];
    Table::new(&headings).render(measurements.iter().map(Measurement::row))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let measured =
            Measurement::new("x", Duration::from_secs(2), (1..=200).rev().map(Duration::from_millis).collect());
        assert_eq!(measured.percentiles.map(|latency| latency.as_millis()), [100, 180, 198, 200, 200]);
        assert_eq!(measured.rate(), 100);
    }
}
