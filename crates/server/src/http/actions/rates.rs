//! How often each action has been called of late. It is kept in memory, so a restart or failover starts it afresh.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use tupled_model::time::Span;

#[derive(Default)]
pub(super) struct Rates {
    /// By the action's path.
    windows: HashMap<String, Window>,
}

#[derive(Default)]
struct Window {
    period: Duration,
    calls: VecDeque<Instant>,
}

impl Window {
    fn age(&mut self, now: Instant) {
        let past = self.calls.partition_point(|call| now - *call >= self.period);
        self.calls.drain(..past);
    }
}

impl Rates {
    /// Counts a call, or says how long it is until there is room for one.
    pub fn charge(&mut self, action: &str, (most, period): (u32, Span), now: Instant) -> Result<(), Duration> {
        // Before the table grows, it drops the actions that are idle or gone.
        if self.windows.len() == self.windows.capacity() && !self.windows.contains_key(action) {
            self.windows.values_mut().for_each(|window| window.age(now));
            self.windows.retain(|_, window| !window.calls.is_empty());
        }
        let window = self.windows.entry(action.into()).or_default();
        window.period = Duration::from_millis(period.0);
        window.age(now);
        match window.calls.len().checked_sub(most as usize) {
            Some(in_the_way) => Err(window.period - (now - window.calls[in_the_way])),
            None => {
                window.calls.push_back(now);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_A_MINUTE: (u32, Span) = (2, Span::seconds(60));

    #[test]
    fn no_minute_holds_more_calls_than_the_rate_and_refused_ones_do_not_count() {
        let (mut rates, start) = (Rates::default(), Instant::now());
        let mut call = |second| {
            rates.charge("bell", TWO_A_MINUTE, start + Duration::from_secs(second)).map_err(|wait| wait.as_secs())
        };
        assert_eq!([0, 50, 55, 60, 61, 110].map(&mut call), [Ok(()), Ok(()), Err(5), Ok(()), Err(49), Ok(())]);
    }

    #[test]
    fn idle_actions_are_forgotten() {
        let (mut rates, start) = (Rates::default(), Instant::now());
        for minute in 0..1000 {
            rates.charge(&minute.to_string(), TWO_A_MINUTE, start + Duration::from_secs(60 * minute)).unwrap();
        }
        assert!(rates.windows.len() < 10);
    }
}
