//! A shop's catalogue as RDF, and a branch that sends its orders over a link.

use serde_json::json;
use tupled_model::error::Error;
use tupled_model::operation::Op;

use super::actor::{Actor, one_of};

pub(super) async fn start(office: Actor, branch: Actor, url: Option<String>) -> Result<(), Error> {
    for (space, item, name, price) in [(&office, "print", "Framed print", 49), (&branch, "mug", "Photo mug", 12)] {
        let graph = format!("https://shop.example/{item}");
        let turtle = format!(r#"@prefix s: <https://schema.org/> . <{graph}#it> s:name "{name}" ; s:price {price} ."#);
        let product = json!({"type": "product", "format": "turtle", "graph": graph, "data": turtle});
        // Parsing starts a process, which the server's start need not wait for.
        let space = space.clone();
        tokio::spawn(async move { space.write(product).await });
    }
    let Some(url) = url else { return Ok(()) };
    let link = json!({"url": format!("{url}/{}", office.space), "forward": [{"type": "order"}]});
    branch.write(json!({"type": "sys.link", "key": "office", "data": link})).await?;
    branch.named(json!({"app": "till"})).repeat(3000..8000, |till| async move {
        till.write(json!({"type": "order", "data": {"item": one_of(&["print", "mug"])}, "ttl": "1m"})).await
    });
    office.named(json!({"app": "dispatch"})).repeat(2000..6000, |dispatch| async move {
        dispatch.call(Op::Take, json!({"type": "order", "wait": "5m"})).await.map(drop)
    });
    Ok(())
}
