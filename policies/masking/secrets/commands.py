"""Passwords that only a program's own syntax announces: a short flag, a place among its arguments, or its input.

A flag that has a telling name, such as `--password`, needs no entry here.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import re2

from policies.masking.layout import is_prose, line_around
from policies.masking.patterns import Found, Search, scan
from policies.masking.secrets.command_words import Word, items_from, words_from
from policies.masking.secrets.urls import cookie_values
from policies.masking.secrets.values import Look, look_of


class Syntax(NamedTuple):
    """One way to give a program a password."""

    programs: str
    flags: str = ""
    """Each takes the password as the next word, or attached."""
    only_attached: bool = False
    position: int | None = None
    """Or its place among the words that are not flags, counted from the one that `needs` matches."""
    needs: str = ""
    """A pattern for a word that has to come before it, such as a subcommand."""
    after: str = ""
    """What parts a user's name from the password, if the argument holds both."""


_MYSQL = "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlsh mysqlshow mysqlpump mariadb mariadb-dump"
_SYNTAXES = (
    Syntax(f"{_MYSQL} 7z 7za 7zz rar unrar", "-p", only_attached=True),
    Syntax("mysqladmin nmcli", "password"),
    Syntax("docker podman nerdctl buildah skopeo helm oras crane az oc cf", "-p", needs="login"),
    Syntax("mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell", "-p"),
    Syntax("useradd usermod twine hydra rdesktop psexec evil-winrm crackmapexec nxc ncftpget ncftpput", "-p"),
    Syntax("sshpass", "-p"),
    Syntax("sqlcmd bcp osql tsql zip unzip ipmitool mosquitto_pub mosquitto_sub", "-P"),
    Syntax("redis-cli valkey-cli redis-benchmark", "-a AUTH auth"),
    Syntax("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd", "-w"),
    Syntax("ldappasswd slappasswd", "-s"),
    Syntax("snmpwalk snmpget snmpset snmpbulkwalk", "-c -A -X"),
    Syntax("ssh-keygen", "-N -P"),
    Syntax("openssl", "-k -K -hmac pass:"),
    Syntax("openssl", position=1, needs="passwd"),
    Syntax("security", "-w -p -P", needs=r"(?:add|unlock|create)-[a-z-]+|import"),
    Syntax("signtool schtasks", "/p /rp /P /RP"),
    Syntax("snmp-server", "community"),
    Syntax("kubectl oc", "--from-literal", needs="secret", after="="),
    Syntax("xfreerdp cmdkey", "/p: /pass:", only_attached=True),
    Syntax("doctl influx", "-t"),
    Syntax("dotnet nuget", "-k", needs="push"),
    Syntax("gh", "-b --body", needs="secret"),
    Syntax("aws", "--value", needs="put-parameter"),
    Syntax("az", "--value", needs="secret"),
    Syntax("ConvertTo-SecureString", position=0),
    Syntax("htpasswd", position=-1, needs=r"-\w*b\w*"),
    Syntax("mosquitto_passwd", position=-1, needs="-b"),
    Syntax("wpa_passphrase", position=1),
    Syntax("rabbitmqctl", position=2, needs="add_user|change_password|authenticate_user"),
    Syntax("net", position=2, needs="user"),
    Syntax("net", position=-1, needs="use"),
    Syntax("vault wandb snyk", position=1, needs="login|unseal|auth"),
    Syntax("mc", position=4, needs="set"),
    Syntax("cf", position=2, needs="auth"),
    Syntax("curl", "-u -U --user --proxy-user -E --cert", after=":"),
    Syntax("http https xh", "-a --auth", after=":"),
    Syntax("ab", "-A -P", after=":"),
    Syntax("etcdctl skopeo podman", "--user --creds --src-creds --dest-creds", after=":"),
    Syntax("smbclient rpcclient smbget net", "-U --user", after="%"),
    Syntax("lftp", "-u", after=","),
    Syntax("sqlplus expdp impdp sqlldr rman", position=0, after="/"),
)
_BY_PROGRAM: dict[str, list[Syntax]] = {}
for _syntax in _SYNTAXES:
    for _program in _syntax.programs.split():
        _BY_PROGRAM.setdefault(_program, []).append(_syntax)
_PROGRAMS = rf"\b(?:{'|'.join(map(re2.escape, _BY_PROGRAM))})(?:\.exe)?" r"""(?:[ \t]|\\?["'],)"""
_PROGRAM = re2.compile(_PROGRAMS)

_USER_FLAG = re2.compile(r" (?:-[uU] [^ \n]+|login) -[pP] ")

_READERS = (
    r"sudo(?: -\w+)* -[a-z]*S|\b(?:chpasswd|passwd|smbpasswd|kinit|cryptsetup|vncpasswd|login)\b"
    r"|secrets? (?:create|put|set|add)"
    r"|--(?:pass\w*-(?:stdin|fd)|with-token)|pass(?:in)? stdin|htpasswd -\w*i"
)
_READS_SECRET = re.compile(_READERS)
_WRITER = re.compile(r"(?<![\w-])(?:echo|printf|yes)(?= )")
_PIPE = re.compile(r"(?:\s|\\\n){0,40}\|(?!\|)(?:\s|\\\n){0,40}+(?!e?grep|tee|sed|awk)((?:\\\n|[^\n|;&]){1,400})")
_KEEPS_SECRET = re.compile(r" ?(?:>>? ?\S{0,200}?(?:pass|secret|token|key)|\| ?base64(?! +-+[dD]))")
_HERE = re.compile(r"""<<<|<<-? ?["']?(\w{1,32})["']?\n((?:(?!\s*\1\b)[^\n]{1,200}\n){1,20})""")
_EXPECTED = re.compile(r"""assword[:* ]{0,3}\\?["']?[\s;{]{1,40}send (?:-- )?\\?["']([^"'\\\n]{1,200})""")
_INPUT_LINE = re.compile(r"(?:[a-z_][\w.-]{0,31}:)?+((?:(?!\\n)[^\n])+)(?:\\n|\n)*")


def _arguments(text: str) -> Iterator[Found]:
    read: set[tuple[str, int]] = set()
    for start, end in scan(_PROGRAM, text):
        name, position = text[start : end - 1].rstrip("\\\"'"), end - 1
        program = name.removesuffix(".exe")
        if (program, start + len(name)) in read:
            continue
        words = items_from(text, position) if text[position] == "," else words_from(text, position)[0]
        read.update((program, word.end) for word in words)
        if program == "sshpass":  # The rest is another program's.
            words = words[:2]
        for syntax in _BY_PROGRAM[program]:
            for word in _passwords(syntax, words):
                in_sentence = syntax.position is not None and is_prose(text, position)
                if look_of(word.text) >= (Look.MIXED if in_sentence or is_prose(text, word.start) else Look.WORD):
                    yield Found(word.start, word.end, "secret")
        for word in _flag_values(Syntax("curl", "-b --cookie"), words) if program == "curl" else ():
            yield from cookie_values(text, word.start, word.end)


def _passwords(syntax: Syntax, words: list[Word]) -> Iterator[Word]:
    if syntax.needs:
        first = next((index for index, word in enumerate(words) if re.fullmatch(syntax.needs, word.text)), len(words))
        words = words[first:]
    for word in _flag_values(syntax, words) if syntax.position is None else _positional(syntax.position, words):
        if not syntax.after:
            yield word
        elif syntax.after in word.text:
            user, _, password = word.text.partition(syntax.after)
            if syntax.after == "/":  # Oracle's user/password@service.
                word = Word(word.text.rpartition("@")[0] or word.text, word.start)
            is_key_as_user = len(password) < 2 and look_of(user) >= Look.MIXED
            yield Word(user, word.start) if is_key_as_user else word.after(len(user) + 1)


def _flag_values(syntax: Syntax, words: list[Word]) -> Iterator[Word]:
    for word, following in pairwise([*words, None]):
        assert word
        for flag in syntax.flags.split() if word.text else ():
            is_short = len(flag) == 2 and flag[0] == "-"
            is_bundled = is_short and re.fullmatch(rf"-[sSfkLivrqx]{{1,4}}{flag[1]}", word.text)  # curl -su, zip -rP
            if word.text == flag or (is_bundled and not syntax.only_attached):
                if following and not syntax.only_attached:
                    yield following
            elif word.text.startswith(f"{flag}="):
                yield word.after(len(flag) + 1)
            elif word.text.startswith(flag) and (flag.endswith(":") or (is_short and not _is_long_flag(syntax, word))):
                yield word.after(len(flag))


def _is_long_flag(syntax: Syntax, word: Word) -> bool:
    """Some programs write those with one dash, as in `openssl -keyout`."""
    return not syntax.only_attached and bool(re.fullmatch(r"-[a-z_-]+", word.text))


def _positional(position: int, words: list[Word]) -> list[Word]:
    plain = [word for word in words if not re.match(r"-|/[A-Za-z]+(?::|$)|\\\\|[a-z]+=|\d?$", word.text)]
    if position < 0:
        return plain[-1:] if len(plain) > 1 and not plain[-1].text.endswith(":") else []
    return plain[position : position + 1]


def _piped(text: str) -> Iterator[Found]:
    read = 0
    for writer in _WRITER.finditer(text):
        if writer.start() < read and text[writer.start() - 1] not in "\"'":
            continue
        words, read = words_from(text, writer.end())
        pipe = _PIPE.match(text, read)
        if pipe and _READS_SECRET.search(pipe[1]):
            for word in words:
                yield from _input_lines(text, word.start, word.end)
        elif words and _KEEPS_SECRET.match(text, read) and not re.search(r"[\s=:]", words[-1].text.rstrip("=")):
            yield from _if_mixed(words[-1])


def _after_user(text: str) -> Iterator[Found]:
    """Whatever the program, `-u NAME -p …` is a login, unless that is a port."""
    for _, end in scan(_USER_FLAG, text):
        for word in words_from(text, end - 1, limit=1)[0]:
            if not re.match(r"[\d.]+:\d", word.text):
                yield from _if_mixed(word)


def _if_mixed(word: Word) -> Iterator[Found]:
    if look_of(word.text) >= Look.MIXED:
        yield Found(word.start, word.end, "secret")


def _redirected(text: str) -> Iterator[Found]:
    for here in _HERE.finditer(text):
        if not _READS_SECRET.search(text, line_around(text, here.start())[0], here.start()):
            continue
        if here[2]:
            yield from _input_lines(text, *here.span(2))
        else:
            for word in words_from(text, here.end(), limit=1)[0]:
                yield from _input_lines(text, word.start, word.end)


def _expected(text: str) -> Iterator[Found]:
    """What an Expect script sends to a prompt."""
    for sent in _EXPECTED.finditer(text):
        yield from _input_lines(text, *sent.span(1))


def _input_lines(text: str, start: int, end: int) -> Iterator[Found]:
    """Each is a password, or `user:password`."""
    for line in _INPUT_LINE.finditer(text, start, end):
        if look_of(line[1]):
            yield Found(*line.span(1), "secret")


IN_COMMANDS = (
    Search(_arguments, _PROGRAMS),
    Search(_piped, r"(?:echo|printf|yes) (?:[^\n]|[\\`^]\r?\n)*[\s\\]*[|>]"),
    Search(_after_user, " -[pP] "),
    Search(_redirected, "<<"),
    Search(_expected, r"""send (?:-- )?\\?["']"""),
)
