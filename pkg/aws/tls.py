"""TLS for the connections to AWS.

botocore shares one TLS context among a client's threads, and urllib3 changes it whenever it connects. If another thread
is using it then, OpenSSL can use freed memory. Each such change also reads the CA bundle again, for 50 ms of CPU. So
all clients share a context that takes those changes only the first time.
"""

import functools
import ssl
import threading
from collections.abc import Callable
from typing import Any

import botocore.httpsession


def share_context(client: Any, ca_bundle: str | None) -> None:
    """Gives a botocore client the context for this bundle. botocore has no setting for that."""
    session, context = client._endpoint.http_session, _context_for(ca_bundle)
    session._manager.connection_pool_kw["ssl_context"] = context
    session._get_ssl_context = lambda: context  # for the connections through a proxy


@functools.cache
def _context_for(ca_bundle: str | None) -> ssl.SSLContext:
    """urllib3 loads the bundle. It is named here so that no context is asked to load two."""
    context: ssl.SSLContext = botocore.httpsession.create_urllib3_context()
    for name in ("load_verify_locations", "set_alpn_protocols"):
        setattr(context, name, _once(getattr(context, name)))
    return context


def _once(change: Callable[..., None]) -> Callable[..., None]:
    """Returns a function that makes the change until that has worked. Other threads wait for it meanwhile."""
    lock = threading.Lock()
    is_done = False

    def change_once(*args: Any) -> None:
        nonlocal is_done
        with lock:
            if not is_done:
                change(*args)
                is_done = True

    return change_once
