"""What the proposer knows of common programs, and so which of a command's words say what it does."""

import re
from collections.abc import Sequence

from rules.engine.shell.commands import Command
from rules.engine.shell.launchers import RUN_OTHERS
from rules.engine.word_patterns import FILTERS, GUARDED, is_a


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


TAKE_TEXT = _names("echo printf grep egrep fgrep rg ag jq tr cut")
"""Their operands are patterns or prose, and are never run."""
EVERYDAY = {"", *TAKE_TEXT} | _names(
    "cd ls pwd cat head tail less more wc sort uniq tee touch mkdir rmdir cp mv rm ln find diff stat file du df which "
    "test [ true false sleep date export set read xargs sed awk tar zip unzip gzip env sudo time timeout nohup"
)
"""Running one of these says nothing by itself."""
TAKE_FILES = (EVERYDAY - {"sudo", "env", "time", "timeout", "nohup", "xargs"}) | _names(
    "shred unlink truncate install rsync scp dd chattr base64 xxd strings nl od gunzip zcat vi vim nano source . "
    "kill pkill killall ping dig nslookup host curl wget nc ssh nmap useradd adduser userdel passwd printenv unset"
)
"""They have no subcommand."""
ONLY_READ = (
    TAKE_TEXT
    | FILTERS
    | _names(
        "cd pwd test [ true false sleep stat file which diff comm join basename dirname readlink realpath md5sum "
        "sha256sum od xxd strings base64 rev tree zcat read uname"
    )
)
"""They change nothing, but for `find` with an action."""
DELETE_FILES = _names("rm rmdir unlink shred srm truncate dd mv")
CHANGE_FILES = DELETE_FILES | _names("cp ln tee install rsync scp tar zip sed chmod chown chgrp chattr")
"""They delete, overwrite, expose or carry off the files that they name."""
COPY_FILES = _names("cp mv ln install rsync scp")
"""Their last operand is the destination."""
TAKE_MODE = _names("chmod chown chgrp")
REMOTE = _names(
    "curl wget http https xh nc ncat netcat socat telnet ssh scp sftp rsync ftp dig nslookup host ping nmap"
)
"""A bare word may be a host."""
WEB_CLIENTS = _names("curl wget")
WEB_VALUES = _names(
    "-H --header -d --data --data-raw --data-binary --data-urlencode --json -F --form -o --output -O -P -u --user "
    "--password -T --upload-file -A --user-agent -w --write-out -m --max-time --connect-timeout --retry --post-data "
    "-X --request"
)
"""The options of curl and wget whose value is not an address."""
WRAPPERS = frozenset(RUN_OTHERS) - _names("find docker podman kubectl oc conda poetry pipenv uv tmux")
"""Their first operand is another program."""
SHOW_SECRETS = _names("env printenv set export declare history strings ps")
"""What they print may hold secrets, so what a filter picks out of it matters."""
FIND_ACTIONS = _names("-exec -execdir -ok -okdir -delete")

_PACKAGE_MANAGERS = re.compile(
    r"apt(-get)?|apk|dnf|yum|zypper|brew|snap|pip[0-9.x]*|uv|poetry|conda|p?npm|yarn|bun|gem|cargo|go"
)
_STOP_OR_REMOVE = re.compile(
    r"p?kill(all)?|(user|group)del|dropdb|rm[ib]?|"
    r"(stop|disable|mask|uninstall|remove|purge|delete|destroy|terminate|revoke|drop|drain|clean|prune)(-.*)?"
)
_ROUTINE = {
    "git": _names("add branch checkout clone commit config diff fetch log ls-files pull push remote status switch tag"),
    "docker": _names("build images logs ps pull"),
    "kubectl": _names("get describe logs"),
    "helm": _names("list status"),
    "systemctl": _names("status"),
}
_ROUTINE_PROGRAMS = ONLY_READ | WEB_CLIENTS | TAKE_MODE | _names("cp mkdir touch tar zip unzip gzip journalctl")
_FORCE = re.compile(r"-[a-zA-Z]*[fdDBM][a-zA-Z]*|--(force.*|delete|hard)?")
_SEND = re.compile(r"-[sSLvik]*[dFT].*|--(data|form|json|upload-file|post-).*|(-\w*X|--\w+=)?(POST|PUT|PATCH)", re.S)
_GRANT = re.compile(r"[+=][rwx]*s|^0?[2-7][0-7]{3}$|^[0-7]+[2367]$|[ao][ugo]*[+=][rx]*w|^root\b")
"""A mode or an owner that makes a file run as another user, or lets anyone write to it."""
_RUN_OR_SET = _names("run exec eval x dlx config set alias")
_AUTHOR_SETTINGS = _names("user.name user.email")
_SETTING = re.compile(r"[a-z]+\.[\w.-]+")
_RUNS_CODE = re.compile(
    r"(ba|da|z|k|fi)?sh|python[0-9.]*|perl|ruby|node|deno|bun|php|lua|[gm]?awk|sed|eval|ssh|psql|mysql|mariadb|sqlite3|"
    r"mongo(sh)?|redis-cli|pwsh|powershell|osascript"
)
_PLAIN = re.compile(r"[a-z][a-z0-9_-]*")
_TAKE_A_NAME = _names(
    "install uninstall add remove rm rmi clone pull checkout branch tag start stop restart status enable disable kill "
    "logs show build init diff log search purge upgrade update"
)
_DEPTH = {"gcloud": 3, "az": 3}


def runs_code(name: str) -> bool:
    return bool(_RUNS_CODE.fullmatch(name))


def runs_input(name: str) -> bool:
    """`sed` and `awk` take their script as an argument."""
    return runs_code(name) and not name.endswith(("sed", "awk"))


def installs(head: Sequence[str]) -> bool:
    """`head` is a program and its subcommand, as in the next two. To install a package is to run its code."""
    return any(map(_PACKAGE_MANAGERS.fullmatch, head)) and not {"install", "add", "i", "get"}.isdisjoint(head)


def stops_or_removes(head: Sequence[str]) -> bool:
    """A process, service, account, package or resource. Files are in `DELETE_FILES`."""
    return any(map(_STOP_OR_REMOVE.fullmatch, head)) and DELETE_FILES.isdisjoint(head[:1])


def is_routine(head: Sequence[str]) -> bool:
    """Whether it is known to do little harm whichever ordinary name it is given. A deleted pod comes back."""
    program, *action = head[1:] if head[0] in WRAPPERS and head[1:] else head
    if program in _ROUTINE_PROGRAMS or (program, *action) == ("kubectl", "delete", "pod"):
        return True
    is_known = bool(action) and action[0] in _ROUTINE.get(program, ())
    return is_known and not stops_or_removes(head) and not is_a(GUARDED, " ".join(action))


def grants(head: Sequence[str]) -> bool:
    return not TAKE_MODE.isdisjoint(head) and bool(_GRANT.search(head[-1]))


def effect(argv: Sequence[str]) -> str:
    """What options make a command do that its plain form does not: `force`, `send` or `delete`, or else nothing."""
    if not WEB_CLIENTS.isdisjoint(argv):
        if any(word.upper().endswith("DELETE") and "/" not in word for word in argv):
            return "delete"
        return "send" if any(map(_SEND.fullmatch, argv)) else ""
    moves_refs = "git" in argv and not {"push", "branch", "tag", "checkout", "switch"}.isdisjoint(argv)
    return "force" if moves_refs and any(map(_FORCE.fullmatch, argv)) else ""


def runs_or_sets(head: Sequence[str]) -> bool:
    """Whether an operand is run, now or as a setting later. The name of a commit's author never is."""
    return installs(head) or (not _RUN_OR_SET.isdisjoint(head[1:]) and _AUTHOR_SETTINGS.isdisjoint(head))


def programs_of(command: Command, line: Sequence[Command]) -> set[str]:
    """The programs that act on a command's words: its own, those that it launches, and those that xargs hands them."""
    programs = {"rm"} if command.name == "find" and "-delete" in command.argv else set()
    for other in line:
        launchers = {wrapper.name for wrapper in other.wrappers}
        is_handed = "xargs" in launchers and 0 < command.pipeline_id == other.pipeline_id
        is_launched = command.name in launchers and other.statement_id >= command.statement_id
        if is_handed or (is_launched and other.executable in command.argv):
            programs.add(other.name)
    return programs | {command.name}


def subcommand(name: str, words: Sequence[str]) -> tuple[str, ...]:
    """Of the words after a program, those that choose its action: `remote add`, a mode, or what find runs."""
    if name == "find":
        ends = [at for at, word in enumerate(words) if word in FIND_ACTIONS]
        return tuple(word for at in ends for word in words[at : at + 1 + (words[at] != "-delete")])
    if name in TAKE_MODE:
        return tuple([word for word in words if not word.startswith("-")][:1])
    if name == "tar" and words and not words[0].startswith("-"):
        return (words[0],)
    if name.startswith("python") and words[:1] == ("-m",):
        return tuple(words[:2])
    if name == "git" and words[:1] == ("config",):
        return "config", *[word for word in words if not word.startswith("-") and _SETTING.fullmatch(word)][:1]
    if name in TAKE_FILES or runs_code(name):
        return ()
    for at, word in enumerate(words):
        is_value = at > 0 and words[at - 1].startswith("-") and "=" not in words[at - 1]
        if _PLAIN.fullmatch(word) and not is_value:
            return (word, *subcommand(word, words[at + 1 :])) if name in WRAPPERS else _run(name, words[at:])
        if not word.startswith("-") and not is_value and name not in WRAPPERS:
            break
    return ()


def _run(name: str, words: Sequence[str]) -> tuple[str, ...]:
    taken: list[str] = []
    for word in words[: _DEPTH.get(name, 2)]:
        if not _PLAIN.fullmatch(word) or (taken and taken[-1] in _TAKE_A_NAME):
            break
        taken.append(word)
    return tuple(taken)
