import botocore.loaders
import botocore.session
import pytest

from pkg.aws.models import LeanLoader
from pkg.aws.operations import OPERATIONS
from pkg.aws.sessions import Clients, Connection


def described(shape, depth=0):
    inner = dict(getattr(shape, "members", {})) | ({"": shape.member} if shape.type_name == "list" else {})
    members = {name: described(member, depth + 1) for name, member in inner.items() if depth < 6}
    return shape.type_name, shape.serialization, shape.metadata, members


@pytest.mark.parametrize("service", OPERATIONS)
def test_a_trimmed_model_is_the_whole_one_for_all_that_we_call(service):
    whole = botocore.session.Session().get_service_model(service)
    trimmed = Clients(Connection("us-west-2"), {})[service].meta.service_model
    for name in OPERATIONS[service]:
        shapes = [
            [described(one) for one in (op.input_shape, op.output_shape, *op.error_shapes) if one]
            for op in (whole.operation_model(name), trimmed.operation_model(name))
        ]
        assert shapes[0] == shapes[1]
    assert service == "sts" or set(trimmed.operation_names) == OPERATIONS[service]


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1", "us-gov-west-1"])
def test_endpoints_are_botocores_own(region):
    session, clients = botocore.session.Session(), Clients(Connection(region), {})
    for service in OPERATIONS.keys() - {"shield", "globalaccelerator"}:
        whole, ours = session.create_client(service, region_name=region).meta, clients[service].meta
        assert (ours.endpoint_url, ours.partition, ours.region_name) == (
            whole.endpoint_url,
            whole.partition,
            whole.region_name,
        )


def test_the_endpoints_of_other_services_are_left_out():
    loader = LeanLoader()
    services = loader.load_data("endpoints")["partitions"][0]["services"]
    assert "elasticloadbalancing" in services and "s3" not in services
