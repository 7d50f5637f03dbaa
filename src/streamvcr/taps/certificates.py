"""Puts off loading a bundle of root certificates until a connection needs it.

Every new SDK client parses the bundle, which takes longer than the rest of a replayed test.
Only a bundle that has loaded once is put off, so a wrong path or a bad file still fails at once.
"""

import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from streamvcr.taps.patching import Patch

_BUNDLE_BYTES = 50_000  # A test's own certificates are far smaller, and may be temporary.
_NEED_CERTIFICATES = ("wrap_socket", "wrap_bio", "get_ca_certs", "cert_store_stats")
_loaded: set[object] = set()
_lock = threading.Lock()


def patches(ssl: ModuleType) -> Iterator[Patch]:
    real_load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(
        context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None
    ) -> None:
        load = partial(real_load, context, cafile, capath, cadata)
        bundle = _identify(cafile, capath) if cadata is None else None
        if bundle in _loaded and type(context) is ssl.SSLContext and not vars(context):
            _put_off(context, load)
        else:
            load()
            _loaded.update([bundle] if bundle else [])

    yield ssl.SSLContext, "load_verify_locations", load_verify_locations


def _identify(cafile: Any, capath: Any) -> object:
    if not (isinstance(cafile, str) and os.path.isabs(cafile) and os.path.isfile(cafile)):
        return None
    status = os.stat(cafile)
    return status.st_size > _BUNDLE_BYTES and (cafile, capath, status.st_size, status.st_mtime_ns)


def _put_off(context: Any, load: Callable[[], None]) -> None:
    """The hooks live on the context itself, since it may outlive the test."""

    def load_first(name: str, /, *args: Any, **kwargs: Any) -> Any:
        with _lock:
            if name in vars(context):
                load()
                for hooked in _NEED_CERTIFICATES:
                    delattr(context, hooked)
        return getattr(context, name)(*args, **kwargs)

    for name in _NEED_CERTIFICATES:
        setattr(context, name, partial(load_first, name))
