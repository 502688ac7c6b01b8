"""Which calls botocore may send a second time."""

from unittest import mock

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ReadTimeoutError

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.limiter import Limiter
from pkg.aws.operations import NOT_IDEMPOTENT
from pkg.aws.sessions import Connection
from pkg.runtime.clock import Clock
from pkg.runtime.fence import Fence

RECORD = {"Action": "CREATE", "ResourceRecordSet": {"Name": "_a.example.com", "Type": "CNAME"}}
REQUESTS = {
    "ImportCertificate": {"Certificate": b"certificate", "PrivateKey": b"key"},
    "ChangeResourceRecordSets": {"HostedZoneId": "Z1", "ChangeBatch": {"Changes": [RECORD]}},
    "CreateVpcEndpointServiceConfiguration": {},
    "CreateProtection": {"Name": "name", "ResourceArn": "arn:aws:balancer"},
    "DeleteCertificate": {"CertificateArn": "arn:aws:acm:us-west-2:123456789012:certificate/1"},
}


def attempts(service, operation, status, body=b""):
    """Returns how often the call is sent, and its error. With no status, each reply is lost."""

    def transport(request):
        sent.append(request)
        if status is None:
            raise ReadTimeoutError(endpoint_url=request.url)
        return AWSResponse(request.url, status, {}, mock.Mock(stream=lambda: [body]))

    sent = []
    aws = Aws(Connection("us-west-2", transport=transport), Limiter((), Clock())).writing(Fence(Clock()))
    with mock.patch("botocore.endpoint.time"), pytest.raises(AwsError) as raised:
        aws.call(service, operation, **REQUESTS[operation])
    return len(sent), raised.value


@pytest.mark.parametrize("status", [None, 503])
@pytest.mark.parametrize("call", [*NOT_IDEMPOTENT, ("acm", "DeleteCertificate")], ids=lambda call: call[1])
def test_a_call_that_may_have_had_its_effect_is_repeated_only_if_it_is_idempotent(call, status):
    count, error = attempts(*call, status)
    assert error.outcome_unknown and count == (1 if call in NOT_IDEMPOTENT else 3)


def test_a_throttled_call_is_repeated():
    count, error = attempts("acm", "ImportCertificate", 400, b'{"__type": "ThrottlingException"}')
    assert count == 3 and not error.outcome_unknown
