from typing import NamedTuple

import pytest

from pkg.model.names import resource_name
from pkg.model.owner import UNKNOWN_OWNER, Owner, could_own, owned_by, owner_of_groups

SHOP, SHOP_API = Owner("Ingress", "prod/shop"), Owner("Ingress", "prod/shop-api")


class Group(NamedTuple):
    id: str
    name: str


def group(group_id, service):
    return Group(group_id, resource_name(f"prod/{service}"))


@pytest.mark.parametrize(
    ("owner", "group_id", "service", "expected"),
    [
        ("Ingress prod/shop", "prod/shop-web:80", "web", True),
        ("Ingress prod/shop", "prod/shop-web:http@0a1b2c", "web", True),
        ("Ingress prod/shop", "prod/shop-api-web:80", "api-web", True),
        ("Ingress prod/shop", "prod/shop-api-web:80", "web", False),
        ("Ingress prod/shop-api", "prod/shop-api-web:80", "web", True),
        ("Ingress prod/shop-api", "prod/shop-api-web:80", "api-web", False),
        ("Ingress prod/shop", "prod/shopping-web:80", "web", False),
        ("Ingress test/shop", "prod/shop-web:80", "web", False),
        ("Service prod/web", "prod/web:80", "web", True),
        ("Service prod/web", "prod/web-2:80", "web-2", False),
        ("HTTPRoute prod/app", "prod/gw:prod-app:HTTPRoute-prod-web:80", "app", True),
        ("GRPCRoute prod/app", "prod/gw:prod-app:HTTPRoute-prod-web:80", "app", False),
        ("HTTPRoute prod/app", "prod/gw:prod-app-2:HTTPRoute-prod-web:80", "app-2", False),
    ],
)
def test_who_could_own_a_target_group(owner, group_id, service, expected):
    assert could_own(Owner.parse(owner), group(group_id, service)) == expected


@pytest.mark.parametrize(
    ("groups", "owner"),
    [
        pytest.param([group("prod/shop-api-web:80", "api-web")], SHOP, id="the shorter name"),
        pytest.param([group("prod/shop-api-web:80", "web")], SHOP_API, id="the longer name"),
        pytest.param([group("prod/shop-a:80", "a"), group("prod/shop-b:80", "b")], SHOP, id="several of one owner"),
        pytest.param([group("prod/shop-a:80", "a"), group("prod/shop-api-b:80", "b")], UNKNOWN_OWNER, id="two owners"),
        pytest.param(
            [group("prod/shop-api-api-api-api:80", "api-api-api")], UNKNOWN_OWNER, id="the names are alike too"
        ),
        pytest.param([group("prod/cart-web:80", "web")], UNKNOWN_OWNER, id="nobody's"),
        pytest.param([], UNKNOWN_OWNER, id="no group"),
    ],
)
def test_an_owner_is_named_only_if_there_is_no_doubt(groups, owner):
    assert owner_of_groups(iter(groups), [SHOP, SHOP_API]) == owner


def test_owned_by_leaves_out_the_unknown_and_repeats():
    assert owned_by(SHOP_API, UNKNOWN_OWNER, SHOP, SHOP_API) == (SHOP_API, SHOP)
