//! What `--until-empty` waits for, and how it ends.

use std::time::Duration;

use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::relay::log;
use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::values::{elements, field, plain, quoted};

/// Nothing can wait for a linked space to be empty, so it is asked this often.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub struct Backlog<'a> {
    link: &'a Link,
    claim: &'a Call<'static>,
    dead_at_start: Option<u64>,
}

impl<'a> Backlog<'a> {
    /// The entries that the claim matches.
    pub async fn of(link: &'a Link, claim: &'a Call<'static>) -> Outcome<Backlog<'a>> {
        let backlog = Backlog { link, claim, dead_at_start: None };
        Ok(Backlog { dead_at_start: backlog.dead().await?, ..backlog })
    }

    /// Ends when every entry is gone or dead.
    pub async fn emptied(&self) -> Outcome {
        let given = |param| self.claim.get(param).unwrap_or_default();
        let (types, pattern) = (quoted(given(Param::Type)), given(Param::Pattern));
        let steps = format!(r#"[{{"op":"absent","type":{types},"pattern":{pattern}}}]"#);
        let (mut was_empty, mut missed) = (false, String::new());
        let scope = self.claim.get(Param::Scope).unwrap_or("local").to_ascii_lowercase();
        loop {
            if matches!(&*scope, "local" | "all") {
                let emptied = Call::new(Op::Atomic, "").with(Param::Steps, steps.clone());
                self.link.ask(emptied.with(Param::Wait, "forever")).await?;
            }
            if scope == "local" {
                return Ok(());
            }
            let reply = self.link.request(self.count().with(Param::By, "state")).await?.unwrap_or_default();
            let reply = Json::new(&reply);
            let unreachable = Vec::from_iter(elements(reply, "unreachable").into_iter().map(plain)).join(", ");
            if !unreachable.is_empty() && unreachable != missed {
                log(format!("there may be entries in spaces that cannot be reached; waiting for {unreachable}")).await;
            }
            let is_dead = |group: Json<'_>| field(group, "value") == "dead";
            let is_empty = unreachable.is_empty() && elements(reply, "groups").into_iter().all(is_dead);
            // One count can miss an entry that is moving.
            match (was_empty, is_empty) {
                (true, true) => return Ok(()),
                (false, true) => {}
                (_, false) => tokio::time::sleep(LOOK_AGAIN).await,
            }
            (was_empty, missed) = (is_empty, unreachable);
        }
    }

    /// Fails if entries died while the worker ran, in its hands or in another's, and are still dead.
    pub async fn verdict(&self, died_here: u64) -> Outcome {
        let dead = self.dead().await?.unwrap_or(died_here);
        let died = dead.saturating_sub(self.dead_at_start.unwrap_or_default()).max(died_here.min(dead));
        let types = self.claim.get(Param::Type).unwrap_or_default();
        let mend = format!("`tupled list '{types}' --state dead` shows why, and `tupled retry` runs them again");
        if died > 0 {
            return Err(Failure::Local(format!("{} died; {mend}", output::entries(died))));
        }
        if dead > 0 {
            log(format!("{} had died before this worker started; {mend}", output::entries(dead))).await;
        }
        Ok(())
    }

    /// `None` if the token may not count.
    async fn dead(&self) -> Outcome<Option<u64>> {
        match self.link.request(self.count().with(Param::State, "dead")).await {
            Err(error) if error.code == Code::NoPerm => Ok(None),
            reply => Ok(reply?.and_then(|reply| Json::new(&reply).field("count")?.integer())),
        }
    }

    fn count(&self) -> Call<'static> {
        let template =
            self.claim.values().filter(|(param, _)| [Param::Type, Param::Pattern, Param::Scope].contains(param));
        template.fold(Call::new(Op::Count, ""), |call, (param, value)| call.with(param, value.to_owned()))
    }
}
