"""AWS never returns an OIDC client secret. So the state has a digest of the one that each rule was given."""

from collections import Counter

from pkg.deploy.change import FieldChange, Fields
from pkg.model.routing import Oidc, Rule
from pkg.model.stack import Listener, Stack
from pkg.model.state import DEFAULT_ACTION, State

_ROTATED = (FieldChange("client_secret", "(hidden)", "(hidden)"),)


def _places(listener: Listener | None) -> dict[str, tuple[int, Rule]]:
    """The rules that sign users in with OIDC, and their indexes, by their place as the state spells it."""
    if listener is None:
        return {}
    places = {}
    repeats: Counter[str] = Counter()
    for index, rule in enumerate((*listener.rules, listener.default_rule)):
        if isinstance(rule.actions[0], Oidc):
            place = f"{listener.port}:{rule.identity if rule.conditions else DEFAULT_ACTION}"
            places[f"{place}:{repeats[place]}" if repeats[place] else place] = index, rule
            repeats[place] += 1
    return places


def _deployed_digest(state: State, place: str, live: Rule) -> str | None:
    return live.client_secret.digest if live.client_secret else state.secrets.get(place)


def rotated_secrets(state: State, live: Listener | None, wanted: Listener) -> dict[int, Fields]:
    """Returns a field change for each wanted rule whose secret has changed, by index. The default action is last."""
    live_places = _places(live)
    rotated: dict[int, Fields] = {}
    for place, (index, rule) in _places(wanted).items():
        if rule.client_secret and place in live_places:
            _, live_rule = live_places[place]
            if _deployed_digest(state, place, live_rule) not in (None, rule.client_secret.digest):
                rotated[index] = _ROTATED
    return rotated


def digests(state: State, live: Stack, wanted: Stack) -> dict[str, str]:
    """Returns the digests to store. A live rule whose digest is lost is taken to have the wanted secret."""
    secrets = {
        place: rule.client_secret.digest
        for listener in wanted.listeners()
        for place, (_, rule) in _places(listener).items()
        if rule.client_secret
    }
    for listener in live.listeners():
        for place, (_, rule) in _places(listener).items():
            if digest := _deployed_digest(state, place, rule):
                secrets[place] = digest
    return secrets
