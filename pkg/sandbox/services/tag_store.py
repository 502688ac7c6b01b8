"""The tags of all of an account's resources, indexed by kind, key and value."""

from collections.abc import Iterable, Mapping, Sequence

from pkg.sandbox.faults import require

MAX_TAGS = 50


class TagStore:
    def __init__(self) -> None:
        self._resources: dict[str, tuple[str, dict[str, str]]] = {}
        # Dicts stand for ordered sets, since a set's order would differ from run to run.
        self._index: dict[tuple[str, str | None, str | None], dict[str, None]] = {}

    def kind_of(self, resource: str) -> str | None:
        return self._resources[resource][0] if resource in self._resources else None

    def add(self, kind: str, resource: str, tags: Mapping[str, str]) -> None:
        self._resources[resource] = kind, {}
        self._index.setdefault((kind, None, None), {})[resource] = None
        self.update(resource, tags)

    def update(self, resource: str, tags: Mapping[str, str]) -> None:
        self.remove(resource, tags)
        kind, held = self._resources[resource]
        held.update(tags)
        for key, value in tags.items():
            for entry in ((kind, key, value), (kind, key, None)):
                self._index.setdefault(entry, {})[resource] = None

    def remove(self, resource: str, keys: Iterable[str]) -> None:
        kind, held = self._resources[resource]
        for key in keys:
            if key in held:
                for entry in ((kind, key, held.pop(key)), (kind, key, None)):
                    del self._index[entry][resource]
                    if not self._index[entry]:
                        del self._index[entry]

    def forget(self, resource: str) -> None:
        self.remove(resource, list(self.of(resource)))
        kind, _ = self._resources.pop(resource)
        del self._index[kind, None, None][resource]

    def of(self, resource: str) -> dict[str, str]:
        return self._resources[resource][1]

    def listed(self, resource: str) -> list[dict[str, str]]:
        return as_list(self.of(resource))

    def find(self, kind: str, wanted: Mapping[str, Sequence[str]]) -> list[str]:
        """The resources that have every key, with one of its values if any are given."""
        choices = [
            [self._index.get((kind, key, value), {}) for value in dict.fromkeys(values) or [None]]
            for key, values in wanted.items()
        ] or [[self._index.get((kind, None, None), {})]]
        fewest = min(choices, key=lambda entries: sum(map(len, entries)))
        return [resource for entry in fewest for resource in entry if matches(self.of(resource), wanted)]


def matches(tags: Mapping[str, str], wanted: Mapping[str, Sequence[str]]) -> bool:
    return all(key in tags and (not values or tags[key] in values) for key, values in wanted.items())


def as_list(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def checked(listed: Sequence[Mapping[str, str]], service: str, held: Iterable[str] = ()) -> dict[str, str]:
    """A request's tags as a dict, if a resource that has the keys `held` may be given them."""
    repeated, reserved, too_many = {
        "elbv2": ("DuplicateTagKeys", "ValidationError", "TooManyTags"),
        "ec2": ("InvalidParameterValue", "InvalidParameterValue", "TagLimitExceeded"),
        "acm": ("InvalidTagException", "InvalidTagException", "TooManyTagsException"),
        "globalaccelerator": ("InvalidArgumentException",) * 3,
    }[service]
    tags = {tag.get("Key", ""): tag.get("Value", "") for tag in listed}
    require(len(tags) == len(listed), "A tag key is given more than once", repeated)
    for key, value in tags.items():
        require(not key.lower().startswith("aws:"), f"The tag key '{key}' is reserved for AWS", reserved)
        require(0 < len(key) <= 128 and len(value) <= 256, f"The tag '{key}' is empty or too long", reserved)
    require(len({*held, *tags}) <= MAX_TAGS, f"A resource can have at most {MAX_TAGS} tags", too_many)
    return tags
