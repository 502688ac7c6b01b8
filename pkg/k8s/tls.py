"""TLS for the connections to the API server."""

import ssl

import urllib3


def relax_strict_checks(manager: urllib3.PoolManager) -> None:
    """Strict checks refuse the CA of a cluster first made at Kubernetes 1.16, which has no key identifiers.

    Each connection gets a context of its own. urllib3 changes the context whenever it connects, and if two threads do
    that to the same one, OpenSSL uses freed memory and the process can crash.
    """
    pool = manager.pool_classes_by_scheme["https"]  # a SOCKS proxy has classes of its own

    # These keep urllib3's names, which appear in its errors.
    class HTTPSConnection(pool.ConnectionCls):  # type: ignore[name-defined,misc]
        def connect(self) -> None:
            self.ssl_context = urllib3.util.create_urllib3_context()
            self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            super().connect()

    class HTTPSConnectionPool(pool):  # type: ignore[valid-type,misc]
        ConnectionCls = HTTPSConnection

    manager.pool_classes_by_scheme = manager.pool_classes_by_scheme | {"https": HTTPSConnectionPool}
