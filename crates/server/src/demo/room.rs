//! A room of devices: presence, readings, a rule that wires a button to the lights, and routed messages.

use serde_json::{Value, json};
use tupled_model::error::Error;
use tupled_model::operation::Op;

use super::actor::{Actor, one_of};

const LAMPS: [&str; 2] = ["lamp-desk", "lamp-ceiling"];
const SCREENS: [&str; 2] = ["screen-front", "screen-side"];

pub(super) async fn start(setup: Actor) -> Result<(), Error> {
    let level = json!({"pattern": {"level": {"$type": "integer", "$gte": 0, "$lte": 100}}});
    setup.write(json!({"type": "sys.type", "key": "light", "data": level})).await?;
    let set_lights = json!({"type": "light.set", "data": {"level": "$.level"}, "ttl": "30s"});
    let rule = json!({"type": "button.press", "pattern": {"button": "dimmer"}, "write": [set_lights]});
    setup.write(json!({"type": "sys.rule", "key": "dimmer-sets-lights", "data": rule})).await?;

    // The phone reports less often than its presence lasts, so it comes and goes.
    let present = |name: &'static str, app: &'static str| {
        let device = setup.named(json!({"app": app, "device": name}));
        let pause = if name == "phone" { 15_000..30_000 } else { 3000..4000 };
        device.clone().repeat(pause, move |device| async move {
            device.write(json!({"type": "presence", "key": name, "data": {"kind": app}, "ttl": "10s"})).await
        });
        device
    };
    present("thermometer", "sensor").repeat(1000..2000, |sensor| async move {
        let celsius = f64::from(fastrand::u8(200..230)) / 10.0;
        sensor.write(json!({"type": "sensor.temperature", "data": {"celsius": celsius}, "ttl": "30s"})).await
    });
    present("wall-panel", "panel").repeat(3000..8000, |panel| async move {
        let press = json!({"button": one_of(&["dimmer", "dimmer", "blinds"]), "level": one_of(&[0, 25, 60, 100])});
        panel.write(json!({"type": "button.press", "data": press, "ttl": "30s"})).await
    });
    present("phone", "remote").repeat(2000..6000, |phone| async move {
        let (slide, to) =
            (json!({"deck": "roadmap", "slide": fastrand::u8(1..30)}), json!({"device": one_of(&SCREENS)}));
        phone.write(json!({"type": "screen.show", "data": slide, "to": to, "ttl": "1m"})).await
    });
    for name in LAMPS {
        let next_order = json!({"type": "light.set", "reader": name, "wait": "5m"});
        present(name, "lamp").repeat(10..50, move |lamp| obey(lamp, Op::Read, next_order.clone(), "light.state"));
    }
    for name in SCREENS {
        let next_order = json!({"type": "screen.show", "wait": "5m"});
        present(name, "viewer")
            .repeat(10..50, move |screen| obey(screen, Op::Take, next_order.clone(), "screen.state"));
    }
    Ok(())
}

/// Waits for an order, and publishes it as the device's new state.
async fn obey(device: Actor, op: Op, template: Value, state: &'static str) -> Result<(), Error> {
    let order = device.call(op, template).await?;
    if order.is_null() {
        return Ok(());
    }
    device.write(json!({"type": state, "key": device.identity["device"], "data": order["data"]})).await
}
