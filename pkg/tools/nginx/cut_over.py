"""The steps by which traffic moves from nginx to the ALBs, and back."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pkg.tools.nginx.ingresses import DNS_IDENTIFIER, DNS_WEIGHT, ORIGIN_LABEL
from pkg.tools.terminal import printable, styled


def cut_over_lines(folder: Path, tests: Sequence[Path], *, imports_secrets: bool) -> Iterator[str]:
    files = f"--recursive -f {shlex.quote(str(folder))}"
    certificates = "Have a certificate in ACM for each host with TLS, or run this again with --import-tls-secrets."
    if imports_secrets:
        certificates = "Run the controller with --import-tls-secrets too."
    steps = [
        [certificates],
        [
            "Make nginx's DNS records weighted, and wait until external-dns has done so. For each old Ingress:",
            f"kubectl annotate ingress -n NAMESPACE NAME {DNS_IDENTIFIER}=nginx {DNS_WEIGHT}=100",
        ],
        ["Apply the new Ingresses. Their records have the weight 0, so nginx serves on.", f"kubectl apply {files}"],
        [
            "Check that every rule is in place, and try the new addresses:",
            *(f"lbc route --live --tests {shlex.quote(str(file))}" for file in tests),
            "curl --connect-to ::ADDRESS https://HOST/",
        ],
        [
            "Raise the new weight in steps, and then set the old one to 0:",
            f"kubectl annotate ingress -A -l {ORIGIN_LABEL}=nginx --overwrite {DNS_WEIGHT}=10",
        ],
        ["Delete the old Ingresses once nginx gets no more requests, and not before the records' TTL has passed."],
    ]
    yield styled("To cut over with no downtime:", bold=True)
    for number, (step, *commands) in enumerate(steps, 1):
        yield printable(f"  {number}. {step}")
        yield from (printable(f"       {command}") for command in commands)
    yield styled("To go back, before the last step:", bold=True)
    yield printable(f"  Set the old weight to 100 and the new to 0, wait for the TTL, and: kubectl delete {files}")
