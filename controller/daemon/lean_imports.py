"""Imports libraries without the parts that `lbc run` or `lbc plan` seldom or never uses.

Each loads all of itself when any of it is imported. Leaving out the parts below saves 18% of the CPU and 19% of the
memory of a restart with 200 Ingresses. A part that is left out is imported when something in it is called, as happens
when an OIDC token is refreshed.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

DEFERRED = {
    # We use its credentials and its connection pool.
    "kubernetes": (
        "kubernetes.client.api_client",
        "kubernetes.dynamic",
        "kubernetes.informer",
        "kubernetes.leaderelection",
        "kubernetes.stream",
        "kubernetes.watch",
        "oauthlib.oauth2",
        "requests_oauthlib",
    ),
    # We use its server. Its client reads the system's CA bundle twice while it is imported.
    "aiohttp": (
        "aiohttp.client",
        "aiohttp.client_middleware_digest_auth",
        "aiohttp.client_middlewares",
        "aiohttp.connector",
        "aiohttp.cookiejar",
        "aiohttp.resolver",
        "aiohttp.tracing",
    ),
}


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: getattr(importlib.import_module(self.__name__), name)(*args, **kwargs)


def import_lean(library: str) -> None:
    """Imports the library without its deferred parts. No other thread may be importing it."""
    placeholders = {name: _Placeholder(name) for name in DEFERRED[library] if name not in sys.modules}
    sys.modules.update(placeholders)
    try:
        importlib.import_module(library)
    finally:
        for name in placeholders:
            del sys.modules[name]


def defer_start(package: str) -> None:
    """Lets a package's modules be imported without its `__init__`, which runs when a name of its own is asked for."""
    spec = None if package in sys.modules else importlib.util.find_spec(package)
    if spec is None or spec.loader is None:
        return
    module, loader = importlib.util.module_from_spec(spec), spec.loader

    def start(name: str) -> Any:
        if importlib.util.find_spec(f"{package}.{name}"):
            raise AttributeError(name)  # so the import goes on to load that module
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = start
    sys.modules[package] = module
    if parent := package.rpartition(".")[0]:
        setattr(sys.modules[parent], package.rpartition(".")[2], module)
