"""The conditions and transforms of one path of an Ingress."""

from collections.abc import Sequence

from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.annotations.documents import ConditionDocument, HeaderPatterns, Patterns, QueryValues
from pkg.annotations.syntax import parse_cidr
from pkg.building.splitting import check_size
from pkg.k8s.ingress import Path
from pkg.model.problems import ConfigError
from pkg.model.routing import HOST, PATH, SOURCE_IP, Condition, QueryPair, Rewrite, Transform


def in_match_order(paths: Sequence[Path]) -> list[tuple[int, Path]]:
    """Sorts exact paths first, then prefixes from the longest, then the rest as written. Each comes with its index."""
    return sorted(enumerate(paths), key=lambda indexed: rank_of(indexed[1].path, indexed[1].path_type))


def rank_of(path: str, path_type: str) -> tuple[int, int]:
    if path_type == "Exact":
        return 0, 0
    if path_type == "Prefix":
        return 1, -len(path)
    return 2, 0


def _path_condition(path: Path, regex: bool) -> Condition:
    if not path.path:
        return Condition(PATH)
    if path.path_type not in ("Exact", "Prefix"):
        return Condition(PATH, regex_values=(path.path[1:],)) if regex else Condition(PATH, (path.path,))
    if "*" in path.path or "?" in path.path:
        raise ConfigError(
            f"the {path.path_type} path {path.path} has a wildcard", "Use pathType ImplementationSpecific"
        )
    if path.path_type == "Exact":
        return Condition(PATH, (path.path,))
    stem = path.path.removesuffix("/")
    return Condition(PATH, (stem, f"{stem}/*") if stem else ("/*",))


def _annotated(document: ConditionDocument) -> Condition:
    config = document.config
    if isinstance(config, QueryValues):
        return Condition(document.field, pairs=tuple(QueryPair(pair.value, pair.key) for pair in config.values))
    if isinstance(config, Patterns):
        header = config.http_header_name if isinstance(config, HeaderPatterns) else ""
        if isinstance(config, HeaderPatterns) and not header:
            raise ConfigError("an http-header condition has no httpHeaderName", "Name the header")
        return Condition(document.field, config.values, config.regex_values, header)
    try:
        for value in config.values if document.field == SOURCE_IP else ():
            parse_cidr(value)
    except ValueError as error:
        raise ConfigError(f"in a source-ip condition, {error}", "Give one such as 192.0.2.1/32") from None
    return Condition(document.field, config.values)


def _joined(field: str, conditions: Sequence[Condition]) -> list[Condition]:
    """Returns at most one condition with all the values that these have for a field."""
    of_field = [condition for condition in conditions if condition.field == field]
    values = tuple(value for condition in of_field for value in condition.values)
    regexes = tuple(regex for condition in of_field for regex in condition.regex_values)
    if values and regexes:
        raise ConfigError(f"the {field} condition has both plain values and regular expressions", "Use one kind")
    return [Condition(field, values, regexes)] if values or regexes else []


def annotated_conditions(reader: Reader, backend: str) -> tuple[Condition, ...]:
    """Returns the conditions that an annotation adds to a backend, less those of an unknown field."""
    conditions = tuple(_annotated(document) for document in reader.value(alb.CONDITIONS, backend) if document.known)
    check_size([condition for condition in conditions if condition.field not in (HOST, PATH)])
    for field in (HOST, PATH):
        check_size(_joined(field, conditions))
    return conditions


def unknown_condition(reader: Reader, backend: str) -> ConfigError | None:
    for document in reader.value(alb.CONDITIONS, backend):
        if not document.known:
            remedy = "Use host-header, path-pattern, http-header, http-request-method, query-string or source-ip"
            return ConfigError(f"the field {document.field[:60]!r} is unknown, so its condition cannot hold", remedy)
    return None


def conditions_for(reader: Reader, host: str, path: Path, annotated: Sequence[Condition]) -> tuple[Condition, ...]:
    is_regex = reader.lenient(not path.path or path.path_type in ("Exact", "Prefix")).value(alb.REGEX_PATHS)
    own = [Condition(HOST, (host,) if host else ()), _path_condition(path, is_regex)]
    conditions = [*own, *annotated]
    others = [condition for condition in conditions if condition.field not in (HOST, PATH)]
    return (*others, *_joined(HOST, conditions), *_joined(PATH, conditions)) or (Condition(PATH, ("/*",)),)


def transforms_for(reader: Reader, backend: str) -> tuple[Transform, ...]:
    return tuple(
        Transform(document.type, tuple(Rewrite(rewrite.regex, rewrite.replace) for rewrite in document.rewrites))
        for document in reader.value(alb.TRANSFORMS, backend)
    )
