"""Programs that run another command or a script given in their arguments."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rules.engine.shell.syntax import ASSIGNMENT
from rules.engine.shell.words import Word

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "fish", "csh", "tcsh"})


class Launcher(NamedTuple):
    """How to find the end of a program's own words. Options are written with spaces between them."""

    valued: str = ""
    """Options that take a value."""
    inert: str = ""
    """Options with which nothing is run."""
    operands: int = 0
    """Words between the options and the command, such as a duration."""
    script: str = ""
    """Options whose value is a script."""
    joins: bool = False
    """Whether the remaining words are joined and handed to a shell."""
    subcommands: str = ""
    """The program runs a command only if its first operand is one of these, apart from `groups`."""
    groups: str = ""


_SU = Launcher("-g -G -s -w --group --shell", operands=99, script="-c --command --session-command")
_DOCKER = Launcher(
    "-e -f -H -l -m -p -u -v -w --add-host --cap-add --context --cpus --entrypoint --env --env-file --file --gpus "
    "--index --label --memory --mount --name --net --network --platform --profile --project-name --publish --user "
    "--volume --workdir",
    operands=1,
    subcommands="exec run",
    groups="compose container",
)
_KUBECTL = Launcher("-c -n --container --context --kubeconfig --namespace", operands=1, subcommands="exec")
_RUNNER = Launcher("-e -n -p --directory --extra --group --name --project --python --with", subcommands="run")
_AFTER_DASHES = Launcher(operands=99)
LAUNCHERS = {
    **dict.fromkeys(("docker", "docker-compose", "podman"), _DOCKER),
    **dict.fromkeys(("kubectl", "oc"), _KUBECTL),
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "conda", "mamba", "micromamba"), _RUNNER),
    **dict.fromkeys(("aws-vault", "doppler", "dotenv", "dotenvx", "infisical", "mise", "op"), _AFTER_DASHES),
    **dict.fromkeys(("bundle", "npm", "pnpm"), Launcher("-p -w --filter", script="-c --call", subcommands="exec")),
    **dict.fromkeys(("proxychains", "proxychains4", "torsocks"), Launcher("-a -f -P")),
    **dict.fromkeys(("builtin", "nohup", "setsid", "busybox", "fakeroot", "unbuffer", "eatmydata"), Launcher()),
    **dict.fromkeys(("gosu", "su-exec"), Launcher(operands=1)),
    **dict.fromkeys(("taskset", "chrt"), Launcher(inert="-p", operands=1)),
    **dict.fromkeys(("strace", "ltrace"), Launcher("-a -e -E -o -p -P -s -u")),
    "screen": Launcher("-c -S -t", "-r -X"),
    "tmux": Launcher("-c -n -s -t", joins=True, subcommands="new new-session new-window send-keys"),
    "sudo": Launcher(
        "-C -D -g -h -p -R -r -T -t -u --chdir --chroot --close-from --group --host --prompt --role --type --user",
        "-e -K -L -l -U -V -v --edit --list --other-user --remove-timestamp --validate",
    ),
    "doas": Launcher("-a -u", "-C -L -s"),
    "pkexec": Launcher("-u --user"),
    "su": _SU,
    "runuser": _SU._replace(valued=f"{_SU.valued} -u --user"),
    "env": Launcher("-a -C -P -u --argv0 --chdir --unset", script="-S --split-string"),
    "exec": Launcher("-a"),
    "command": Launcher(inert="-v -V"),
    "sg": Launcher(operands=1, joins=True),
    "setpriv": Launcher("--groups --regid --reuid"),
    "systemd-run": Launcher("-E -p -u --gid --property --setenv --uid --unit"),
    "caffeinate": Launcher("-t -w"),
    "xvfb-run": Launcher("-e -f -n -s -w"),
    "time": Launcher("-f -o --format --output"),
    **dict.fromkeys(("timeout", "gtimeout"), Launcher("-k -s --kill-after --signal", operands=1)),
    "direnv": Launcher(operands=1, subcommands="exec"),
    "nix-shell": Launcher(operands=99, script="--command --run"),
    "nix": Launcher(operands=99, script="-c --command"),
    "nice": Launcher("-n --adjustment"),
    "ionice": Launcher("-c -n --class --classdata", "-p -P -u"),
    "stdbuf": Launcher("-e -i -o --error --input --output"),
    "chroot": Launcher("--groups --userspec", operands=1),
    "unshare": Launcher("-G -R -S -w --root --wd"),
    "nsenter": Launcher("-G -S -t --target"),
    "flock": Launcher("-E -w --timeout --wait", operands=1, script="-c --command"),
    "script": Launcher(operands=99, script="-c --command"),
    "sshpass": Launcher("-d -f -p -P"),
    "xargs": Launcher("-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-chars --max-procs"),
    "eval": Launcher(joins=True),
    "trap": Launcher(inert="-l -p", joins=True),
    "watch": Launcher("-n -q --interval", joins=True),
    "parallel": Launcher("-a -I -j -n -N -S --jobs", joins=True),
    "ssh": Launcher("-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -Q -R -S -w -W", "-G -V", 1, joins=True),
}
ELSEWHERE = frozenset({"ssh", "docker", "docker-compose", "podman", "kubectl", "oc", "chroot", "nsenter"})
"""Launchers whose command runs on another machine, or in another tree of files."""
RUN_OTHERS = SHELLS | LAUNCHERS.keys() | {"find", "source", "."}
SHELL_ESCAPES = {
    "psql": re.compile(r"^(?:-c|--command=)?\s*+\\!(.+)", re.M),
    "sqlite3": re.compile(r"^\.(?:shell|system) (.+)", re.M),
    **dict.fromkeys(("mysql", "mariadb"), re.compile(r"^(?:-e|--execute=)?(?:\\!|system )(.+)", re.M)),
    **dict.fromkeys(("vi", "vim", "nvim", "ex"), re.compile(r"^\+?:?!(.+)")),
}
"""Programs with another job that hand a line to the shell when an argument asks them to."""
_FOLDER_OPTIONS = {"env": ("-C", "--chdir"), "sudo": ("-D", "--chdir"), "uv": ("--directory",)}
_STANDARD_INPUT = ("/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")


class Launch(NamedTuple):
    """What a program runs: `script`, or else a command of `words`. `own` are the words that are the program's."""

    own: Sequence[Word]
    words: Sequence[Word] = ()
    script: str | None = None
    reads_script: bool = False
    """The script comes from `file`, or else on standard input."""
    file: Word | None = None


def program(executable: str) -> str:
    name = executable.rpartition("/")[2].rpartition("\\")[2].lower()
    return name[:-4] if name.endswith((".exe", ".cmd", ".bat", ".com")) and len(name) > 4 else name


def launches(name: str, words: Sequence[Word]) -> Iterator[Launch]:
    if name in SHELLS:
        yield from _shell(words)
    elif name == "find":
        yield from _find(words)
    elif name in LAUNCHERS:
        yield from _launcher(name, LAUNCHERS[name], words)
    elif len(words) > 1:
        yield from_file(words, words[1])


def entered_folder(name: str, own: Sequence[str]) -> str:
    """The folder in which a launcher runs its command, if an option names one."""
    options = _FOLDER_OPTIONS.get(name, ())
    words = [part for word in own for part in word.split("=", 1)]
    return next((word for option, word in pairwise(words) if option in options), "")


def git_scripts(argv: Sequence[str]) -> list[str]:
    """What `git rebase -x`, `git submodule foreach` and `git bisect run` hand to the shell."""
    if "rebase" in argv:
        attached = [word.removeprefix("--exec=") for word in argv if word.startswith("--exec=")]
        return attached + [word for option, word in pairwise(argv) if option in ("-x", "-ix", "--exec")]
    for group, subcommand in (("submodule", "foreach"), ("bisect", "run")):
        if group in argv and subcommand in argv:
            rest = argv[argv.index(subcommand) + 1 :]
            return [" ".join(word for word in rest if word not in ("--recursive", "--quiet"))]
    return []


def from_file(words: Sequence[Word], file: Word | None) -> Launch:
    return Launch(words, reads_script=True, file=None if file and file.text in _STANDARD_INPUT else file)


def _launcher(name: str, launcher: Launcher, words: Sequence[Word]) -> Iterator[Launch]:
    valued, scripts = launcher.valued.split(), launcher.script.split()
    inert = [*launcher.inert.split(), "--help", "--version"]
    operands, subcommands, at = launcher.operands, launcher.subcommands.split(), 1
    while at < len(words):
        text = words[at].text
        if text == "--":
            at += 2 if operands == 1 else 1
            break
        if text.startswith("-"):
            option, attached = _option(text, valued + scripts + inert)
            if option in inert:
                return
            if option in valued + scripts and not attached:
                at += 1
            if option in scripts and at < len(words):
                rest = [word.source for word in words[at + 1 :]] if name in ("env", "nix") else []
                yield Launch(words[:at], script=" ".join([attached or words[at].text, *rest]))
                return
            if name == "runuser" and option in ("-u", "--user"):
                operands = 0
        elif subcommands:
            if text in subcommands:
                subcommands = []
            elif text not in launcher.groups.split():
                return
        elif operands:
            operands -= 1
        elif name not in ("env", "sudo") or not ASSIGNMENT.match(text):
            break
        at += 1
    while name in ("env", "time") and at < len(words) and ASSIGNMENT.match(words[at].text):
        at += 1
    own, rest_words = words[:at], words[at : at + 1] if name == "trap" else words[at:]
    if not rest_words:
        if name in ("ssh", "su", "sudo", "chroot"):
            yield Launch(own, reads_script=True)
    elif launcher.joins:
        yield Launch(own, script=" ".join(word.text for word in rest_words))
    else:
        yield Launch(own, rest_words)


def _option(text: str, known: list[str]) -> tuple[str, str]:
    """The option that matters in a word such as `-Euroot` or `--user=root`, and the value attached to it."""
    if text.startswith("--"):
        option, _, attached = text.partition("=")
        return option, attached
    return next(((f"-{letter}", text[i + 1 :]) for i, letter in enumerate(text) if f"-{letter}" in known), ("", ""))


def _shell(words: Sequence[Word]) -> Iterator[Launch]:
    letters, at = set[str](), 1
    while at < len(words) and (text := words[at].text).startswith(("-", "+")):
        at += 1
        if text in ("-", "--"):
            break
        letters.update("c" if text == "--command" else "" if text.startswith("--") else text)
        if text in ("--rcfile", "--init-file") or (text[1:2] != "-" and text[-1] in "oO"):  # It takes a value.
            at += 1
    if at >= len(words):  # After a bare -c too, since xargs then adds the script from its input.
        yield from_file(words, None)
    elif "c" in letters:
        yield Launch(words[:at], script=words[at].text)
    elif "n" not in letters or "+" in letters:  # With -n the file is only checked.
        yield from_file(words, None if "s" in letters else words[at])


def _find(words: Sequence[Word]) -> Iterator[Launch]:
    own, start = None, 0
    for at, word in enumerate(words):
        if not start and word.text in ("-exec", "-execdir", "-ok", "-okdir"):
            start = at + 1
            own = own or words[:start]
        elif own and start and (word.text == ";" or (word.text == "+" and words[at - 1].text == "{}")):
            yield Launch(own, words[start:at])
            start = 0
    if own and start:
        yield Launch(own, words[start:])
