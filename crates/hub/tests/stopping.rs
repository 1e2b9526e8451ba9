//! What callers are told when a hub stops under them.

use tupled_hub::{Config, Hub, Outcome};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

#[tokio::test]
async fn a_purge_that_is_cut_short_is_in_doubt_and_a_wait_may_try_again() {
    let job = |op| Call::new(op, "main").with(Param::Type, "job");
    // The purge goes on in another thread, and may be over before the stop.
    for _ in 0..20 {
        let hub = Hub::in_memory(Config::default());
        let mut session = hub.session();
        let mut run = |call: Call<'_>| {
            session.prepare(Ok(&call), Access::full());
            session.run(usize::MAX, usize::MAX).next().unwrap()
        };
        for _ in 0..10_000 {
            run(job(Op::Write).with(Param::Data, "{}"));
        }
        let wait = run(job(Op::Take).with(Param::Key, "none").with(Param::Wait, "1h"));
        let (Outcome::Pending(wait), Outcome::Pending(purge)) = (wait, run(job(Op::Purge))) else {
            panic!("neither can be answered at once");
        };
        hub.stop();
        assert_eq!(wait.await.unwrap_err().code, Code::TryAgain);
        if let Err(error) = purge.await {
            return assert_eq!(error.code, Code::InDoubt);
        }
    }
    panic!("no purge was cut short");
}
