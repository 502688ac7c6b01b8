"""`lbc/trust`: the namespaces that may take, change or borrow what is an object's."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.k8s.core import NAMESPACE
from pkg.k8s.meta import Object
from pkg.model.problems import Problems


def trusted_by(
    context: Context, obj: Object, *classes: Object | None, problems: Problems | None = None
) -> frozenset[str]:
    """Returns the namespaces named on the object that would lose, on its Namespace, and on its class or Gateway."""
    namespace = context.view.get(NAMESPACE, obj.namespace, partial=True) if obj.namespace else None
    trusted: set[str] = set()
    for source in filter(None, (obj, namespace, *classes)):
        # The object's own builder reports what is wrong with its own annotations.
        reported = problems if problems is not None and source is not obj else Problems()
        trusted.update(Reader(obj, reported, [source]).lenient().value(own.TRUST))
    return frozenset(trusted)
