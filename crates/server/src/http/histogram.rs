//! The histograms that `stats` gives, as metrics.

use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub(super) struct Histogram {
    pub count: u64,
    sum_ms: u64,
    buckets: Vec<Bucket>,
}

/// Its count includes those of the buckets before it.
#[derive(Debug, Deserialize)]
struct Bucket {
    up_to_ms: u64,
    count: u64,
}

/// Histograms in seconds, each with its labels.
#[derive(Debug, Default)]
pub(super) struct Histograms(pub Vec<([(&'static str, String); 2], Histogram)>);

impl EncodeMetric for Histograms {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;
        for (labels, Histogram { count, sum_ms, buckets }) in &self.0 {
            // The encoder adds the buckets up itself, and takes the largest number for infinity.
            let bounds = buckets.iter().map(|bucket| (seconds(bucket.up_to_ms), bucket.count));
            let mut below = 0;
            let own = |(bound, total): (f64, u64)| (bound, total.saturating_sub(std::mem::replace(&mut below, total)));
            let buckets: Vec<_> = bounds.chain([(f64::MAX, *count)]).map(own).collect();
            encoder.encode_family(labels)?.encode_histogram::<NoLabelSet>(seconds(*sum_ms), *count, &buckets, None)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
