//! What a room has besides programs: MQTT devices, an action and a display.

use serde_json::json;
use tupled_model::error::Error;
use tupled_model::operation::Op;

use super::actor::{Actor, one_of};

pub(super) async fn start(setup: &Actor) -> Result<(), Error> {
    for (host, id) in (21..).zip(["hall-motion", "hall-lamp", "lab-climate"]) {
        let address = format!("192.0.2.{host}:{}", fastrand::u16(49152..));
        let client = json!({"id": id, "address": address, "version": 5, "keep_alive": 60, "persistent": host == 22});
        setup.write(json!({"type": "mqtt.client", "key": id, "data": client})).await?;
    }
    setup.clone().repeat(2000..4000, |device| async move {
        let readings = [
            ("lab/climate/celsius", json!(f64::from(fastrand::u8(200..230)) / 10.0)),
            ("lab/climate/humidity", json!(fastrand::u8(40..50))),
            ("hall/motion", json!({"moving": fastrand::bool()})),
            ("hall/lamp/state", json!(one_of(&["ON", "OFF"]))),
        ];
        for (topic, value) in readings {
            let data = json!({"topic": topic, "path": topic.split('/').collect::<Vec<_>>(), "value": value});
            device.write(json!({"type": "mqtt.message", "key": topic, "data": data})).await?;
        }
        Ok(())
    });

    // Nobody knows its secret. The dashboard can give it a URL.
    let announce = json!({"type": "display.show", "data": {"text": "$.message"}, "ttl": "1m"});
    let action = json!({"label": "Announce", "write": [announce], "hash": "0".repeat(64)});
    setup.write(json!({"type": "sys.action", "key": "announce", "data": action})).await?;
    let welcome = json!({"text": "Welcome. The review starts at ten."});
    setup.write(json!({"type": "display.show", "key": "lobby", "to": {"device": "lobby"}, "data": welcome})).await?;
    setup.named(json!({"app": "display", "device": "lobby"})).repeat(9000..10_000, |screen| async move {
        let shown = screen.call(Op::Read, json!({"type": "display.show", "order": "newest"})).await?;
        let mut data = json!({"device": "lobby", "width": 1920, "height": 1080});
        if let Some(id) = shown.get("id") {
            data["showing"] = id.clone();
        }
        screen.write(json!({"type": "display.screen", "key": "lobby", "data": data, "ttl": "30s"})).await
    });
    Ok(())
}
