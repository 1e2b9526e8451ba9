//! `tupled body`: an entry's bytes, as they were written.

use std::io::{self, IsTerminal};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::{output, values};

const EXAMPLES: &str = "Examples:
  tupled body e42 > cat.png
  tupled take image | tupled body - > cat.png";

/// Print the bytes of an entry's body
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Body {
    /// An entry's id, or - for an entry on standard input, as read, take and claim print it
    id: String,
    #[command(flatten)]
    connection: Connection,
}

impl Body {
    pub async fn run(self) -> Outcome {
        let entry = match self.id.as_str() {
            "-" => values::json("entry", &[self.id])?,
            _ => self.connection.open().await?.ask(Call::new(Op::Show, "").with(Param::Id, self.id)).await?,
        };
        let entry = Json::new(&entry);
        let body = match (entry.field("body"), entry.field("id").map(values::plain)) {
            (Some(body), _) => decode(body).map_err(|error| Failure::invalid(error.to_string()))?,
            (None, None) => return Err(Failure::invalid("standard input does not hold one entry")),
            (None, Some(_)) if entry.field("body_size").is_some() => {
                return Err(Failure::invalid("the entry has only its body_size; list it with --bodies"));
            }
            (None, Some(id)) => return Err(Error::new(Code::NotFound, format!("entry {id} has no body")).into()),
        };
        if !io::stdout().is_terminal() {
            return output::print_bytes(&body);
        }
        let text = str::from_utf8(&body);
        let text = text.map_err(|_| Failure::invalid("the body is not text; send it to a file or a pipe"))?;
        output::print(&output::visible_lines(text))
    }
}

/// The bytes that the member `body` stands for.
pub fn decode(body: Json<'_>) -> io::Result<Vec<u8>> {
    let bytes = body.string().and_then(|text| BASE64_STANDARD.decode(&*text).ok());
    bytes.ok_or_else(|| io::Error::other("the entry's body is not base64"))
}
