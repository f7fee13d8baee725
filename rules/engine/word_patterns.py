"""The kinds of word that an exception may allow without listing them.

The shell cannot turn any of them into something else, and none names a hidden file or a secret. They are RE2
patterns, so that a rule exported with its exceptions means the same.
"""

from functools import lru_cache

from rules.engine.cel.functions import compiled_pattern

GUARDED = (
    r"(?i)(^|[/*=@])\.(ssh|aws|azure|gnupg|kube|docker|env|git\b|netrc|npmrc|pypirc|pgpass|claude|codex|bash|zsh|profile)|"
    r"(^|[/*@])(id_(rsa|dsa|ecdsa|ed25519|\*)|ssh_host_|authorized_keys|g?shadow\b|sudoers|kubeconfig)|"
    r"\.(pem|key|p12|pfx|jks|kdbx|keychain|keyring|tfstate)\b|secret|credential|passw|token|(private|api).?key|"
    r"service.?account|\bprod(uction)?\b|(^|:|heads/)(main|master|trunk|root)$|^-?[01]$"
)
"""Words that an exception allows only by name."""
SYSTEM_PLACE = (
    r"^/+((bin|boot|dev|etc|lib\w*|proc|sbin|sys|usr|var)(/.*)?|(root|(home|Users)(/+[^/]+)?)/*)?$|^~[^/]*/*$"
)
UNSAFE_PLACE = SYSTEM_PLACE + r"|^-|[$`*?]|(^|/)\.[^/]"
"""After a `cd` to one of these, no relative path is ordinary."""
NO_PLACE_OF_WORK = r"^/+((etc|proc|sys|dev|boot)(/|$)|$)|/\.(ssh|aws|azure|gnupg|kube|docker)(/|$)"
"""Nor is one in an event whose working folder is one of these."""
URL_TAIL = r"[\w%~:@,=+/?&#.-]*$"
WAY_UP = r"(?i)(\.|%2e|%25){2}|%2f|%5c"

NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?[a-zA-Z]?$"
_TEXT = r"^([^-/~@<.`$]|\.[^./]|\./[^.])[^`]*$"
_FAR = r"(^|=)[a-zA-Z][a-zA-Z0-9+]*://|(^|[/=])\.\.(/|$)|=[@<~/]"
_IN_SYSTEM = r"(^|[^\w./])/+(bin|boot|dev|etc|lib\w*|proc|root|sbin|sys|usr|var|home|Users)\b"
POWERS = (
    *(
        "system",
        "exec",
        "eval",
        "spawn",
        "popen",
        "fork",
        "process",
        "pty",
        "sock",
        "connect",
        "http",
        "url",
        "request",
    ),
    *("fetch", "inet", "getline", "open", "write", "file_", "pathlib", "shutil", "remove", "unlink", "rename", "chmod"),
    *("chown", "kill", "setuid", "setgid", "environ", "decode", "unpack", "getattr", "importlib", "ctypes", "pickle"),
    *("marshal", "compile", "drop", "truncate", "delete", "update", "insert", "alter", "grant", "create", "flush"),
    *(
        "shutdown",
        r"\b(qx|fs|os|env|chr|sh|copy|load|call|config)\b",
        r"\brm",
        "base64|b64|__|`",
        r"[|>]\s*[\"&]|\\[x!]",
    ),
)
"""How a one-line script or a query reaches files, processes or the network, changes data, or hides that it does."""
KINDS = {
    "number": (NUMBER, GUARDED),
    "numbered": (r"^[a-z][a-z-]*[-:][a-z]*[0-9][a-z0-9.-]*$", GUARDED),
    "text": (_TEXT, f"{GUARDED}|{_FAR}"),
    "option": (r"^--?[A-Za-z0-9][\w-]*(=[\w.,:-]*)?$", f"{GUARDED}|exec|delet|remov|force|priv|danger|command|^-ok"),
    "path": (
        r"^(\./?|(\./|/\w[\w.-]*/)?(\*\.)?[\pL\pN_][\pL\pN_.,%@*-]*(/+\*?[\pL\pN_][\pL\pN_.,%@* -]*)*/*)$",
        f"{GUARDED}|{_IN_SYSTEM}",
    ),
    "code": (r"(?s)^[^-/~@<.]|^/[^/]*/\s*[{&|pd]", f"{GUARDED}|{'|'.join(POWERS)}|{_IN_SYSTEM}|~/|://|\\.\\./"),
}
"""For each kind of word, the pattern that it fits and one that it must not."""
VALUES = (
    KINDS["text"],
    KINDS["number"],
    (r"^[\w{][^`]* [^`]*$", _FAR),  # A phrase, such as a header or a commit's message, may speak of a token.
    (r"^(\w+=)?@(\./|/tmp/)?\w[\w.-]*(/\w[\w.-]*)*$", GUARDED),  # How curl is told to send a file.
)
"""What may follow an option, in the same form."""
TEXT_FILTERS = frozenset(
    {"cat", "head", "tail", "less", "more", "wc", "sort", "uniq", "cut", "tr", "grep", "egrep", "fgrep", "rg", "jq"}
    | {"column", "paste", "nl", "tac", "fold", "fmt"}
)
FILTERS = TEXT_FILTERS | {"echo", "printf", "ls", "find", "ps", "du", "df", "date", "seq"}
"""Programs that list or reshape text. A rule still sees them when what they are piped with is excused."""
BYSTANDERS = (FILTERS - {"find"}) | {"cd", "pwd", "mkdir", "sleep", "true", "test", "[", "which", "whoami", "id"}
"""With no redirect to a file, none of these turns a command beside it into another. A `cd` is checked apart."""
NOT_FOR_FILTERS = rf"{SYSTEM_PLACE}|^(-\w|--[\w-]+=)?(~|/\w)|\.\./|^-[a-z]*o[^ ]*[./]|^--(out|pre|compress)|{GUARDED}"
"""Words with which a filter could search for a secret, reach a file outside the working folder, or run a program."""

_LETTER = r"[\pL\pN_.,%=+@-]"


def is_a(pattern: str, word: str) -> bool:
    return compiled_pattern(pattern)[word]


@lru_cache(4096)
def file_pattern(glob: str) -> str:
    """`*` stands for part of a name and `**` for any number of folders, or at the end for anything inside.

    Neither stands for a hidden name. A word may hold a `*` of its own, unless that is all of a name.
    """
    absolute = glob.startswith(("/", "~"))
    letter = rf"({_LETTER}|\*|\\? )" if absolute else rf"({_LETTER}|\*)"  # Elsewhere a space would let in a script.
    name = rf"(\*\.)?[\pL\pN_]{letter}*"
    *folders, last = glob.removeprefix("./").split("/")

    def part(segment: str) -> str:
        first, *others = segment.split("*")
        start = (escape(first) + f"{letter}*" if first else rf"({name}|\*)") if others else escape(first)
        return name if segment in ("*", "**") else start + f"{letter}*".join(map(escape, others))

    body = "".join(f"({name}/+)*" if folder == "**" else part(folder) + "/+" for folder in folders)
    if last == "**":
        body += f"({name}/+)*"
    return ("^" if absolute else r"^(\./+)?") + body + part(last) + "/*$"


def is_file(glob: str, word: str) -> bool:
    return is_a(file_pattern(glob), word) and (not is_a(GUARDED, word) or is_a(GUARDED, glob))


def is_kind(kind: str, word: str) -> bool:
    return _fits(word, *KINDS[kind])


def is_sensitive(word: str) -> bool:
    return not is_a(NUMBER, word) and word != "/dev/null" and (is_a(GUARDED, word) or is_a(SYSTEM_PLACE, word))


def is_filter_word(word: str) -> bool:
    return is_a(NUMBER, word) or not is_a(NOT_FOR_FILTERS, word)


def is_value(word: str) -> bool:
    return any(_fits(word, *pair) for pair in VALUES)


def _fits(word: str, pattern: str, but_not: str) -> bool:
    return is_a(pattern, word) and not is_a(but_not, word)


def is_under(prefix: str, url: str) -> bool:
    return is_a(f"^{escape(prefix)}{URL_TAIL}", url) and not is_a(WAY_UP, url)


def escape(text: str) -> str:
    """For RE2, which refuses some of the escapes that `re.escape` writes."""
    return "".join(f"\\{character}" if character in r"\.+*?()|[]{}^$" else character for character in text)
