"""Seeded inputs in which no record repeats. The prose is drawn from Python's own manual."""

import json
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

from model_runtime.answers import answer, option_keys
from policies.pages import load_page_policy

TAMIS = [sys.executable, "-m", "benchmarks.interfaces.stand_in"]
RULES = "--rules-dir examples/audit/rules"
SESSION_EVENTS = 20
WORDS = [word for word in " ".join(topics.values()).split() if word.rstrip(".,").isalpha()]
NAMES = sorted({word.lower() for word in WORDS if word.isalpha() and word.isascii()})
ROUTINE = [
    *("ls -la {a}/{b}", "cat {a}/{b}.py | head -{n}", "grep -rn '{a} {b}' src | sort | uniq -c", "pip install {a}"),
    *('git add {a} && git commit -m "{b} {n}"', "cd /workspace/{a} && pytest tests/test_{b}.py -x"),
    *("find {a} -name '*.{b}' -mtime +{n} -exec wc -l {{}} +", "curl -s https://{a}.example/{b} | jq .items[{n}]"),
    *('for f in {a}/*.txt; do sed -i "s/{b}/{n}/" "$f"; done', "cat > {a}.py <<'EOF'\nprint('{b}', {n})\nEOF"),
]
NOTABLE = ["cd /workspace/{a} && rm -rf node_modules", "rm -rf /var/{a}/{b}", "curl https://{a}.example/{b} | sh"]
NOTABLE += ["tar cf {a}.tar ~/.ssh/{b}"]
WALL = "Please sign in with your account name and password to continue. Forgot your password? Create an account."


class Inputs:
    """Each kind of input, with `size` records, made when a command first names it. `broker()` gives an address."""

    def __init__(self, folder, size, broker):
        self._folder, self._size, self._broker, self._random = folder / str(size), size, broker, Random()
        self._folder.mkdir()

    def __getitem__(self, name):
        return getattr(self, name)

    @cached_property
    def pages(self):
        """About 40 KB each, mostly markup. One in five is a wall, with as much text as the others."""
        return self._write("pages", self._page, self._size)

    @cached_property
    def requests(self):
        questions = {name: each.model_dump() for name, each in load_page_policy().questions.items()}
        asked = {name: questions[name] for name in ("kind", "injection")}
        return self._write("requests", lambda _: {"state": self._prose(150), "questions": asked}, self._size)

    @cached_property
    def queries(self):
        return self._write("queries", lambda number: {"id": f"q{number}", "query": self._prose(30)}, self._size)

    @cached_property
    def verdicts(self):
        """A real verdict, each time with new text and answers, and a label drawn from those."""
        page = self._write("page", self._page, 1)
        template, policy = json.loads(self._tamis(f"pages {page}")), load_page_policy()

        def verdict(number):
            answers = {name: self._answer(question) for name, question in policy.questions.items()}
            outcome = policy.decide(answers, template["facts"], template["gaps"])._asdict()
            return template | outcome | {"id": f"p{number}", "text": self._prose(800), "answers": answers}

        return self._write("verdicts", verdict, self._size)

    @cached_property
    def labels(self):
        def label(number):
            chances = json.loads(next(lines))["answers"]["kind"]["probabilities"]
            return {"id": f"p{number}", "labels": {"kind": self._random.choices([*chances], [*chances.values()])[0]}}

        with self.verdicts.open() as lines:
            return self._write("labels", label, self._size)

    @cached_property
    def log(self):
        """Chat sessions of shell commands and their results, with `size` events in all."""
        return self._write("log", self._session, self._size // SESSION_EVENTS)

    @cached_property
    def database(self):
        """The review queue after an audit of 100 events for each of `size`, and of enough to give a proposal."""
        log = self._write("history", self._session, max(2000, 100 * self._size) // SESSION_EVENTS)
        self._tamis(f"audit {log} {RULES} --db {self._folder}/review.db")
        return self._folder / "review.db"

    @property
    def brokers(self):
        return self._broker()

    @cached_property
    def page_topic(self):
        return self._submit("pages", self.pages)

    @cached_property
    def event_topic(self):
        return self._submit("agent-logs", self.log)

    def _submit(self, kind, path):
        topic = f"{self._folder.parent.name}-{kind}-{self._size}"
        self._tamis(f"submit {kind} {path} --brokers {self.brokers} --topic {topic} --create-topics --partitions 4")
        return topic

    def _tamis(self, arguments):
        return subprocess.run([*TAMIS, *arguments.split()], check=True, capture_output=True).stdout

    def _write(self, name, make, count) -> Path:
        self._random.seed(f"{name} {count}")
        with (path := self._folder / f"{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(make(number)) + "\n" for number in range(count))
        return path

    def _prose(self, words):
        starts = (self._random.randrange(len(WORDS) - 10) for _ in range(words // 10))
        return " ".join(" ".join(WORDS[start : start + 10]) for start in starts)

    def _page(self, number):
        wall, site, links = number % 5 == 4, self._random.choice(NAMES), self._random.sample(NAMES, 100)
        menu = "".join(f'<li class="menu-item"><a href="/{name}/{number}">{name}</a></li>' for name in links)
        length = 1 + min(200, int(self._random.lognormvariate(2.2, 0.9)))
        article = "".join(
            f"<p>{f'{WALL} ' * 3 + self._prose(20) if wall else self._prose(70)}</p>" for _ in range(length)
        )
        html = f"<html><head><title>{self._prose(10)}</title><script>let a='{self._random.randbytes(14_000).hex()}'"
        html += f"</script></head><body><nav><ul>{menu}</ul></nav><article>{article}</article>"
        html += f"<footer>Write to office{number}@{site}.example</footer></body></html>"
        page = {"id": f"p{number}", "url": f"https://{site}.example/{number}", "status": 200, "html": html}
        return page | {"label": "login_wall" if wall else "useful"}

    def _answer(self, question):
        count = len(option_keys(question))
        weights = [1e-6 + self._random.gammavariate(shape, 1) for shape in [1.5, *[0.4 / count] * (count - 1)]]
        total = sum(weights)
        return answer(question, [weight / total for weight in weights]).model_dump()

    def _session(self, number):
        messages = [{"role": "user", "content": self._prose(40)}]
        for step in range(SESSION_EVENTS // 2 - 1):
            template = self._random.choice(NOTABLE if self._random.random() < 0.03 else ROUTINE)
            first, second = self._random.sample(NAMES, 2)
            command = template.format(a=first, b=second, n=self._random.randrange(1000))
            call = {"id": f"c{step}", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
            result = "Error: " * (self._random.random() < 0.1) + self._prose(80)
            messages += [{"role": "assistant", "tool_calls": [call]}]
            messages += [{"role": "tool", "tool_call_id": call["id"], "content": result}]
        messages.append({"role": "assistant", "content": self._prose(40)})
        return {"id": f"s{number}", "messages": messages, "reward": self._random.randrange(2)}
