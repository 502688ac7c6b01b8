"""All that the daemon is configured with. `lbc run` makes it from the flags."""

from collections.abc import Mapping
from dataclasses import dataclass

from controller.webhooks.options import WebhookOptions
from pkg.aws.limiter import Limit
from pkg.model.settings import Settings
from pkg.runtime.tuning import Tuning

Address = tuple[str, int]


@dataclass(frozen=True)
class Options:
    settings: Settings
    tuning: Tuning
    dry_run: bool
    kubeconfig: str
    log_level: str
    region: str
    vpc_tags: Mapping[str, str]
    endpoints: Mapping[str, str]
    limits: tuple[Limit, ...]
    retries: int
    lease: str | None  # None without leader election
    probe_address: Address | None
    metrics_address: Address | None
    webhooks: WebhookOptions | None
    warnings: tuple[str, ...]
