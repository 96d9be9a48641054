"""Sees every Node through kopf, and prints `synced` once it has seen $NODES of them."""

import os
from typing import Any

import kopf

teams: dict[str | None, str | None] = {}


@kopf.on.event("nodes")
async def see(name: str | None, labels: kopf.Labels, **_: Any) -> None:
    teams[name] = labels.get("team")
    if len(teams) == int(os.environ["NODES"]):
        print("synced", flush=True)
