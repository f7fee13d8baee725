"""Secrets that say what they are: a vendor's prefix, a password's hash, a JWT or a private key."""

import re
from collections.abc import Iterator

import re2

from policies.masking.patterns import Found, Search
from policies.masking.secrets.values import Look, is_placeholder, look_of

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
    **dict.fromkeys(("glrt-", "gldt-", "glptt-", "tskey-", "PMAK-", "sntrys_", "dp.st.", "dp.pt."), r"[\w.=+/-]{20,}"),
    **dict.fromkeys(
        ("$2a$", "$2b$", "$2y$", "$apr1$", "$argon2", "$1$", "$5$", "$6$", "$y$"), r"[\w./$=,+]{22,}"
    ),  # crypt
    "eyJ": r"[\w-]{8,}+(?:\.[\w-]++){0,4}",  # JWT
}
_KEYS = {prefix: re.compile(re.escape(prefix) + rest, re.ASCII) for prefix, rest in _PREFIXED.items()}
_IN_WORD = re.compile(r"(?<=(?<!\\)[A-Za-z0-9])")
# A key that lacks its last line is masked as far as it looks like one, also in a numbered listing.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{0,48}-----"
    r"|(?:(?:\s|\\[rnt]|\d{1,6}(?:\t|\\t|→))*+(?:[\w+/=]{16,}|(?:Version|Comment): [^\n\\]{1,80}|[\w-]+: \S+))*+)",
    re.ASCII,
)
_TELEGRAM = re.compile(r":(?<=\d{8}:)(AA[\w-]{33})(?![\w-])", re.ASCII)
_KEY_MATERIAL = re.compile(r"(?![xX]{16})[\w+/]{16}")


def find_prefixed(text: str) -> Iterator[Found]:
    for prefix, pattern in _KEYS.items():
        position = text.find(prefix)
        while position >= 0:
            match = pattern.match(text, position) if _may_start_key(text, position, prefix) else None
            if match and _is_key(prefix, match[0].removeprefix(prefix)):
                yield Found(*match.span(), "secret")
            position = text.find(prefix, match.end() if match else position + 1)
    for match in _PRIVATE_KEY.finditer(text):
        if _KEY_MATERIAL.search(match[0]):
            yield Found(*match.span(), "secret")
    for match in _TELEGRAM.finditer(text):
        yield Found(*match.span(1), "secret")


def _may_start_key(text: str, position: int, prefix: str) -> bool:
    """A key starts a word, or follows an escape. Inside a word it takes a long prefix and a random rest."""
    if not _IN_WORD.match(text, position):
        return True
    rest = text[position + len(prefix) : position + len(prefix) + 20]
    return len(prefix) > 3 and prefix[-1] in "_-" and not rest.islower() and look_of(rest) == Look.RANDOM


def _is_key(prefix: str, rest: str) -> bool:
    if prefix == "eyJ":
        return "." in rest
    is_slug = prefix == "sk-" and re.fullmatch(r"(?:(?:[a-z]{1,16}|\d{1,8})(?:-|$))+", rest)
    return not is_slug and not is_placeholder(rest.lstrip("$.")[:256])


PREFIXED = Search(find_prefixed, rf"(?:{'|'.join(map(re2.escape, _PREFIXED))})[!-~]{{8}}|PRIVATE KEY|\d:AA")
