"""What a URL or a cookie gives away: credentials, one-time links and telling parameters."""

import re
from collections.abc import Iterator

from policies.masking.patterns import Found, Search
from policies.masking.secrets.values import GENERIC, Look, is_placeholder, look_of

_LINK_WORDS = "reset|confirm|verify|activat|unsubscribe|magic|password"
_IN_PATH = re.compile(
    rf"/(?:(?:{_LINK_WORDS})[\w-]{{0,16}}/|\(S\()"
    r"((?![a-z]+[_-][a-z]+[_-])(?=[A-Za-z_-]{0,24}\d)[\w-]{20,})",
    re.ASCII,
)
_USERINFO = re.compile(
    r"://([\w.%+-]{0,64}:[^\s/\"'<>]{1,2048}|[^\s/?#\"<>]{1,2048}"
    # A password in base64 has slashes. So has the path after a port or a drive.
    r"|(?![A-Za-z]:/)[\w.%+-]{0,64}:(?!(?:\d{2,5}|(?i:\w*port\w*))[/?#]|[$%{\[*])[^\s@\"'<>()]{4,256}+"
    r")@(?=[\w\[$<{/])"
)
# Addresses with no scheme: Go's user:password@tcp(host), Oracle's thin:user/password@host, and a line of .pgpass.
_DRIVER = re.compile(
    r"\w:([^\s:\"']{1,128})@(?:tcp|unix)\(|:thin:\w{1,64}/([^\s@]{1,128})@|:543\d:[\w*-]{1,64}:[\w*-]{1,64}:([^\s\"']+)"
)
_PARAMETER = re.compile(
    r"[?&;#](?:(?P<secret>[\w.-]{0,24}(?:token|secret|password|passwd|signature|credential|api_?key|sess(?:ion)?_?id)"
    r"|pass|pwd|jwt|otp|(?:key|sig|sid|code|auth|session|ticket|hmac)(?==[^&#\s]{16})"
    r"|(?:[\w.-]{1,24}key|oscsid|zenid|appid|samlresponse)(?==(?![a-z]+[_-])[a-z]{0,19}\d)(?==[\w%+/]{20}))"
    r"|(?P<name>(?:first|last|full|sur)[_-]?name)|(?P<id_number>ssn|dob|passport)|(?P<phone>phone|tel|msisdn))"
    r"""=(?P<value>[^&#;\s"'`<>)]+)""",
    re.I,
)
_COOKIES = re.compile(r"""(?i:cookie)\\?["']?\]? ?[:=] ?\\?["']?((?:[\w.-]{1,64}=[^\s;"'\\]*+(?:; ?)?)++)""")
_COOKIE = re.compile(r"(?<![^\s;:=\"'])(?!(?i:domain|path|expires|max-age)=)[\w.-]++=([^\s;]+)")


def cookie_values(text: str, start: int, end: int) -> Iterator[Found]:
    for cookie in _COOKIE.finditer(text, start, end):
        if look_of(cookie[1]) >= Look.LONG:
            yield Found(*cookie.span(1), "secret")


def _credentials(text: str) -> Iterator[Found]:
    for match in _USERINFO.finditer(text):
        user, _, password = match[1].partition(":")
        is_port = re.match(r"\d+[?#]", password)
        is_sample_user = not user or is_placeholder(user.strip("[")[:64])
        is_weak = GENERIC.fullmatch(password[:64]) and not is_sample_user  # `admin:password`, not `user:password`
        has_password = password and not is_port and (is_weak or not is_placeholder(password.strip("/]")[:256]))
        if has_password or look_of(user) == Look.RANDOM or (len(user) >= 12 and look_of(user) == Look.MIXED):
            yield Found(*match.span(1), "secret")


def _drivers(text: str) -> Iterator[Found]:
    for match in _DRIVER.finditer(text):
        if (group := match.lastindex) and not is_placeholder(match[group]):
            yield Found(*match.span(group), "secret")


def _links(text: str) -> Iterator[Found]:
    for match in _IN_PATH.finditer(text):
        yield Found(*match.span(1), "secret")


def _parameters(text: str) -> Iterator[Found]:
    for match in _PARAMETER.finditer(text):
        if not is_placeholder(match["value"][:256]):
            kind = next(name for name, value in match.groupdict().items() if value)
            yield Found(*match.span("value"), kind)


def _cookies(text: str) -> Iterator[Found]:
    for header in _COOKIES.finditer(text):
        yield from cookie_values(text, *header.span(1))


IN_URLS = (
    Search(_credentials, r"://[^/ \n]*(?::[^ \n]*)?@"),
    Search(_drivers, r"@(?:tcp|unix)\(|:thin:|:543\d:"),
    Search(_links, rf"/(?:{_LINK_WORDS})[\w-]*/|/\(S\("),
    Search(_parameters, r"[?&;#][^ \n=]+="),
    Search(_cookies, r"""(?i:cookie)[\\"'\] ]*[:=]"""),
)
