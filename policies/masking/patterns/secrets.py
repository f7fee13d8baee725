"""Keys, tokens and passwords: by a vendor's prefix, or by the name that they are given."""

import re
from collections.abc import Iterator
from functools import cache

import re2

from policies.masking.patterns import Found

_PREFIXED = {
    "sk-": r"[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter
    "sk_": r"(?:(?:live|test)_\w{16,}|[a-f0-9]{40,})",  # Stripe, ElevenLabs
    "rk_": r"(?:live|test)_\w{16,}",
    "whsec_": r"[\w+/=]{24,}",
    "pplx-": r"[A-Za-z0-9]{32,}",
    "gsk_": r"\w{32,}",
    "xai-": r"[A-Za-z0-9]{32,}",
    **dict.fromkeys(
        ("r8_", "nvapi-", "tvly-", "pcsk_", "lsv2_", "glsa_", "lin_api_", "ntn_", "sbp_", "xkeysib-", "ATATT3"),
        r"(?=[a-z_-]{0,32}[A-Z0-9])[\w=-]{32,}",
    ),
    **dict.fromkeys(("fc-", "key-", "dapi"), r"[a-f0-9]{32}(?![\w.])"),  # Firecrawl, Mailgun, Databricks
    "sq0": r"(?:atp|csp)-[\w-]{22,}",  # Square
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{32,}",
    "hf_": r"[A-Za-z0-9]{30,}",
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"[A-Za-z0-9]{30,}"),  # GitHub
    "github_pat_": r"\w{30,}",
    "glpat-": r"[\w.-]{20,}",
    "npm_": r"[A-Za-z0-9]{30,}",
    "pypi-": r"AgE[\w-]{40,}",
    "dckr_pat_": r"[\w-]{20,}",
    "dop_v1_": r"[a-f0-9]{40,}",
    "shp": r"(?:at|ss|ca)_[a-f0-9]{32,}",
    "hvs.": r"[\w-]{24,}",
    "xox": r"[abeoprs]-[\w-]{10,}",  # Slack
    "xapp-": r"\d-[\w-]{10,}",
    "hooks.slack.com/services/": r"[\w/]{20,}",
    "discord.com/api/webhooks/": r"\d+/[\w-]{20,}",
    "api.telegram.org/bot": r"\d+:[\w-]{20,}",
    "AKIA": r"[A-Z0-9]{16,}",  # AWS
    "ASIA": r"[A-Z0-9]{16}(?!\w)",
    "AIza": r"[\w-]{30,}",  # Google
    "ya29.": r"[\w.-]{20,}",
    "GOCSPX-": r"[\w-]{20,}",
    "SG.": r"[\w-]{16,32}\.[\w-]{32,}",  # SendGrid
    "eyJ": r"[\w-]{8,}+(?:\.[\w-]++){0,4}",  # JWT
}
# A key starts a word, or follows an escape such as \n.
_KEYS = {
    prefix: re.compile(rf"{re.escape(prefix)}(?<!(?<!\\)[A-Za-z0-9].{{{len(prefix)}}}){rest}", re.ASCII)
    for prefix, rest in _PREFIXED.items()
}
# A key that lacks its last line is masked as far as it looks like one, also in a numbered listing.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{0,48}-----"
    r"|(?:(?:\s|\\[rnt]|\d{1,6}(?:\t|\\t|→))*+(?:[\w+/=]{16,}|(?:Version|Comment): [^\n\\]{1,80}|[\w-]+: \S+))*+)",
    re.ASCII,
)
_TELEGRAM = re.compile(r":(?<=\d{8}:)(AA[\w-]{33})(?![\w-])", re.ASCII)
_LINK_WORDS = "reset|confirm|verify|activat|unsubscribe|magic|password"
_IN_PATH = re.compile(
    rf"/(?:(?:{_LINK_WORDS})[\w-]{{0,16}}/|\(S\()"
    r"((?![a-z]+[_-][a-z]+[_-])(?=[A-Za-z_-]{0,24}\d)[\w-]{20,})",
    re.ASCII,
)
_USERINFO = re.compile(r"://([^\s/?#\"<>]{1,2048})@")

_NAMES = ("pass(?:word|wd|phrase|wort)?", "pwd", "secret", "token", "credentials?", "auth", "key(?:_base)?")
_VALUE = r"""(?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote)).){1,4096}+)|(?P<bare>[^\s"'`&;,<>\\]{1,4096}+))"""
_SIGN = r"""\\?["']?\]?(?P<sign>[ \t]{0,8}(?::=|=>|=(?!=)|:(?!:))[ \t]{0,8}| )"""
_ASSIGNMENTS = [re.compile(rf"(?P<name>{name}){_SIGN}") for name in _NAMES]
_ASSIGNED = re.compile(_VALUE)
_KIND_OF_KEY = re.compile(r"(?:api|access|account|private|secret|auth|app|signing|encryption|master|license)[ _-]?$")
_RANDOM = re.compile(r"""["']?(?=[a-z]{0,19}\d)[a-z0-9]{20}""")
_SECRET_FIELD = re.compile(
    rf"(?:password|passwd|secret|token|authorization|cookie|{_KIND_OF_KEY.pattern.removesuffix('$')}key)$"
)
_HEADERS = [
    re.compile(r"authorization\W{1,6}(?:basic|bearer|token) ([\w.~+/=-]{6,})"),
    re.compile(r"bearer ((?=[a-z.~+/_-]{0,64}\d)[\w.~+/=-]{16,})"),
    # As a table, prose, XML or PHP's define() sets it out, where only a value that looks random is taken.
    *(
        re.compile(
            rf"""{name}(?:\*\*:?|:\*\*|["'],|>| \|| is:?|:)\s{{0,2}}["'`*“‘]{{0,2}}"""
            r"(?![a-z]+[_-][a-z]+[_-])((?=[a-z_-]{0,24}\d)[\w+=-]{20,}+)"
        )
        for name in ("key(?:(?<=api.key)|(?<=apikey)|(?<=access.key)|(?<=secret.key))", "token", "secret", "password")
    ),
    re.compile(r"""cookie: ?([\w.-]{1,64}=[^\n"']{8,})"""),
]
_COMMANDS = {
    "curl": r"""(?:-u ?|--user[ =])["']?[^\s:]{1,64}:([^\s"']+)""",
    "mysql": r"""-p["']?([^\s"']+)""",
    "sshpass": r"""-p ?["']?([^\s"']+)""",
    **dict.fromkeys(
        ("docker login", "useradd", "usermod", "mongosh", "mongodump", "twine", "hydra"), r"""-p ["']?([^\s"']+)"""
    ),
    "sqlcmd": r"""-P ?["']?([^\s"']+)""",
    "redis-cli": r"""-a ["']?([^\s"']+)""",
}
_ARGUMENTS = [re.compile(rf"{program}[^\n|;&]{{0,400}}? {rest}") for program, rest in _COMMANDS.items()]
_READS_PASSWORD = r"(?:sudo(?: -\w{1,8}){0,4} -[a-z]{0,4}S|(?:sudo )?(?:chpasswd|passwd)|[\w -]{1,80}--password-stdin)"
_PASSWORD = r"""["']?(?:\w{1,32}:)?([^"'|\n]{1,200}?)["']?"""
_ARGUMENTS += [
    re.compile(r"""curl(?= )[^\n|;&]{0,400}? (?:-b|--cookie) ["']?[\w.-]{1,64}=([^\s"']+)"""),
    re.compile(rf"echo (?:-[ne] )?{_PASSWORD} ?\| ?{_READS_PASSWORD}"),
    re.compile(r"""(?:sudo -S|chpasswd)[^\n|;&<]{0,200}<<< ?["']?(?:\w{1,32}:)?([^\s"']+)"""),
]
_PARAMETER = re.compile(
    r"[?&;#](?:(?P<secret>[\w.-]{0,24}(?:token|secret|password|passwd|signature|credential|api_?key|sess(?:ion)?_?id)"
    r"|pass|pwd|jwt|otp|(?:key|sig|sid|code|auth|session|ticket|hmac)(?==[^&#\s]{16})"
    r"|(?:[\w.-]{1,24}key|oscsid|zenid|appid|samlresponse)(?==(?![a-z]+[_-])[a-z]{0,19}\d)(?==[\w%+/]{20}))"
    r"|(?P<name>(?:first|last|full|sur)[_-]?name)|(?P<id_number>ssn|dob|passport)|(?P<phone>phone|tel|msisdn))"
    r"""=(?P<value>[^&#\s"'<>]+)""",
    re.I,
)
# What stands for a secret without being one: a variable, a template, a mask or a keyword.
_PLACEHOLDER = re.compile(
    r"\$[{(]|\$[a-z_][a-z0-9_]*$|[<{]|%(?:s$|\w+%$|\()|\[[a-z_]+\]|[x*•.…_-]+$|(?:your|insert|enter)[ _-]"
    r"|(?:true|false|null|none|nil|undefined|required|string|str|include|omit|same-origin|redacted)$",
    re.I,
)
_CODE = re.compile(r"[\w.]*[(\[]|[a-z_]+(?:\.[a-z_]+)+$|https?://|\.{0,2}/[a-z]+/|~/")


def find_secrets(text: str) -> Iterator[Found]:
    """Most texts hold no clue, so one pass takes the place of a hundred."""
    present = _clues().Match(text.replace("İ", "I").encode(errors="replace")) or ()
    for position in sorted(present):
        yield from SEARCHES[position][0](text)


def _prefixed(text: str) -> Iterator[Found]:
    for prefix, pattern in _KEYS.items():
        for match in pattern.finditer(text) if prefix in text else ():
            if _is_key(match[0]):
                yield Found(*match.span(), "secret")
    for match in _PRIVATE_KEY.finditer(text):
        yield Found(*match.span(), "secret")


def _in_addresses_and_commands(text: str) -> Iterator[Found]:
    for pattern in (_USERINFO, _TELEGRAM, _IN_PATH, *_ARGUMENTS):
        for match in pattern.finditer(text):
            if match[1] != "git" and not _PLACEHOLDER.match(match[1].rpartition(":")[2]):
                yield Found(*match.span(1), "secret")


def _parameters(text: str) -> Iterator[Found]:
    for match in _PARAMETER.finditer(text):
        if not _PLACEHOLDER.match(match["value"]):
            kind = next(name for name, value in match.groupdict().items() if value)
            yield Found(*match.span("value"), kind)


def is_secret_name(name: str) -> bool:
    """Whether a field of this name holds a secret, whatever its value looks like."""
    return bool(_SECRET_FIELD.search(name[-32:].lower()))


def _is_key(candidate: str) -> bool:
    if candidate.startswith("eyJ"):
        return "." in candidate
    # Words joined by hyphens, as in a slug that starts with sk-.
    return not re.fullmatch(r"sk(?:-(?:[a-z]{1,16}|\d{1,8}))+", candidate)


def _named(text: str) -> Iterator[Found]:
    text = text.replace("İ", "I").lower()  # İ alone grows in lower case, which would shift the offsets.
    for pattern in _HEADERS:
        for match in pattern.finditer(text):
            yield Found(*match.span(1), "secret")
    for pattern in _ASSIGNMENTS:
        read = 0
        for match in pattern.finditer(text):
            value = match.end() > read and _names_a_secret(text, match) and _ASSIGNED.match(text, match.end())
            if value and _is_secret(match["name"], match["sign"], value):
                yield Found(*value.span("quoted" if value["quoted"] else "bare"), "secret")
                read = value.end()


def _names_a_secret(text: str, match: re.Match[str]) -> bool:
    before = text[max(0, match.start() - 32) : match.start()]
    if match["sign"] == " " and not ("--" in before and re.search(r"(?<!\S)--[a-z-]*$", before)):
        return False  # Only a flag takes its value after a space.
    if match["name"] in ("pass", "auth"):
        return not before[-1:].isalpha()  # bypass, oauth
    if not match["name"].startswith("key") or _KIND_OF_KEY.search(before):
        return True
    return before.endswith("_") and match["sign"] == "=" and bool(_RANDOM.match(text, match.end()))  # MAPS_KEY=


def _is_secret(name: str, sign: str, match: re.Match[str]) -> bool:
    value = match["quoted"] or match["bare"]
    if len(value) < 4 or _PLACEHOLDER.match(value) or value.startswith("--"):
        return False
    if match["quoted"]:
        return " " not in value or (name.startswith("pass") and not re.search(r"pass|^\W", value))
    if _CODE.match(value):
        return False
    if sign in ("=", " "):
        return not re.fullmatch(rf"[a-z_]*{name}\)*", value)  # password=password passes a variable.
    # After a colon or a spaced sign, a plain word is more often prose or a variable than a secret.
    return len(value) >= 6 and value.isascii() and bool(re.search(r"\d|[!@#$%^*+]\w", value[:256]))


# Each search with its clue: a pattern that matches every text in which the search can find something.
SEARCHES = (
    (_prefixed, "|".join(map(re2.escape, [*_PREFIXED, "-----BEGIN "]))),
    (_in_addresses_and_commands, "|".join([*_COMMANDS, rf"://[^/]*@|:AA|/(?:{_LINK_WORDS}|\(S\()|sudo|passw"])),
    (_parameters, r"[?&;#][^ \n=]+="),
    (_named, rf"(?i){'|'.join(_NAMES)}|bearer |cookie:"),
)


@cache
def _clues() -> re2.Set:
    clues = re2.Set.SearchSet()
    for _, clue in SEARCHES:
        clues.Add(clue)
    clues.Compile()
    return clues
