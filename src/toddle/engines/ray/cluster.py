"""Connecting to a Ray cluster, or starting one that stays on this machine."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from toddle.core.errors import InputError, require
from toddle.engines.shares import usable_cores

LOCAL = "local"
_CHECKED_VERSION = "2.61"
"""Ray has no public way to do what `private_start` does, so each new version's source has to be read."""
STORE_BYTES = 256 * 2**20
"""Only batches and their returns pass through the object store. Ray's default is a third of the memory."""


@contextmanager
def connected(address: str, cores: int | None) -> Iterator[Any]:
    """Give the `ray` module. A connection that is already open is used as it is, and left open."""
    ray = require("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address == LOCAL:
            with private_start():
                ray.init(LOCAL, num_cpus=cores or usable_cores(), **quiet, **local_node())
        else:
            _join(ray, address, quiet)
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray puts in its own, which prints a stack and exits
        yield ray
    finally:
        ray.shutdown()


def local_node() -> dict[str, Any]:
    return {"include_dashboard": False, "object_store_memory": STORE_BYTES}


@contextmanager
def private_start() -> Iterator[None]:
    """Ray nodes started inside listen on loopback only, and reach for nothing outside the machine."""
    from unittest.mock import patch

    if not (version := require("ray", "ray").__version__).startswith(f"{_CHECKED_VERSION}."):
        raise InputError(
            f"toddle can keep a local cluster private only in Ray {_CHECKED_VERSION}, and this is {version}. "
            f'Run: pip install "ray=={_CHECKED_VERSION}.*", or start a cluster yourself and give its address.'
        )
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        # This process read the first setting when it imported Ray.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with usage reports off, this server asks cloud metadata addresses where it is. Tasks do not need it.
        patch("ray._private.services.start_api_server", return_value=("", None)),
    ):
        yield


def _join(ray: Any, address: str, options: dict[str, Any]) -> None:
    try:
        if "://" not in address and address != "auto":
            _knock(address)
        ray.init(address, **options)
    except ray.exceptions.AuthenticationError as error:
        raise InputError(f'The Ray cluster at "{address}" did not let this machine in. {error}') from error
    except (OSError, ValueError) as error:
        raise InputError(
            f'Cannot reach a Ray cluster at "{address}" ({error}). Give the HOST:PORT that `ray start --head` '
            "printed, or local."
        ) from error


def _knock(address: str) -> None:
    """Check that the address answers, since Ray itself would keep trying a wrong one for many minutes."""
    parts = urlsplit(f"//{address}")
    if parts.port is None:
        raise ValueError("it has no port")
    socket.create_connection((parts.hostname, parts.port), timeout=5).close()
