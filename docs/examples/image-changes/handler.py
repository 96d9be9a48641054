"""A Lambda that logs each Pod's images when they change. It needs: pip install cloudevents"""

import json
import logging
from typing import Any

from cloudevents.core.base import BaseCloudEvent
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent


def react(event: BaseCloudEvent) -> None:
    """An event may come twice, so whatever you do here must be safe to repeat."""
    pod = event.get_data()
    is_news = event.get_type() in ("watchpost.object.added", "watchpost.object.changed")
    if is_news and isinstance(pod, dict) and not event.get_extension("truncated"):
        images = [container["image"] for container in pod["spec"]["containers"]]
        print(json.dumps({"pod": event.get_subject(), "images": images}))


def handler(batch: dict[str, Any], _context: object) -> dict[str, Any]:
    """After a failure, hands back the rest of that group untried, to keep its order."""
    stopped: set[str] = set()
    failures = []
    for record in batch["Records"]:
        group = record["attributes"]["MessageGroupId"]
        if group not in stopped:
            try:
                react(JSONFormat().read(CloudEvent, record["body"]))
                continue
            except Exception:
                logging.exception("message %s failed", record["messageId"])
                stopped.add(group)
        failures.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failures}
