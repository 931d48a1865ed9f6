"""The message bus, and the loop that runs a service on it.

- `bus`: the `MessageBus` interface, implemented by `rabbitmq` (deployed) and `sqlite` (embedded).
- `client`: typed messages, acknowledgment and dead-lettering on top of any bus.
- `credit_scheduler` and `credit_account`: the two sides of the flow control between a consumer and the actors.
- `subscriber`: loads each new version of an artifact when a broadcast announces it.
- `service`: a service's dependencies, its `step` interface and its main loop.
"""
