"""What ACM itself does. As in `test_contract.py`, the answer to an open question goes into the report."""

from cryptography.hazmat.primitives.asymmetric import ec

from e2e.certificates import CLIENT, SERVER, domain, imported, key_pair, requested
from e2e.target import error_code


def record_of(target, acm, arn):
    def shown():
        options = acm.describe_certificate(CertificateArn=arn)["Certificate"].get("DomainValidationOptions", [{}])
        return options[0].get("ResourceRecord")

    return target.until(lambda: not error_code(shown) and shown(), "the validation record")


def test_a_new_request_shows_its_names_and_has_one_record_in_every_region(target):
    acm, name = target.aws("acm"), domain(target)
    other_region = "us-east-2" if acm.meta.region_name == "us-east-1" else "us-east-1"
    elsewhere = target.aws("acm", other_region) if acm.meta.partition == "aws" else acm

    def names():
        return acm.describe_certificate(CertificateArn=arn)["Certificate"].get("SubjectAlternativeNames")

    with requested(target, acm) as arn:
        target.findings["A request's names just after it is made:"] = error_code(names) or (
            "shown" if names() else "omitted"
        )
        record = record_of(target, acm, arn)
        assert names() == [name]
        with requested(target, elsewhere, f"*.{name}") as other:
            assert record_of(target, elsewhere, other) == record


def test_a_listing_shows_the_names_of_an_import(target):
    """lbc finds its certificates by them."""
    pages = target.aws("acm").get_paginator("list_certificates")
    with imported(target, key_pair(domain(target))) as arn:
        query = f"CertificateSummaryList[?CertificateArn == '{arn}'].SubjectAlternativeNameSummaries"
        names = target.until(
            lambda: list(pages.paginate(Includes={"keyTypes": ["EC_prime256v1"]}).search(query)), "the import's names"
        )
    assert names == [[domain(target)]]


def test_what_a_renewal_of_an_import_must_keep(target):
    def renewal(*pair, **more):
        return error_code(target.aws("acm").import_certificate, CertificateArn=arn, **key_pair(*pair, **more))

    name, both = domain(target), (SERVER, CLIENT)
    with imported(target, key_pair(name, both)) as arn:
        assert renewal(name, both) is None
        assert renewal(name, both, curve=ec.SECP384R1) == "ValidationException"
        assert renewal(f"other.{name}", both) == "ValidationException"
        target.findings["A renewal of an import that drops clientAuth:"] = renewal(name, [SERVER]) or "taken"


def test_an_import_that_is_sent_twice_makes_two_certificates(target):
    pair = key_pair(domain(target))
    with imported(target, pair) as first, imported(target, pair) as second:
        assert first != second
