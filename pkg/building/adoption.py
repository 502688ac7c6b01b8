"""`lbc/adopt`: an object that is to get an existing load balancer must not get a new one meanwhile."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.model.stack import Stack


def check_adoption(context: Context, live: Stack, reader: Reader) -> None:
    """Reports an error while the load balancer that is to be adopted lacks this stack's tags."""
    arn = reader.get(own.ADOPT)
    if arn is None or any(balancer.arn == arn for balancer in live.load_balancers):
        return
    if main := live.balancer():
        reader.warn_if_set(f"it has the load balancer {main.name}", own.ADOPT)
        return
    with reader.at(own.ADOPT):
        if not context.facts.is_tagged_for(live.id, arn):
            wrong = "that load balancer does not exist, or lacks this object's tags"
            reader.error(own.ADOPT, wrong, "Run the commands that `lbc adopt` prints")
