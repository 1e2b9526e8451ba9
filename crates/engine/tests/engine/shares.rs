//! No token can use up the readers or transactions of the others, and no unset selector removes anything.

use std::sync::Arc;

use tupled_engine::Shares;
use tupled_engine::Space;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::limits::Limits;
use tupled_model::operation::Op;

use crate::rig::Rig;

fn reading(name: &str, shares: &Shares) -> Rig {
    let mut rig = Rig::new(Limits::default());
    rig.space = Space::new("main", Limits::default(), rig.now, 1, true, shares.clone());
    rig.access = Arc::new(Access { name: name.into(), rights: vec![Right::Read], ..Access::default() });
    rig
}

#[test]
fn a_token_has_one_share_of_readers_and_of_transactions_across_all_spaces() {
    for command in ["begin lease forever request_id r", "read news {} reader r"] {
        let shares = Shares::default();
        let (mut here, mut there) = (reading("a", &shares), reading("a", &shares));
        (0..10_000).for_each(|n| _ = here.run(&format!("{command}{n}")));
        let refusal = there.words(&command.split(' ').collect::<Vec<_>>()).1.unwrap().unwrap_err();
        assert_eq!(refusal.code, Code::Limit, "{command}");
        here.access = reading("b", &shares).access;
        here.run(command);
        here.access = Access::full().clone();
        here.run("drop");
        there.run(command);
    }
}

#[test]
fn an_unset_selector_is_refused_wherever_entries_are_removed_or_handed_out() {
    for op in [Op::Read, Op::Take, Op::Claim, Op::Purge, Op::Retry] {
        let selectors = ["id", "key", "from", "graph", "where", "state", "reader"];
        for param in op.describe().options().filter(|param| selectors.contains(&param.name())) {
            let body = format!(r#"{{"type":"job","{}":null}}"#, param.name());
            assert!(Call::from_json(op, "main", body.as_bytes()).unwrap_err().message.contains("is null"), "{body}");
        }
    }
    assert!(Call::from_json(Op::List, "main", br#"{"type":"job","state":null,"after":null}"#).is_ok());
}
