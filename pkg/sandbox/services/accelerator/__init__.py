"""Global Accelerator, which moto lacks: standard accelerators, their listeners and their endpoint groups."""

from pkg.sandbox.services.accelerator import accelerators, endpoint_groups  # noqa: F401
