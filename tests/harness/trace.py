"""How the answer to one request changes with each write."""

from tests.harness import requests


class Trace:
    """How one request has been answered since it was first watched, with a `!` while no healthy target gets it."""

    def __init__(self, world, request):
        self._world, self._request = world, request
        self.answers = [self._answer()]
        world.sandbox.after_call.append(self._note)

    def _note(self, call):
        if (answer := self._answer()) != self.answers[-1]:
            self.answers.append(answer)

    def _answer(self):
        with self._world.sandbox.locked() as account:
            (balancer,) = account.load_balancers.values()
            kind, *detail = requests.answer(account, balancer, self._request)
            served = requests.is_served(account, balancer, self._request)
        if kind == "forward":
            return "+".join(group.rpartition("-")[2].partition(":")[0] for group, _ in detail[0]) + "!" * (not served)
        if kind == "redirect":
            return "redirect" + "!" * (not served)
        return detail[0] if detail else kind
