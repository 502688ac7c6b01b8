"""HTTP to parameters and back, through moto's protocol layer (query, EC2 query, JSON and CBOR)."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from moto.core.errors import ErrorShape
from moto.core.loaders import Loader, moto_root
from moto.core.model import OperationModel, ServiceModel
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.serialize import SERIALIZERS, ResponseDict

from pkg.sandbox.faults import AwsFault

_BY_API_VERSION = {"2015-12-01": ("elbv2", "query"), "2016-11-15": ("ec2", "ec2"), "2011-06-15": ("sts", "query")}
_ZONES = "/2013-04-01/hostedzone"
_BY_TARGET_PREFIX = {
    "CertificateManager": "acm",
    "GlobalAccelerator_V20180706": "globalaccelerator",
    "AWSWAF_20190729": "wafv2",
    "AWSWAF_Regional_20161128": "waf-regional",
    "AWSShield_20160616": "shield",
    "ResourceGroupsTaggingAPI_20170126": "resourcegroupstaggingapi",
}


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes

    def credential(self) -> tuple[str, str]:
        """The access key and the service that the request was signed for. The signature is not checked."""
        match = re.search(r"Credential=([^/]*)/[^/]*/[^/]*/([\w-]+)/", self.headers.get("authorization", ""))
        return (match[1], match[2]) if match else ("", "")

    def operation(self) -> str:
        """The operation's name where the request spells it out, and otherwise its method and path."""
        if match := re.search(rb"(?:^|&)Action=(\w+)", self.body):
            return match[1].decode()
        return self.headers.get("x-amz-target", "").rpartition(".")[2] or f"{self.method} {urlsplit(self.url).path}"


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: Mapping[str, str]
    body: bytes


class _Loader(Loader):
    def list_available_services(self, type_name: str) -> list[str]:
        """botocore would look into each of some 400 folders, only to check the name of one."""
        return os.listdir(self.BUILTIN_DATA_PATH)


@cache
def _service_model(service: str) -> ServiceModel:
    return ServiceModel(_Loader([moto_root]).load_service_model(service, "service-2"), service)


@cache
def _operation_names(service: str) -> dict[str, str]:
    names = _service_model(service).operation_names
    return {name.lower(): name for name in names}


def operation_model(service: str, operation: str) -> OperationModel:
    """The model of an operation, named as in the API (`CreateRule`) or as in boto3 (`create_rule`)."""
    name = _operation_names(service).get(operation.replace("_", "").lower())
    if name is None:
        raise AwsFault("InvalidAction", f"{service} has no operation {operation}")
    model: OperationModel = _service_model(service).operation_model(name)
    return model


@dataclass(frozen=True)
class Exchange:
    """One request to a service that the sandbox models, and the means to answer it in the same protocol."""

    service: str
    operation: str
    protocol: str
    body: bytes
    form: Mapping[str, str]

    @classmethod
    def recognise(cls, request: HttpRequest) -> "Exchange | None":
        """Tells the service from the request's content, so that the host name does not matter."""
        url = urlsplit(request.url)
        if (request.method, url.path) == ("GET", _ZONES):
            return cls("route53", "ListHostedZones", "rest-xml", b"", dict(parse_qsl(url.query)))
        if request.method == "POST" and (match := re.fullmatch(rf"{_ZONES}/(\w+)/rrset/?", url.path)):
            return cls("route53", "ChangeResourceRecordSets", "rest-xml", request.body, {"Id": match[1]})
        if match := re.search(r"/service/([^/]+)/operation/(\w+)$", url.path):
            prefix, operation, protocol = match[1], match[2], "smithy-rpc-v2-cbor"
        elif target := request.headers.get("x-amz-target"):
            (prefix, _, operation), protocol = target.rpartition("."), "json"
        else:
            form = dict(parse_qsl(request.body.decode(errors="replace") or url.query, keep_blank_values=True))
            if form.get("Version") not in _BY_API_VERSION:
                return None
            service, protocol = _BY_API_VERSION[form["Version"]]
            return cls(service, form.get("Action", ""), protocol, request.body, form)
        if prefix not in _BY_TARGET_PREFIX:
            return None
        return cls(_BY_TARGET_PREFIX[prefix], operation, protocol, request.body, {})

    def params(self) -> dict[str, Any]:
        parser = PROTOCOL_PARSERS[self.protocol](operation_model(self.service, self.operation))
        try:
            request: Any = {"values": self.form, "url_params": self.form, "headers": {}, "body": self.body}
            return parser.parse(request)
        except ValueError as error:
            raise AwsFault("MalformedInput", str(error)) from error

    def answer(self, result: Mapping[str, Any]) -> HttpReply:
        model = operation_model(self.service, self.operation)
        serializer = SERIALIZERS[self.protocol](model, value_picker=lambda wanted: wanted.obj.get(wanted.key))
        return _reply(serializer.serialize(result))

    def refuse(self, fault: AwsFault) -> HttpReply:
        # moto's own error path warns about every code outside the service's model, such as Throttling.
        serializer = SERIALIZERS[self.protocol](OperationModel({}, _service_model(self.service), self.operation))
        error = {"code": fault.code, "httpStatusCode": fault.status}
        shape = ErrorShape(fault.code, {"type": "structure", "exception": True, "members": {}, "error": error})
        body: dict[str, Any] = {}
        serializer._serialize_error_metadata(body, fault, shape)
        response = serializer._create_default_response()
        return _reply(serializer._serialized_error_to_response(response, fault, shape, body))


def _reply(response: ResponseDict) -> HttpReply:
    body = response["body"]
    return HttpReply(response["status_code"], response["headers"], body.encode() if isinstance(body, str) else body)
