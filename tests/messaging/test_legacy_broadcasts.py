"""The SQLite bus retains each topic's last broadcast, so a resumed run reads those of an earlier release."""

import json

from structlog.testing import capture_logs

LEGACY_BROADCASTS = {
    "pace": {"steps": 7, "hungry": True},
    "appetite": {"sidecars": False, "urgent": True, "lasting": False},
    "demand": {"questions": 32, "clips_received": 0, "sidecars": False, "can_wait": False},
}


def test_services_ignore_legacy_broadcasts_and_then_fill_the_queue(make_run):
    run = make_run()
    services = run.trainer, run.actor
    for service in services:
        service.step()  # subscribes
    for topic, fields in LEGACY_BROADCASTS.items():
        run.buses[0].broadcast(topic, json.dumps({"format": 1} | fields).encode())
    with capture_logs() as logs:
        run.step_services(*services, until=lambda: {entry.get("topic") for entry in logs} >= LEGACY_BROADCASTS.keys())
    assert run.store.list_keys("chunks") == []
    run.fill_queue()
