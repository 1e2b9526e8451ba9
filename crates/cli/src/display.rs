//! `tupled display`: sends a page, some text or an image to a screen.

use std::path::Path;

use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::values::{self, members, quoted};

const SHOW: &str = "display.show";
const SCREEN: &str = "display.screen";

/// Those that browsers show, by a file's ending.
const IMAGES: [(&str, &str); 8] = [
    ("avif", "image/avif"),
    ("bmp", "image/bmp"),
    ("gif", "image/gif"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("webp", "image/webp"),
];

const EXAMPLES: &str = "A display is a browser that is left open at http://HOST:PORT/display?device=NAME.

Examples:
  tupled display front https://example.org/agenda
  tupled display front @plan.png
  tupled display front 'Lunch is here' --ttl 1m
  tupled display front --clear";

/// Send a web page, some text or an image to a display
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Display {
    /// The display's device name
    name: String,
    /// An http or https URL, text, @file with an image or text, or - for text on standard input
    #[arg(value_name = "URL|TEXT|@FILE", required_unless_present = "clear")]
    content: Option<String>,
    /// Show the argument as text, even if it is a URL or starts with @
    #[arg(long)]
    text: bool,
    /// Show it for this long, and then go back to what was there
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// Take away what was sent to stay
    #[arg(long, conflicts_with_all = ["content", "text", "ttl"])]
    clear: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Display {
    pub async fn run(self) -> Outcome {
        if self.name.is_empty() {
            return Err(Failure::invalid("the display's name is empty, as from a variable that is not set"));
        }
        self.connection.check_space_is_not_blank()?;
        let (call, done) = match &self.content {
            Some(content) => (self.write(content)?, "sent to"),
            None => (self.keyed(Op::Purge, SHOW), "cleared"),
        };
        let link = self.connection.open().await?;
        let reply = link.ask(call).await?;
        let done = |_: Json<'_>| format!("{done} {}\n", output::visible(&self.name));
        output::print(&self.output.render(Json::new(&reply), done))?;
        if !self.clear && self.is_away(&link).await {
            output::note(&format!("no display named {:?} is open; it will show this when it is", self.name));
        }
        Ok(())
    }

    fn keyed(&self, op: Op, type_name: &'static str) -> Call<'static> {
        Call::new(op, "").with(Param::Type, type_name).with(Param::Key, self.name.clone())
    }

    /// What stays has the display's name as its key, so that it replaces the last. What passes lies over that.
    fn write(&self, content: &str) -> Outcome<Call<'static>> {
        let mut write = match &self.ttl {
            Some(ttl) => Call::new(Op::Write, "").with(Param::Type, SHOW).with(Param::Ttl, ttl.clone()),
            None => self.keyed(Op::Write, SHOW).with(Param::Ttl, "forever"),
        };
        write.set(Param::To, members([("device", quoted(&self.name))]));
        let (member, text) = if self.text {
            ("text", content.to_owned())
        } else if is_url(content) {
            ("url", content.to_owned())
        } else if let Some((file, media_type)) = image(content) {
            write.set_body(values::bytes("the image", content)?);
            write.set(Param::ContentType, media_type);
            ("file", file.to_owned())
        } else {
            ("text", values::text(&not_an_image(), content)?)
        };
        Ok(write.with(Param::Data, members([(member, quoted(&text))])))
    }

    /// A token that may only write cannot tell.
    async fn is_away(&self, link: &Link) -> bool {
        matches!(link.count(self.keyed(Op::Count, SCREEN)).await, Ok(0))
    }
}

fn is_url(content: &str) -> bool {
    let is_web = |scheme: &str| ["http", "https"].iter().any(|web| web.eq_ignore_ascii_case(scheme));
    content.split_once("://").is_some_and(|(scheme, _)| is_web(scheme)) && !content.contains(char::is_whitespace)
}

/// The file's name and its media type.
fn image(content: &str) -> Option<(&str, &'static str)> {
    let path = Path::new(content.strip_prefix('@')?);
    let ending = path.extension()?;
    let (_, media_type) = IMAGES.into_iter().find(|(known, _)| ending.eq_ignore_ascii_case(known))?;
    Some((path.file_name()?.to_str()?, media_type))
}

fn not_an_image() -> String {
    format!("the text (an image's name ends in {})", IMAGES.map(|(ending, _)| ending).join(", "))
}
