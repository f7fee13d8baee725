import random

import pytest

from rules.engine.shell.commands import Shell
from rules.engine.shell.view import COMPUTED, DORMANT, DYNAMIC, TOO_LONG, WINDOWS, analyse
from rules.engine.shell.words import SYNTAX, TOO_DEEP


def runs_bad(source):
    return any(command.name == "bad" and command.argv[1:2] == ("x",) for command in analyse(source).commands)


RUN = r"""
a && bad x || b
a | bad x |& b &
(a; { bad x; })
if a; then b; elif c; then bad x; else d; fi
for i in 1 2; do bad x; done > out
for ((i = 0; i < 2; i++)); do bad x; done
for i in $(bad x); do a; done
until a; do bad x; done
case $a in (b|c) d;; *) bad x;; esac
echo $(case a in a) bad x;; esac)
[[ -n $(bad x) && a =~ ^(b|c)$ ]]
echo $(( $(bad x) + 1 ))
echo $((a); bad x)
((a) && (bad x))
echo "a $(bad x) b"
echo `echo \`bad x\``
echo "${a:-$(bad x)}"
echo "${a:-'$(bad x)'}"
a=(1 $(bad x))
a=1 b="$(bad x)"
diff <(bad x) b
echo a#b; bad x
! time -p bad x
time -p -- a=1 bad x
a=() bad x
coproc name ( bad x )
f() { bad x; }; f
function f { bad x; }; export -f f; bash -c f
/usr/bin/BAD.exe x
b\ad "x"
b''"a"d 'x'
$'\x62ad' x
"$VENV/bin/bad" x
$HOME/bin/bad x
a=x; export b=$a; sudo bad "${b}"
> out 2>&1 bad x
bash -lc 'bad x'
bash -o pipefail -c -- "sh -c \"bad x\""
eval 'bad' x
sudo -Eu root A=1 env -i B=2 nohup bad x
sudo --user=root -- bad x
env -S 'bad x'
timeout -k 1 --foreground 5s nice -n 5 bad x
/usr/bin/time -f %e bad x
xargs -0 -I {} -n1 bad x {}
find . -exec a {} \; -execdir bad x {} +
su - root -c 'bad x'
flock /tmp/lock -c 'bad x'
ssh -p 22 host 'cd /; bad x'
trap 'bad x' EXIT
docker exec -it -u root web bad x
kubectl -n prod exec web -c app -- bad x
uv run --with a bad x
tmux new -d -s a 'bad x'
echo 'bad x' | sudo sh
printf 'a\nbad x\n' | bash -s
bash <<< 'bad x'
bash <(echo 'bad x')
sh < <(echo 'bad x')
echo 'bad x' | bash /dev/fd/0
echo 'bad x' | xargs -0 sh -c
echo 'bad x' > a.sh; echo b >> a.sh; . ./a.sh
echo 'bad x' > a.sh; cd $here; sh a.sh
echo 'bad x' | sudo tee /tmp/a; /tmp/a
docker compose -f a.yml exec web bad x
gosu root proxychains4 -q bad x
fish --command 'bad x'
echo ${a:-<(bad x)}
bad {x,y}
for a in x y; do bad "$a"; done
bash(){ :; }; command bash -c 'bad x'
""".strip().splitlines()
RUN += [
    "a &&\\\nbad \\\nx",
    "time -p --\\\n a=1 bad x",
    "a\r\nbad x\r\n",
    "echo a\r#; bad x",
    "echo \\\r\nbad x",
    "cat > a.sh <<'E'\nbad x\nE\nbash a.sh",
    "bash <<'E'\nbad x\nE",
    "cat <<E | sh\nbad x\nE",
    "cat <<E; bad x\ntext\nE",
    "cat <<E 2>&1 | bad x\ntext\nE",
    "cat <<A <<-B\na\nA\n\tb\n\tB\nbad x",
    "cat <<E\n  `bad x`\nE",
    'cat <<E\n " $(bad x)\nE',
    "cat <<EF\nE\\\nF\nbad x",
    "git commit -m \"$(cat <<'E'\nit's (done\nE\n)\" && bad x",
]
NOT_RUN = [
    "echo 'bad x' \"bad x\" bad x",
    "echo '$(bad x)' \"\\$(bad x)\"",
    "a # ; bad x",
    "cat > notes <<'E'\nbad x\n$(bad x)\nE",
    "cat <<E\nbad x\n\\$(bad x)\nE",
    "python3 <<E\nbad (x)\nE",
    "bash script.sh <<E\nbad x\nE",
    "echo 'bad x' > a.sh; echo b > a.sh; sh a.sh",
    "cat > a <<E\n#!/usr/bin/python3\nbad (x)\nE\n./a",
    "command -v bad x",
    "sudo -l bad x",
    "docker rm a bad x",
    "case a in bad) x;; esac",
    "a=(bad x)",
]


@pytest.mark.parametrize("source", RUN)
def test_a_command_that_would_run_is_found(source):
    assert runs_bad(source)
    assert not analyse(source).gaps


@pytest.mark.parametrize("source", NOT_RUN)
def test_text_is_not_a_command(source):
    assert not runs_bad(source)
    assert not analyse(source).gaps


@pytest.mark.parametrize(
    ("source", "gap"),
    [
        ("bad x; echo 'open", SYNTAX),
        ("a ) ; bad x", SYNTAX),
        ("bad x <<E\nnever closed", SYNTAX),
        ("if bad x; then a", SYNTAX),
        ("bad x; echo $[1<<2]\na\n2]", SYNTAX),
        ("bad x; a[1<<2]=b\nc\n2]=b", SYNTAX),
        ("bad x; ((" + " " * 200 + "1<<2))\na\n2", SYNTAX),
        ("bad x; echo $(cat <<E\nE)\na\nE\n)", SYNTAX),
        ("cat <<E\nE\r\ncat <<F\nE\nbad x\nF\n)", SYNTAX),
        ("ba\\\nd x", SYNTAX),
        ("if bad x; then\\\n a; fi", SYNTAX),
        ('bad x "$\\\n(a)"', SYNTAX),
        ("bad x | tr a b | sh", COMPUTED),
        ("printf '%s x' a | sh; bad x", COMPUTED),
        ("source <(bad x)", COMPUTED),
        ("bad x | tee >(sh)", COMPUTED),
        ("echo a > f; " + "cat f >> f; " * 60 + "./f; bad x", COMPUTED),
        ("f() { a; }; f() { bad x; }; f", DORMANT),
        ("alias ls='rm a'; bad x", DORMANT),
        ("p=bad; $p x", DYNAMIC),
        ('bash -c "$SCRIPT"; bad x', DYNAMIC),
        ("/bin/r? a; bad x", DYNAMIC),
        ("rm${IFS}-r${IFS}/; bad x", DYNAMIC),
        ("p='bad x '; $p/ls", DYNAMIC),
        ("Remove-Item a; bad x", WINDOWS),
        ("pwsh -Command a; bad x", WINDOWS),
        ("( " * 100 + "bad x" + " )" * 100, TOO_DEEP),
    ],
)
def test_what_is_not_understood_is_marked_and_hides_nothing_else(source, gap):
    assert gap in analyse(source).gaps
    assert runs_bad(source)


def test_other_shells_and_huge_commands_are_marked():
    assert analyse("dir", tool_name="PowerShell").gaps == (WINDOWS,)
    assert analyse("a" * 300_000) == Shell(gaps=(TOO_LONG,))


def test_fields_are_numbats():
    outer, inner, substituted, sink = analyse("""A+=1 sudo -n cp "$D/x" 'y'z ~/$(pwd) 2>&- &>>log | tee""").commands
    assert (outer.name, inner.name, substituted.name) == ("sudo", "cp", "pwd")
    assert inner.wrappers == (("sudo", "sudo", ("sudo", "-n")),)
    assert inner.assignments == outer.assignments == (("A", "1", True),)
    assert inner.arguments[1:] == (
        ("$D/x", '"$D/x"', "double", True, ()),
        ("yz", "'y'z", "mixed", False, ()),
        ("~/$(pwd)", "~/$(pwd)", "mixed", True, (substituted.statement_id,)),
    )
    assert [redirect[:3] for redirect in inner.redirects] == [(2, "close", "-"), (-1, "append", "log")]
    assert outer.statement_id == inner.statement_id == substituted.parent_statement_id < sink.statement_id
    assert inner.pipeline_id == sink.pipeline_id > substituted.pipeline_id == 0


def test_a_command_survives_any_nesting_of_these_forms():
    rng = random.Random(0)
    forms = ["a; {}", "{} | b", "( {} )", "{{ {}; }}", 'echo "$( {} )"', "if a; then {}; fi", "cat <( {} )"]
    for _ in range(300):
        source = "bad x"
        for form in rng.choices([*forms, "sudo sh -c {}", "eval {}"], k=4):
            source = form.format(source if form in forms else "'" + source.replace("'", "'\\''") + "'")
        assert runs_bad(source) and not analyse(source).gaps, source


def test_any_text_is_read_without_an_exception():
    rng = random.Random(0)
    pieces = [*"'\"`$(){}<>|&;#\\\n =*\0", "$(", "${", "$((", "<<E", "\nE\n", "$'", "a", "\ud800", "f()", "[[ "]
    keywords = (
        "if fi case in esac for do done function sh -c eval sudo find -exec -- a=$a $a echo tee >f ./f {a,b} cd /etc"
    )
    pieces += [f" {word} " for word in keywords.split()]
    for _ in range(4000):
        shell = analyse("".join(rng.choices(pieces, k=rng.randrange(16))))
        assert all(command.argv == tuple(each.value for each in command.arguments) for command in shell.commands)
