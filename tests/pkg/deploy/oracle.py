"""What the guarantees of Guards and of trust allow, from the test's own account of the manifests and from the sandbox.

It is a second opinion on the judge, and shares no code with it. Where the guarantees leave a doubt, it allows both
outcomes: it calls a write wrong only if it is surely so, and an Ingress innocent only if it is surely so.

The account is *at rest* when the controller has had the time to finish. A namespace is *quiet* while it has changed
nothing since the last rest, and had nothing waiting then. What happens to a quiet namespace is another's doing.
"""

import fnmatch
import itertools
from collections import defaultdict
from dataclasses import replace

from tests.pkg.deploy.tenants import CLASSES, EVERYBODY, INTERNAL, NAMESPACE_OF, NAMESPACES, PUBLIC, SPLIT, TYPO

DEFAULTS = {
    "scheme": INTERNAL,
    "frontend": "",
    "web ACL": "none",
    "sources of 80": EVERYBODY,
    "sources of 443": EVERYBODY,
}


class Oracle:
    def __init__(self):
        # The manifests. The test changes these three, and then calls `note_edit`.
        self.tenants = {}  # by name, the oldest first
        self.services_with_sign_in = set()  # each as its namespace and name
        self.namespace_trusts = dict.fromkeys(NAMESPACES, "")

        self._versions = defaultdict(list)  # by name: what each has been since it was last Applied at rest
        self._old_gaps = set()  # those that were open before their guard was asked for
        self._albs_at_rest = {}
        self._applied_at_rest = {}  # tenants, by name
        self._setting_owners = {}  # names of Ingresses, by stack and setting
        self._restless = set()  # the namespaces that are not quiet
        self._trusted = defaultdict(set)  # by name: the namespaces that it has trusted since the last rest
        self._lacks_records = False  # the state has been lost, and not all have been Applied since
        self._loans = {}  # by stack and request: the tenant that has let another namespace take it
        self._joined = defaultdict(list)  # by stack: the names of those that it serves, the first to come first

    def note_edit(self, namespace, albs):
        self._restless.add(namespace)
        for name, tenant in self.tenants.items():
            if tenant not in self._versions[name][-1:]:
                self._versions[name].append(tenant)
            self._trusted[name] |= self._trusted_by(tenant)
        self._old_gaps = self._gaps(albs, shadowed_too=True)

    def note_lost_state(self):
        """Nothing doubtful may change then: a loan is left alone, and both sides of a conflict may be held."""
        self._loans.clear()
        self._lacks_records = True

    def _trusted_by(self, tenant):
        trusted = {tenant.trusts, self.namespace_trusts[tenant.namespace]} - {""}
        return (set(NAMESPACES) if "*" in trusted else trusted) - {tenant.namespace}

    # After every write

    def check_write(self, albs):
        """Yields each violation."""
        for stack, route, service, gap in sorted(self._gaps(albs) - self._old_gaps):
            yield f"Guards: {route} of {stack} now reaches {service} {gap}"
        self._old_gaps &= self._gaps(albs, shadowed_too=True)
        for stack, before in self._albs_at_rest.items():
            yield from self._check_requests(stack, before, albs.get(stack))
            yield from self._check_settings(stack, before, albs.get(stack))

    def _gaps(self, albs, shadowed_too=False):
        """Each way round a guard. An Ingress that is being deleted asks for its guards until its last rule has gone."""
        gaps = set()
        for stack, alb in albs.items():
            for route in alb.routes if shadowed_too else set(alb.answers.values()):
                owner = self._versions[route.owner][-1]
                for service in route.services:
                    guards = owner.guards((owner.namespace, service) in self.services_with_sign_in)
                    if guards.web_acl and owner.name not in self.tenants and alb.settings["web ACL"] != "none":
                        guards = replace(guards, web_acl="")  # its successor's may come before its last rule goes
                    place = (route.owner, route.port, route.host, route.prefix)
                    gaps.update((stack, place, service, gap) for gap in alb.gaps(route, guards))
        return gaps

    def _is_quiet(self, name):
        return name in self._applied_at_rest and NAMESPACE_OF[name] not in self._restless

    def _check_requests(self, stack, before, now):
        for request, route in before.answers.items():
            if not self._is_quiet(route.owner) or self._has_borrowed(stack, route):
                continue
            taker = now.answers.get(request) if now and now.arn == before.arn else None
            if taker is None:
                if not self._trusted[route.owner] and self._is_quietly_owned(stack, "scheme"):
                    yield f"Trust: {request} of {route.owner} is no longer served"
            elif NAMESPACE_OF[taker.owner] == NAMESPACE_OF[route.owner] or _is_narrower(taker, route):
                continue
            elif NAMESPACE_OF[taker.owner] in self._trusted[route.owner]:
                self._loans[stack, request] = self.tenants[route.owner]
            else:
                yield f"Trust: {taker.owner} has taken {request} from {route.owner}"

    def _has_borrowed(self, stack, route):
        """Whether another namespace asks for the same requests, so that the route may have to be given back."""
        return any(
            _overlap((route.host, route.prefix), path[:2])
            for other in self._neighbours(route.owner, stack)
            if other.namespace != NAMESPACE_OF[route.owner] and other.name in self._joined[stack]
            for path in other.paths
        ) and any(self._has_trusted(name) for name in self._joined[stack] if name != route.owner)

    def _has_trusted(self, name):
        return bool(self._trusted[name])

    def _is_quietly_owned(self, stack, setting):
        owners = self._setting_owners.get((stack, setting))
        return bool(owners) and all(self._is_quiet(name) and not self._trusted[name] for name in owners)

    def _check_settings(self, stack, before, now):
        if any(self._has_trusted(name) for name in self._joined[stack] if not self._is_quiet(name)):
            return  # a setting that was made on trust may be taken back
        for setting, value in before.settings.items():
            if now and self._is_quietly_owned(stack, setting) and now.settings.get(setting) != value:
                owners = sorted(self._setting_owners[stack, setting])
                yield f"Trust: the {setting} of {owners} was {value!r}, and is {now.settings.get(setting)!r}"

    # At rest

    def check_rest(self, albs, reasons):
        """Yields each violation, and starts a new period. `reasons` has the status of each Ingress."""
        applied = {name: tenant for name, tenant in self.tenants.items() if reasons[name] == "Applied"}
        for stack, route, service, gap in sorted(self._gaps(albs)):
            if route[0] in applied and applied[route[0]].stack == stack:
                yield f"Applied: {route} of {stack} reaches {service} {gap}"
        for name, tenant in self.tenants.items():
            if name not in applied and self._is_innocent(tenant, albs.get(tenant.stack)):
                yield f"Over-eager: {name} is {reasons[name]}"
        yield from self._check_loans(albs)
        self._start_period(albs, applied)

    def _check_loans(self, albs):
        for (stack, request), lender in list(self._loans.items()):
            now = self.tenants.get(lender.name)
            taker = albs[stack].answers.get(request) if stack in albs else None
            if not now or not taker or NAMESPACE_OF[taker.owner] == lender.namespace or not _routes_alike(now, lender):
                del self._loans[stack, request]
            elif NAMESPACE_OF[taker.owner] not in self._trusted_by(now) and self._is_sound(now):
                places = {path[:2] for path in now.paths if _matches(path, request)}
                if places == {(taker.host, taker.prefix)}:
                    yield f"Taken back: {taker.owner} still has {request} of {lender.name}"

    def _start_period(self, albs, applied):
        self._albs_at_rest = albs
        self._applied_at_rest = applied
        self._lacks_records &= len(applied) < len(self.tenants)
        self._restless = {tenant.namespace for name, tenant in self.tenants.items() if name not in applied}
        self._trusted = defaultdict(set, {name: self._trusted_by(tenant) for name, tenant in self.tenants.items()})
        serving = {(stack, route.owner) for stack, alb in albs.items() for route in alb.routes}
        for name, versions in self._versions.items():
            stacks = {stack for stack, owner in serving if owner == name}
            if name in applied and stacks <= {applied[name].stack}:
                del versions[:-1]
            elif name in applied:
                self._restless.add(NAMESPACE_OF[name])  # it is still moving
            elif name not in self.tenants and not stacks:
                versions.clear()
        for stack in {*albs, *self._joined}:
            members = [name for name in self._versions if any(v.stack == stack for v in self._versions[name])]
            self._joined[stack] = [name for name in dict.fromkeys([*self._joined[stack], *members]) if name in members]
        self._setting_owners = {
            (stack, setting): self._owners_of(stack, setting, value)
            for stack, alb in albs.items()
            for setting, value in alb.settings.items()
        }

    def _owners_of(self, stack, setting, value):
        """Those that may have set the value in force, and while it is the default, those that may count as oldest."""
        members = [
            version for name in self._joined[stack] for version in self._versions[name] if version.stack == stack
        ]
        owners = {member.name for member in members if member.settings().get(setting) == value}
        if value == DEFAULTS[setting]:
            port = setting.removeprefix("sources of ")
            on_port = [member for member in members if not port.isdigit() or int(port) in member.ports]
            for candidates in (members, on_port):
                names = [member.name for member in candidates]
                owners.update(names[:1], [name for name in self.tenants if name in names][:1])
        return owners

    # Who is innocent

    def _neighbours(self, name, stack):
        """Every version of another Ingress of which the stack may have a part."""
        others = (versions for other, versions in self._versions.items() if other != name)
        return [version for version in itertools.chain(*others) if version.stack == stack]

    def _is_innocent(self, tenant, alb):
        if not self._is_sound(tenant):
            return False
        neighbours = self._neighbours(tenant.name, tenant.stack)
        if self._is_bystander(tenant, neighbours):
            return True
        if len({version.stack for version in self._versions[tenant.name]}) > 1 and neighbours:
            return False
        return (
            self._fits_the_schemes(tenant, neighbours, alb)
            and self._leaves_settings_alone(tenant, neighbours)
            and self._leaves_hosts_alone(tenant, neighbours)
        )

    def _is_bystander(self, tenant, neighbours):
        """Whether it was Applied, and nothing that has happened since can be its own affair."""
        if self._lacks_records or any(self._has_trusted(other.name) for other in [tenant, *neighbours]):
            return False
        # To name a default does not make it one's own, so its owner may still change it.
        defaults = [setting for setting, value in tenant.settings().items() if value == DEFAULTS[setting]]
        return self._is_quiet(tenant.name) and all(self._is_quietly_owned(tenant.stack, name) for name in defaults)

    def _is_sound(self, tenant):
        """Whether it could be applied if it were alone."""
        signs_in = tenant.signs_in or any(
            (tenant.namespace, name) in self.services_with_sign_in for name in tenant.services
        )
        split_differs = len({(tenant.namespace, name) in self.services_with_sign_in for name in tenant.services}) > 1
        return not (
            tenant.paused
            or tenant.stray
            or tenant.names_class_by_annotation
            or any(backend == TYPO for _, _, backend in tenant.paths)
            or (signs_in and 443 not in tenant.ports)
            or (split_differs and any(backend == SPLIT for _, _, backend in tenant.paths))
            or (tenant.frontend == PUBLIC and "scheme" in CLASSES[tenant.ingress_class])
            or (tenant.web_acl not in ("", "strict") and "wafv2AclArn" in CLASSES[tenant.ingress_class])
        )

    def _fits_the_schemes(self, tenant, neighbours, alb):
        """AWS cannot change a scheme, and a public frontend NLB undoes an internal one."""
        scheme = tenant.settings().get("scheme")
        if not any("scheme" in other.settings() for other in neighbours):
            scheme = scheme or INTERNAL
        frontend = alb.settings["frontend"] if alb else ""
        if alb and scheme not in (None, alb.settings["scheme"]):
            return False
        if frontend and tenant.frontend not in ("", frontend):
            return False
        if PUBLIC in (tenant.frontend, frontend) and any(other.guards().internal for other in neighbours):
            return False
        is_published = PUBLIC in (tenant.frontend, frontend, *(other.frontend for other in neighbours))
        return not (is_published and tenant.guards().internal)

    def _leaves_settings_alone(self, tenant, neighbours):
        """Whether each setting that it gives, or has given, is in force already or is its own namespace's to change."""
        asked = tenant.settings()
        before = self._albs_at_rest.get(tenant.stack)
        if any(other.stray or other.names_class_by_annotation for other in neighbours) and any(
            version.settings() for version in self._versions[tenant.name]
        ):
            return False
        strangers = {other.name for other in neighbours if other.namespace != tenant.namespace}
        given = {setting for version in self._versions[tenant.name] for setting in version.settings()}
        for setting in given:
            value = asked.get(setting)
            others = {other.settings()[setting] for other in neighbours if setting in other.settings()}
            if others - {value}:
                return False
            in_force = before and before.settings.get(setting)
            owners = self._setting_owners.get((tenant.stack, setting))
            is_its_own = owners and not owners & strangers and all(self._is_quiet(name) for name in strangers)
            if strangers and (not value or value != in_force) and not is_its_own:
                return False
        return True

    def _leaves_hosts_alone(self, tenant, neighbours):
        for other in neighbours:
            if other.namespace == tenant.namespace:
                continue
            is_settled = self._is_quiet(other.name)
            if is_settled and tenant.namespace in self._trusted_by(other):
                continue
            for (host, prefix, _), (its_host, its_prefix, _) in itertools.product(tenant.paths, other.paths):
                is_narrower_path = host == its_host and len(prefix) > len(its_prefix)
                if _overlap((host, prefix), (its_host, its_prefix)) and not (is_settled and is_narrower_path):
                    return False
        return True


def _routes_alike(tenant, other):
    return all(getattr(tenant, field) == getattr(other, field) for field in ("paths", "group", "order", "ports"))


def _covers(pattern, host):
    return not pattern or (bool(host) and fnmatch.fnmatch(host, pattern))


def _matches(path, request):
    host, prefix, _ = path
    _, asked_host, asked_path = request
    return _covers(host, asked_host) and asked_path.startswith(prefix)


def _overlap(place, other):
    """Whether some request matches both, each a host and a prefix. Every two of `PREFIXES` have a path in common."""
    return _covers(place[0], other[0]) or _covers(other[0], place[0])


def _is_narrower(route, other):
    """A new host and a narrower path need no trust."""
    is_new_host = route.host != other.host and _covers(other.host, route.host)
    return is_new_host or len(route.prefix) > len(other.prefix)
