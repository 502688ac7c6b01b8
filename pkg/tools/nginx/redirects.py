"""nginx's redirects as an ALB's. Each function gives None for one that an ALB cannot make."""

import re

from pkg.model.routing import Redirect

TO_HTTPS = Redirect("HTTP_301", "HTTPS", port="443")
_LONGEST_PART = 128
_HOST = re.compile(r"\$(?:best_http_host|http_host|host|server_name)\b|\$\{host\}")
_URL = re.compile(
    r"(?:(?P<scheme>https?|\$scheme)://(?P<host>(?:[-\w.]|#\{host\})+)(?::(?P<port>[1-9][0-9]{0,4}))?)?"
    r"(?P<path>/[^$?#\s]*)?(?P<kept>\$request_uri|\$uri)?(?:\?(?P<query>[^$#\s]*)|(?P<args>\$is_args\$args|\?\$args))?",
    re.ASCII,
)
_WHOLE_PATH = re.compile(r"\^?(/?)\(\.\*\)\$?")
_ONE_PATH = re.compile(r"\^\((/[-\w/]*)\)\$")


def status_for(code: int) -> str:
    return "HTTP_301" if code in (301, 308) else "HTTP_302"


def redirect_to(url: str, code: int, *, keeps_query: bool = False) -> Redirect | None:
    """For `return CODE URL`. The URL may have the variables that stand for parts of the request."""
    parts = _URL.fullmatch(_HOST.sub("#{host}", url))
    if not parts or not (parts["host"] or parts["path"]) or int(parts["port"] or 0) > 65535:
        return None
    path = (parts["path"] or "") + ("/#{path}" if parts["kept"] else "") or "/"
    query = parts["query"] or ""
    if keeps_query and query:
        return None  # nginx joins the two with an &, if the request has one
    if keeps_query or parts["args"] or parts["kept"] == "$request_uri":
        query = "#{query}"
    protocol, port = {"http": ("HTTP", "80"), "https": ("HTTPS", "443")}.get(
        parts["scheme"], ("#{protocol}", "#{port}")
    )
    host = parts["host"] or "#{host}"
    if max(map(len, (host, path, query))) > _LONGEST_PART:
        return None
    return Redirect(status_for(code), protocol, host, parts["port"] or port, path, query)


def redirect_by_rewrite(pattern: str, url: str, code: int) -> Redirect | None:
    """For `rewrite PATTERN URL`. An ALB has no captures there, but it can keep the whole path."""
    if whole := _WHOLE_PATH.fullmatch(pattern):
        url = url.replace(f"{whole[1]}$1", "$uri")
    elif literal := _ONE_PATH.fullmatch(pattern):
        url = url.replace("$1", literal[1])
    return redirect_to(url.removesuffix("?"), code, keeps_query=not url.endswith("?"))
