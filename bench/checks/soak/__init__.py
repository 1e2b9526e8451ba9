"""One durable server under mixed work and unruly clients, for a long time."""
