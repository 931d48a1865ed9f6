"""Generates proto/ from the code: JSON Schema for each format, AsyncAPI for the bus, OpenAPI for labeling."""

import json
from importlib.metadata import version
from pathlib import Path

from pydantic.json_schema import models_json_schema

from freshrl.contracts.artifacts import FeedbackBufferHeader, FnnHeader, PolicyHeader, PreviewHeader
from freshrl.contracts.experience import ArrayRecord
from freshrl.contracts.labels import LabelRevision
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import BROADCASTS, QUEUE_MESSAGES
from freshrl.contracts.settings import Settings
from freshrl.labeling.api.app import create_app
from freshrl.messaging.rabbitmq import BROADCAST_EXCHANGE

PROTO = Path(__file__).resolve().parents[1] / "proto"


def build_asyncapi_document() -> dict:
    message_types = QUEUE_MESSAGES + BROADCASTS
    refs, schemas = models_json_schema(
        [(message_type, "validation") for message_type in message_types], ref_template="#/components/schemas/{model}"
    )
    channels = {}
    for message_type in message_types:
        if message_type in QUEUE_MESSAGES:
            amqp_binding = {"is": "queue", "queue": {"durable": True}}
        else:
            amqp_binding = {
                "is": "routingKey",
                "exchange": {"name": BROADCAST_EXCHANGE, "type": "direct", "durable": True},
            }
        channels[message_type.topic] = {
            "address": f"freshrl.{{run}}.{message_type.topic}",
            "description": message_type.__doc__,
            "parameters": {"run": {"description": "`run` in the manifest."}},
            "messages": {message_type.__name__: {"payload": refs[message_type, "validation"]}},
            "bindings": {"amqp": amqp_binding},
        }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "freshrl bus", "version": version("freshrl")},
        "defaultContentType": "application/json",
        "channels": channels,
        "components": {"schemas": schemas["$defs"]},
    }


def render_documents() -> dict[str, str]:
    """Return the JSON text of each document, by its path relative to proto/."""
    header_types = [
        PolicyHeader,
        FnnHeader,
        FeedbackBufferHeader,
        PreviewHeader,
        *(record_type.header_type for record_type in ArrayRecord.__subclasses__()),
    ]
    stored_models = [RunManifest, Settings, LabelRevision, *header_types]
    documents = {
        f"schemas/{model.__name__}.json": model.model_json_schema()
        for model in (*stored_models, *QUEUE_MESSAGES, *BROADCASTS)
    }
    documents |= {"asyncapi.json": build_asyncapi_document(), "openapi.json": create_app(None).openapi()}
    return {
        relative_path: json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        for relative_path, document in documents.items()
    }


if __name__ == "__main__":
    for stale_path in PROTO.rglob("*.json"):
        stale_path.unlink()
    for relative_path, text in render_documents().items():
        (PROTO / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (PROTO / relative_path).write_text(text, "utf-8")
