"""Which entries concern a subject. The records tell of what has gone, and the cluster of what has not changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pkg.aws import lookups
from pkg.journal.record import Entry, Record
from pkg.k8s.meta import Object, Ref
from pkg.model.names import name_in
from pkg.runtime.cache import Caches
from pkg.tools.directory import Directory, hosts_of, is_host_among
from pkg.tools.subjects import Subject


@dataclass
class Scope:
    whole: set[str] = field(default_factory=set)  # stacks of which every change counts
    stacks: set[str] = field(default_factory=set)  # those of which the shared changes count, and the hosts' rules
    hosts: set[str] = field(default_factory=set)
    owners: set[str] = field(default_factory=set)  # the changes to their backends count
    objects: set[str] = field(default_factory=set)  # every change that they own or cause counts
    text: str = ""  # every change that names it counts

    def covers(self, record: Record, entry: Entry) -> bool:
        if record.stack in self.whole or not self.objects.isdisjoint((record.cause.object, *entry.owners)):
            return True
        if self.text and (
            self.text in record.addresses or self.text in str(entry) or name_in(self.text) in entry.change
        ):
            return True
        if record.stack not in self.stacks:
            return False
        if entry.hosts:
            return any(is_host_among(host, entry.hosts) for host in self.hosts)
        return entry.shared or not entry.owners or not self.owners.isdisjoint(entry.owners)


def scope_of(subject: Subject, records: Sequence[Record], caches: Caches, directory: Directory) -> Scope:
    if subject.ref:
        return _of_object(subject.ref, records, caches.find(subject.ref), directory)
    address = lookups.balancer_arn_in(subject.arn) or subject.arn or subject.host
    if subject.arn and ":loadbalancer/" not in address and ":accelerator/" not in address:
        return Scope(text=subject.arn)
    # A record about a binding has no address of its stack's, so the objects' statuses are asked too.
    showing = directory.showing(address) or directory.showing_balancer(address)
    if whole := {record.stack for record in records if address in record.addresses} | _stacks(showing, directory):
        return Scope(whole=whole)
    return Scope() if subject.arn else _of_host(subject.host, records, directory)


def _stacks(objects: Iterable[Object], directory: Directory) -> set[str]:
    return {str(stack_id) for obj in objects for stack_id in directory.stacks_of(obj)}


def _of_host(host: str, records: Sequence[Record], directory: Directory) -> Scope:
    scope = Scope(hosts={host})
    for record in records:
        for entry in record.entries:
            if is_host_among(host, entry.hosts):
                scope.stacks.add(record.stack)
                scope.owners.update(entry.owners)
    objects = directory.naming(host) or ([] if scope.stacks else directory.taking_any_host())
    scope.stacks |= _stacks(objects, directory)
    scope.owners |= {str(obj.ref) for obj in objects}
    return scope


def _of_object(ref: Ref, records: Sequence[Record], obj: Object | None, directory: Directory) -> Scope:
    name = str(ref)
    scope = Scope(objects={name})
    for record in records:
        for entry in (entry for entry in record.entries if name in entry.owners):
            scope.stacks.add(record.stack)
            scope.hosts.update(entry.hosts)
    if obj:
        scope.stacks |= _stacks([obj], directory)
        scope.hosts.update(hosts_of(obj))
    if ref.kind == "Gateway":  # it answers for its routes too
        scope.whole = scope.stacks
    return scope
