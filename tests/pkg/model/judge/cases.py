"""Small stacks and intents for the judge's tables."""

from pkg.model.intent import Intent
from pkg.model.judge.case import Case
from pkg.model.judge.judge import judge
from pkg.model.owner import Owner
from pkg.model.routing import HOST, PATH, Condition, Rule, forward_to, text_response
from pkg.model.stack import Listener, LoadBalancer, Permission, SecurityGroup, Stack, StackId
from pkg.model.state import STATE_VERSION, ListenerRecord, MemberRecord, State

SHOP, BLOG = Owner.parse("Ingress shop/web"), Owner.parse("Ingress blog/web")
EVERYBODY = ("0.0.0.0/0",)
NOT_FOUND = (text_response("404"),)


def rule(owner, host="www.example.com", path="/*", *, more=(), before=(), to=None):
    """A host or path that starts with ~ is a regular expression."""

    def condition(field, text):
        return Condition(field, regex_values=(text[1:],)) if text.startswith("~") else Condition(field, (text,))

    conditions = [condition(field, text) for field, text in ((HOST, host), (PATH, path)) if text]
    return Rule((*conditions, *more), (*before, to or forward_to(owner.namespace)), owner=owner)


def stack(*rules, port=443, sources=EVERYBODY, groups=("sg-1",), default=NOT_FOUND, mutual_tls=None, **settings):
    placed = tuple(
        Rule(each.conditions, each.actions, owner=each.owner, priority=place) for place, each in enumerate(rules, 1)
    )
    listener = Listener(str(port), port, "HTTPS" if port == 443 else "HTTP", default, placed, mutual_tls=mutual_tls)
    scheme = settings.pop("scheme", "internal")
    balancer = LoadBalancer("LoadBalancer", "a", "application", scheme, "ipv4", (), groups, (listener,), **settings)
    permissions = {Permission("tcp", port, port, source): "" for source in sources}
    return Stack(StackId("a", "b"), (balancer,), (), (SecurityGroup("a", "a", "", permissions, arn="sg-1"),))


NOTHING = Stack(StackId("a", "b"))


def rules_of(owner, of_stack):
    return [
        (listener.port, each.identity)
        for listener in of_stack.listeners()
        for each in listener.rules
        if each.owner == owner
    ]


def case(before, after, asked, judged=None, **others):
    """`asked` has the fields of each member's intent. Whoever has a rule in `before` has a record of it."""
    intents = {
        owner: Intent(owner, routes=frozenset(rules_of(owner, after)), **fields) for owner, fields in asked.items()
    }
    records = {
        owner: MemberRecord(listeners={rules[0][0]: ListenerRecord(tuple(identity for _, identity in rules))})
        for owner in asked
        if (rules := rules_of(owner, before))
    }
    return Case(before, after, intents, State(STATE_VERSION, records, judged=judged or {}), **others)


def verdict(*args, **kwargs):
    """Returns each breach as its author's namespace and its standing."""
    return [f"{breach.author.namespace} {breach.standing.name}" for breach in judge(case(*args, **kwargs)).breaches]
