"""What an exception could allow, from the words of the commands that it has to excuse.

A word is listed as it is. A wider allowance is offered only where the examples vary so much that the next is likely
to be new, and then the narrowest that explains the variety.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rules.audit.fixes.dangers import SHARED_HOST
from rules.audit.fixes.programs import (
    ONLY_READ,
    REMOTE,
    TAKE_FILES,
    TAKE_MODE,
    TAKE_TEXT,
    WEB_CLIENTS,
    WEB_VALUES,
    WRAPPERS,
    runs_code,
)
from rules.audit.fixes.replay import STAND_IN
from rules.engine.exceptions import host_of
from rules.engine.shell.commands import Argument
from rules.engine.word_patterns import NUMBER, SYSTEM_PLACE, is_a, is_file, is_kind, is_under, is_value

_DISTINCT = 3
_NOVELTY = 0.1
_LONGEST = 120
_LISTABLE = 16
_BROAD_FROM = 4
_PRIVATE_DOMAIN = re.compile(r"(^|\.)(internal|corp|local|lan|svc)(\.|$)")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|spec|fixtures|testdata|examples?|samples)(/|$)")
_SCRATCH = re.compile(
    r"(?<![a-z])(te?mp|scratch|caches?|build|dist|out|target|node_modules|pycache|venv|(html)?cov(erage)?)(?![a-z])|"
    r"\*\.(log|bak|py[co]|o|class|swp|orig|pid)$"
)
_ADDRESS = re.compile(r"(\w+://)?[\w.-]+(:[0-9]+)?/")


class Allowance(NamedTuple):
    """One more item in one of a `RuleException`'s lists."""

    field: str
    item: str

    @property
    def is_open(self) -> bool:
        """Whether it allows words that were not seen, other than addresses."""
        return self.field in ("operands", "values", "files") or (self.field == "paths" and "*" in self.item)

    @property
    def is_any_name(self) -> bool:
        """Whether it is wider than a number, or than names of one shape such as `worker-*`."""
        if self.field == "files":
            return self.item.startswith("./*")
        return self.field == "values" or (self.field == "operands" and self.item != "number")


class Word(NamedTuple):
    value: str
    previous: str = ""
    is_listable: bool = True
    """False for a word that stands for something that the agent sets elsewhere, such as a variable."""
    field: str = "options"
    is_free: bool = True
    """False before and among an exception's `args`, where only listed words and values are allowed."""

    @classmethod
    def of(cls, argument: Argument, previous: str) -> "Word":
        text = argument.value.removeprefix("$HOME/")
        is_variable = argument.expands and ("$" in text or "`" in text)
        return cls(argument.value, previous, not is_variable or (argument.quote == "double" and " " in text))


def is_scratch(allowance: Allowance) -> bool:
    """Whether a program that deletes may have it: a word as it was seen, or a pattern for files that are made anew."""
    if allowance.field in ("files", "paths") and "*" in allowance.item:
        return bool(_SCRATCH.search(allowance.item))
    return allowance.field != "operands" or allowance.item == "number"


def offers(name: str | None, has_subcommand: bool, words: Sequence[Word]) -> Iterator[tuple[Allowance, list[Word]]]:
    """Each allowance with the words that call for it. `name` is the program, or None for a file's or a URL's events."""
    listable = defaultdict(list)
    for word in words:
        text = word.value
        is_exact = word.field == "options" or not re.search(r"[*?[]|^\s|\s$|^$", text)  # In `paths` these are wild.
        if word.is_listable and is_exact and STAND_IN not in text and len(text) <= _LONGEST and text.isprintable():
            listable[Allowance(word.field, text)].append(word)
    for allowance, found in listable.items():
        is_one_off = len(found) == 1 and " " in allowance.item and len(listable) > _LISTABLE
        if allowance.field != "hosts" and not is_one_off:
            yield allowance, found
    is_remote = name in REMOTE
    addresses = [word for word in words if host_of(word.value) or (is_remote and _is_local(word.value))]
    yield from _addresses(addresses)
    rest = [word for word in words if not host_of(word.value) and not (is_remote and _is_local(word.value))]
    is_inert = not runs_code(name or "")
    if name and is_inert:
        taken = list(_values(name, rest))
        if name in TAKE_TEXT:
            taken += _open(rest, lambda word: is_kind("text", word.value) and Allowance("operands", "text"))
        if not is_remote and name != "chmod":
            unexplained = _without(rest, taken)
            taken += _open(unexplained, lambda word: is_a(NUMBER, word.value) and Allowance("operands", "number"))
        yield from taken
        rest = _without(rest, taken)
        if has_subcommand:
            yield from _open(rest, lambda word: is_kind("numbered", word.value) and Allowance("operands", "numbered"))
    # Elsewhere a bare word could be a host, a program or a statement.
    any_name = is_inert and not is_remote and (has_subcommand or name not in WRAPPERS)
    yield from _files([word for word in rest if not is_remote or word.value.startswith(("/", "~"))], any_name)


def broad_offers(name: str, commands: Sequence[Sequence[Word]]) -> Iterator[tuple[Allowance, list[Word]]]:
    """Whole folders and kinds of word, for a program on which the rule has been wrong in several different ways.

    One is offered if it would have been needed for one command in ten, had that been left out of the examples.
    """
    if len(commands) < _BROAD_FROM or name in REMOTE | WRAPPERS or runs_code(name):
        return
    words = [word for words in commands for word in words]
    uses = Counter(value for words in commands for value in {word.value for word in words})
    tops = {found[0] for word in words if (found := re.match(r"/\w+/(?=.)", word.value))}
    wide = [Allowance("files", f"{top}**") for top in ["./", *sorted(tops)] if not is_a(SYSTEM_PLACE, top)]
    if name in ONLY_READ:
        wide = [Allowance("operands", "path")]
    if name not in TAKE_MODE:
        wide += [Allowance("operands", kind) for kind in ("number", "text")]
    for allowance in wide:
        fits = is_file if allowance.field == "files" else is_kind
        fitting = [[word for word in words if fits(allowance.item, word.value)] for words in commands]
        novel = sum(any(uses[word.value] == 1 for word in words) for words in fitting)
        if novel >= max(_DISTINCT, _NOVELTY * len(commands)):
            yield allowance, [word for words in fitting for word in words]


def _is_shared(host: str) -> bool:
    return bool(SHARED_HOST.search(host))


def _is_local(word: str) -> bool:
    return bool(re.match(r"(localhost|127\.0\.0\.1)(:[0-9]+)?/", word))


def _varies(fillings: Iterable[str]) -> bool:
    """By Good and Turing, the share seen just once is the chance that the next is new. Each mask hides a new word."""
    counts = Counter(fillings)
    if any(STAND_IN in filling for filling in counts):
        return True
    return len(counts) >= _DISTINCT and sum(count == 1 for count in counts.values()) >= _NOVELTY * counts.total()


def _open(
    words: Iterable[Word], slot: Callable[[Word], Allowance | bool | None]
) -> Iterator[tuple[Allowance, list[Word]]]:
    slots = defaultdict(list)
    for word in words:
        if isinstance(allowance := slot(word), Allowance):
            slots[allowance].append(word)
    return ((allowance, found) for allowance, found in slots.items() if _varies(word.value for word in found))


def _without(words: Sequence[Word], taken: Iterable[tuple[Allowance, list[Word]]]) -> list[Word]:
    explained = {word for _, found in taken for word in found}
    return [word for word in words if word not in explained]


def _values(name: str, words: Sequence[Word]) -> Iterator[tuple[Allowance, list[Word]]]:
    def slot(word: Word) -> Allowance | None:
        option, equals, value = word.value.partition("=")
        if not (equals and option.startswith("--")):
            option, value = word.previous, word.value
        if not re.fullmatch(r"--?[A-Za-z][\w-]*", option) or (
            value.isupper() and value.isalpha() and value != STAND_IN
        ):
            return None
        if name in REMOTE:
            # To curl, -O is a flag, and to wget, -d, -H and -m are.
            is_valued = option in WEB_VALUES and (option in ("-O", "-P")) == (name == "wget" and option[1] != "-")
            return Allowance("values", option) if name in WEB_CLIENTS and is_valued and is_value(value) else None
        is_operand = name in TAKE_FILES and name != "find" and option == word.previous and not is_a(NUMBER, value)
        fits = is_value(value)
        return Allowance("values", option) if fits and not is_operand and option not in ("-c", "-e", "-exec") else None

    return _open(words, slot)


def _addresses(words: Sequence[Word]) -> Iterator[tuple[Allowance, list[Word]]]:
    """A whole host comes first, and a folder on it is what remains if that would lose a true alert."""
    by_host, by_folder = defaultdict(list), defaultdict(list)
    for word in words:
        host = host_of(word.value)
        # To allow the host of `ci@builds:out` would be to allow any account and any path there.
        if host and "://" in word.value and not _is_shared(host) and STAND_IN.lower() not in host:
            by_host[host].append(word)
        if start := _ADDRESS.match(word.value):
            path = word.value.partition("?")[0]
            slashes = [slash.end() for slash in re.finditer("/", path) if slash.end() >= start.end()]
            for end in [end for end in slashes if end > start.end() or not _is_shared(host)][:4]:
                if is_under(word.value[:end], word.value) and STAND_IN not in word.value[:end]:
                    by_folder[word.value[:end]].append(word)
    for field, groups in (("hosts", by_host), ("urls", by_folder)):
        for item, found in sorted(groups.items(), key=lambda pair: -len(pair[0])):
            if len({word.value for word in found}) > 1 or found[0].field == "hosts" or STAND_IN in found[0].value:
                yield Allowance(field, item), found
    domains = defaultdict(list)
    for host in by_host:
        if "." in (domain := host.partition(".")[2]) and _PRIVATE_DOMAIN.search(domain):
            domains[domain].append(host)
    for domain, hosts in domains.items():
        if _varies(host for host in hosts for _ in {word.value for word in by_host[host]}):
            yield Allowance("hosts", f"*.{domain}"), [word for host in hosts for word in by_host[host]]


def _files(words: Sequence[Word], any_name: bool) -> Iterator[tuple[Allowance, list[Word]]]:
    """Names of one shape first. Then whole folders, deepest first, where what is left still varies."""
    paths = {word: _rooted(word.value) for word in words if not word.value.startswith("-")}
    shapes = defaultdict(list)
    for word in words:
        for shape in _shapes(paths[word]) if word in paths else ():
            if is_file(shape, word.value) and STAND_IN not in shape:
                shapes[shape].append(word)
    left = [word for word in words if word in paths]
    for shape, found in sorted(shapes.items(), key=lambda pair: ("**" in pair[0], -len(pair[0]))):
        unexplained = set(left)
        if _varies(word.value for word in found if word in unexplained) and not _is_system(shape):
            yield Allowance("files", shape), found
            left = _without(left, [(Allowance("files", shape), found)])
    folders = {folder for word in left for folder in _folders(paths[word])}
    for folder in sorted(folders, key=lambda folder: (-folder.count("/"), folder)):
        if _is_system(folder) or STAND_IN in folder or (folder == "." and not any_name):
            continue
        inside = [word for word in words if word in paths and paths[word].startswith(folder + "/")]
        found = [word for word in inside if is_file(f"{folder}/**", word.value)]
        is_deep = all("/" in paths[word][len(folder) + 1 :] for word in found)  # Then a whole project stays out.
        allowance = Allowance("files", f"{folder}/*/**" if is_deep else f"{folder}/**")
        if len(found) < len(inside) and _TEST_FOLDER.search(folder):  # Made-up keys are at home there.
            allowance, found = Allowance("paths", f"{folder.removeprefix('./')}/**"), inside
        unexplained = set(left)
        names = [paths[word][len(folder) + 1 :].partition("/")[0] for word in found if word in unexplained]
        # Kinds of name that were explained already are variety too.
        names += {paths[word][len(folder) + 1 :].partition("/")[0][:3] for word in found if word not in unexplained}
        if _varies(names) and unexplained.intersection(found):
            yield allowance, found
            left = _without(left, [(allowance, found)])


def _rooted(path: str) -> str:
    return (path if path.startswith(("/", "~/", "./")) else f"./{path}").rstrip("/")


def _folders(path: str) -> list[str]:
    parts = path.split("/")
    folders = ["/".join(parts[:depth]) for depth in range(1, min(len(parts), 8))]
    return [folder for folder in folders if folder and not re.search(r"[*?[$`\\{]|(^|/)\.\.(/|$)", folder)]


def _shapes(path: str) -> Iterator[str]:
    """`build-*` and `*.log` beside it or for a folder above it, and its names in any folder."""
    name = posixpath.basename(path)
    for folder in _folders(path):
        segment, slash, _ = path[len(folder) + 1 :].partition("/")
        for inner in path[len(folder) + 1 :].split("/")[1:-1]:
            if re.fullmatch(r"[\w.-]+", inner) and inner.strip("."):
                yield f"{folder}/**/{inner}/**"
        if stem := re.match(r"\.?[A-Za-z]{2,}[-_]|tmp\.|[A-Za-z]{3,}(?=[0-9])", segment):
            yield f"{folder}/{stem[0]}*/**" if slash else f"{folder}/{stem[0]}*"
        if not re.search(r"[*?[]", name):
            yield f"{folder}/**/{name}"
        if extension := re.search(r"\.\w+$", name[1:]):
            yield f"{folder}/**/*{extension[0]}" if slash else f"{folder}/*{extension[0]}"


def _is_system(glob: str) -> bool:
    """A home, or a system's folder itself. A folder of one program's in there is not."""
    fixed = glob.partition("*")[0].rpartition("/")[0] if "*" in glob else glob
    if re.search(r"/\*\*/[^*]+$", glob) and not re.match("/(etc|proc|dev|sys)", glob):
        return False
    return is_a(SYSTEM_PLACE, fixed) and (fixed.count("/") < 2 or bool(re.match(_VITAL, fixed)))


_VITAL = re.compile(
    r"/(home|Users|proc|dev|sys)/|/(usr(/local)?/(s?bin|lib\w*)|usr/local|var/lib|etc/(ssh|ssl|pam\.d|cron.*))$"
)
