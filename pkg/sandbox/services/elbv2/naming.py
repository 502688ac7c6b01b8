"""What ELB allows in a name, and how a request may name resources."""

import re

from pkg.sandbox.faults import require
from pkg.sandbox.services.state import Json

MAX_ARNS = 20


def check_name(name: str) -> None:
    require(
        re.fullmatch(r"(?!-)[A-Za-z0-9-]{1,32}(?<!-)", name),
        f"The name '{name}' must have 1 to 32 letters, digits or hyphens, and no hyphen at either end",
    )


def check_selectors(params: Json, *selectors: str, required: bool = False) -> None:
    """A describe call takes one way of naming resources, and at most 20 of them."""
    given = [params[selector] for selector in selectors if params.get(selector)]
    require(len(given) == 1 or not (given or required), f"Give one of {', '.join(selectors)}")
    too_many = any(isinstance(value, list) and len(value) > MAX_ARNS for value in given)
    require(not too_many, f"A call can name at most {MAX_ARNS} resources")
