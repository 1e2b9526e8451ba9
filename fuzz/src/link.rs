//! Whatever frames a neighbour sends, the space stays sound.

use std::sync::Arc;

use tupled_hub::Hub;
pub use tupled_link::fuzzing::samples;
use tupled_link::{Links, Options};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::operation::Op;

pub fn run(input: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let hub = Hub::in_memory(Default::default());
    let links = Links::start(
        &hub,
        Options { runtime: runtime.handle().clone(), may_dial: false, server_url: None, has_rdf: false },
    );
    hub.attach(vec![links.clone() as Arc<_>]);
    let call = async |op, words: &[&str]| {
        let call = Call::from_words(op, ["main"].iter().chain(words).map(|word| word.as_bytes())).unwrap();
        if let Some(reply) = hub.call_for_text(call, Access::full()).await.unwrap() {
            crate::texts::assert_json(&reply);
        }
    };
    runtime.block_on(async {
        call(Op::Write, &["job", r#"{"n":1}"#, "key", "k"]).await;
        tupled_link::fuzzing::hear(&links, "main", input).await;
        call(Op::Follow, &["*", "{}", "after", "start"]).await;
        call(Op::Claim, &["*", r#"{"n":1}"#]).await;
        call(Op::List, &["*", "{}"]).await;
        crate::texts::assert_json(links.reports()[0].1.to_string().as_bytes());
        hub.stop();
        tokio::task::yield_now().await;
    });
}
