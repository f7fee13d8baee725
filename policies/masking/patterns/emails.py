"""E-mail addresses, plain or spelled out as in `name [at] example [dot] org`.

Each search starts from the sign, and reads the name backwards from it.
"""

import re
from collections.abc import Iterator
from functools import partial

from policies.masking.layout import is_code
from policies.masking.patterns import Found, Search

# Scripts that are written without spaces: their sentences run straight into an address.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7af]"
_LABEL = rf"(?:{_LETTER}|-){{1,63}}+"
_TOP = rf"(?P<top>xn--[a-z0-9-]{{2,59}}|(?:(?![\d_]){_LETTER}){{2,24}})"
_COMMON_TOPS = "com|org|net|edu|gov|info|eu|de|fr|uk|nl|it|es|ch|at|be|se|dk|fi|cz|ru|jp|cn|br|ca|au"
_MAIL_HOSTS = "gmail|googlemail|hotmail|protonmail|fastmail|gmx|ymail"
_AT = r"[@\[({<](?:(?<=@)|(?<!@)\ ?(?i:at|ät|a(?=\))|arobase|arroba|@)\ ?[\])}>]\ ?)"
_SPELLED_DOT = r" dot | DOT |\ ?[\[({<]\ ?(?i:dot|punkt|point|punto|\.)\ ?[\])}>]\ ?"
_DOMAIN = rf"(?:{_LABEL}(?:\.|{_SPELLED_DOT})){{1,8}}"

_SIGNED = re.compile(rf"{_AT}(?:{_DOMAIN}{_TOP}|(?P<host>[a-z][a-z0-9-]{{2,62}}+)(?!{_LETTER}))")
# Prose says "read more at example.org", so a bare word needs a spelled dot or a host that is known for its mail.
_WORDED = re.compile(
    rf" (?:(?:at|AT) (?:(?:{_LABEL}(?:{_SPELLED_DOT})){{1,8}}|(?:{_MAIL_HOSTS})\.(?:co\.)?)"
    rf"|(?:@|_at_|-at-|(?<=[a-z0-9] )AT) {_DOMAIN}){_TOP}"
)
# Code and files are named created_at_utc.py and Live_at_Wembley.ogg, and a site may be stay-at-home.org.
_UNDERSCORED = re.compile(
    rf"_(?:at|AT)_(?:[A-Za-z0-9-]{{1,63}}+(?:\.|_dot_|_DOT_)){{1,8}}(?:{_COMMON_TOPS}|(?<=_)[a-z]{{2,6}})(?![\w(]|\.\w)",
    re.ASCII,
)
_HYPHENED = re.compile(
    rf"-(?:at|AT)-(?:[a-z0-9-]{{1,63}}?-(?:dot|DOT)-|(?:{_MAIL_HOSTS})\.)(?:{_COMMON_TOPS})(?![\w-])",
    re.ASCII,
)
_NAME_BACKWARDS = re.compile(rf"(?:{_LETTER}|[.%+'\u0300-\u036f-]| (?:tod|TOD) | ?[\])](?i:tod)[\[(] ?)+|\w{{1,16}}")
_MAX_NAME = 128
# As in logo@2x.png and getty@tty1.service.
_FILE_TYPES = {"png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "js", "css", "service", "socket", "timer", "target"}
_NOT_NAMES = {"me", "us", "account", "available", "online"}


# The same shape names an account on a host: in a URL, after ssh, or before a remote path or a shell's prompt.
_BEFORE_ACCOUNT = re.compile(
    r"(?:://(?:[^\s/@]*:[^\s/]*)?"
    r"|(?<![\w-])(?:ssh|scp|sftp|rsync|mosh|autossh|ssh-copy-id|sshfs)"
    r"(?: +-\w+(?: +[^\s-]\S*)?| +\S*[/.]\S*| *\\\n)* +[\"']?"
    r"|(?i:message-id|in-reply-to): ?<)\Z"
)
_AFTER_ACCOUNT = re.compile(r":(?:[/~]|[\w.-]+/|[\w-]+\.git\b)|: Permission denied|'s password")
_NOT_MAILBOX = re.compile(r"[\w.-]+-[\w.-]+@(?:openssh\.com|libssh\.org)|\d{12,}[.-].*")  # A cipher, or a message's id.
_HANDLE = re.compile(rf"(?<=(?<![\w.])@)\w+@(?!(?:{_MAIL_HOSTS})\.).*(?<!\.com)")  # As in @ann@social.example.
_PRODUCT = re.compile(rf"[\w.]+@[\w.]+\.(?!(?:{_COMMON_TOPS})$)\w{{3,}}")
_OPERAND = re.compile(r"(?<=[\w)\]] [-+*/] )|self\.")


def _find_emails(pattern: re.Pattern[str], text: str) -> Iterator[Found]:
    for match in pattern.finditer(text):
        end = match.start()
        spaced = text[end] != "@" and text[end - 1 : end] == " "
        end -= spaced
        backwards = _NAME_BACKWARDS.match(text[max(0, end - _MAX_NAME) : end][::-1])
        name = backwards[0].rstrip(".'")[::-1] if backwards else ""
        span = end - len(name), match.end()
        if name and _is_address(name, match, spaced) and not (_is_account(text, *span) or _is_product(text, *span)):
            yield Found(*span, "email")


def _is_address(name: str, match: re.Match[str], spaced: bool) -> bool:
    parts = match.groupdict()
    if host := parts.get("host"):  # It has no top-level domain, and nor have root@server and "arrived [at] noon".
        bracketed = match[0][1:3].lower() == "at" and match[0][0] in "[({"
        unlike_prose = not (spaced or " " in match[0]) or re.search(r"[a-z][._][a-z]", name)
        return host in (*_MAIL_HOSTS.split("|"), "yahoo") or (bracketed and bool(unlike_prose))
    if match.re is _WORDED and re.match(" at (?:the|a|this|that) ", match[0]):
        return False
    prose = name.lower() in _NOT_NAMES if match.re is _WORDED else name == "git"
    return not prose and parts.get("top", "").lower() not in _FILE_TYPES


def _is_account(text: str, start: int, end: int) -> bool:
    return bool(
        _BEFORE_ACCOUNT.search(text, max(0, start - 160), start)
        or _AFTER_ACCOUNT.match(text, end, end + 80)
        or _NOT_MAILBOX.fullmatch(text, start, end)
        or _HANDLE.fullmatch(text, start, end)
    )


def _is_product(text: str, start: int, end: int) -> bool:
    """In Python's arithmetic, `w@x.data` multiplies two matrices."""
    return bool(_OPERAND.match(text, start) and _PRODUCT.fullmatch(text, start, end)) and is_code(text, start)


EMAILS = (
    Search(partial(_find_emails, _SIGNED), r"@|[\[({<] ?(?i:at|ät|a|arobase|arroba) ?[\])}>]"),
    Search(
        partial(_find_emails, _WORDED),
        rf" (?:@|_at_|-at-|AT) | at (?:{_MAIL_HOSTS}|[^ ]+(?: dot | DOT | ?[\[({{<] ?(?i:dot|punkt|point|punto|\.)))",
    ),
    Search(partial(_find_emails, _UNDERSCORED), "_(?:at|AT)_"),
    Search(partial(_find_emails, _HYPHENED), "-(?:at|AT)-"),
)
