"""The tags that users ask for. The deployer adds those by which resources are found."""

from pkg.k8s.meta import Ref
from pkg.model.problems import Problems
from pkg.model.settings import Settings
from pkg.model.stack import TRACKING_TAGS

_MOST = 47  # AWS allows 50, and three are ours


def with_defaults(settings: Settings, tags: dict[str, str]) -> dict[str, str]:
    if settings.enabled("EnableDefaultTagsLowPriority"):
        return settings.default_tags | tags
    return tags | settings.default_tags


def checked_tags(settings: Settings, tags: dict[str, str], obj: Ref, field: str, problems: Problems) -> dict[str, str]:
    """Returns the tags without those that mark ownership, and reports those that AWS or a flag forbids."""
    if len(tags) > _MOST:
        problems.error(obj, field, f"there are more than {_MOST} tags", "Remove some")
        return {}
    for key in sorted(tags.keys() & TRACKING_TAGS):
        problems.warn(obj, field, f"the tag {key} marks whose a resource is, so it is left out", "Remove it")
    tags = {key: value for key, value in tags.items() if key not in TRACKING_TAGS}
    for key, value in tags.items():
        if key in settings.external_managed_tags:
            problems.error(obj, field, f"the tag {key} is in --external-managed-tags", "Remove it from one of them")
        elif key.lower().startswith("aws:") or len(key) > 128 or len(value) > 256:
            remedy = "Keep a key to 128 characters and a value to 256, and start no key with aws:"
            problems.error(obj, field, f"AWS does not allow the tag {key[:128]}", remedy)
    if len(tags | settings.default_tags) > _MOST:
        problems.error(obj, field, f"with --default-tags there are more than {_MOST} tags", "Remove some")
    return tags
