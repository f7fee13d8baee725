"""Model-written forms, as tables, tools and terminals show them. In each, § stands for the secret."""

import base64
import json
import random

import pytest

from policies.masking.events import mask_body
from policies.masking.text import mask, mask_secrets
from streams.pages.extract import extract
from streams.pages.records import Page

PASSWORD = "Quince4Grove8z"
FILES = [
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: DB_HOST\n    value: db7.internal",
    "env:\n- value: db7.internal\n  name: DB_HOST\n- value: '§'\n  name: DB_PASSWORD\n- value: eu7west\n  name: ZONE",
    "data:\n  db: §\n  other: §\nkind: Secret\nmetadata:\n  name: shop7db\n---\nkind: ConfigMap\ndata:\n  db: shop7db",
    "items:\n- kind: Secret\n  stringData:\n    db: § # ours\n- kind: ConfigMap\n  data:\n    db: shop7db",
    "mysql -u root \\\n  -p§ shop",
    "<name>db.password</name>\n  <value>§</value>",
]
MARGINS = ["", "{:6}\t", "{:6}→", "{}:", "{}-", "{} | ", "+", "deploy/app-2.yaml-{}-", "app.yaml:{}:"]
FORMS = [
    "   - name: DB_PASSWORD\n-    value: §\n+    value: §\n   - name: ZONE",
    "app.yaml:2:  - name: DB_PASSWORD\napp.yaml-3-    value: §",
    '{"apiVersion":"v1","data":{"db":"§"},"kind":"Secret","metadata":{"name":"shop7db"}}',
    'vars = [{ value = "§", name = "DB_PASSWORD" }, { value = "eu7west", name = "ZONE" }]',
    "DB_\x1b[01;31m\x1b[KPASSWORD\x1b[m\x1b[K=§",
    '\x1b[34;1m"password"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"§"\x1b[0m',
    r"DB_\u001b[31mPASSWORD\u001b[0m=§",
    "\x1b[32m2\x1b[m:- name: \x1b[31mDB_PASSWORD\x1b[m\n\x1b[32m3\x1b[m-  value: §",
    "await page.getByRole('textbox', { name: 'Password' }).fill('§');",
    '- textbox "Password" [active] [ref=e7]: §',
    'headers["Authorization"] = "Bearer " + "§"',
    "{'Authorization': 'Token {}'.format('§')}",
    'password = "§" + "§"',
    'char pass[32] = "§";',
    'String pass = "§";',
    """python -c "run(['mysql','-u',user,'-p§'])\"""",
    'command: ["redis-cli", "-h", "cache", "-a", "§"]',
    r"""sh -c "run [\"sshpass\", \"-p\", \"§\"]" """,
    "User | Password | Note\n| § | spare7key\nann | § |\nbo | §\ncy |  | spare7key",
    "| User | Password | Note |\n|---|---|---|\n|  | § | spare7key |\n| a\\|b | § |  |",
    "| Password | Note\nann | § | spare7key",
    "User\tPassword\tNote\n\t§\tspare7key\nann\t\tspare7key",
]
HARMLESS = [
    "y = W@x.T + self.w@x.data",
    "out = bias + weights@batch.values",
    "Follow @gauge@social.example for news",
    "SIRET 443 061 841 00047",
    "Pass: 30€/month",
    'password: "required|min:8"',
    "Mobile: 1080 2400 pixels",
    'git commit -m "fix token: refresh2 flow"',
    'headers["Authorization"] = "Bearer " + token',
    "http://localhost:8080/users/@ann https://host:port/a/b@2 file://C:/Users/ann@home",
    "- value: /run/db7\n  name: DB_PASSWORD_FILE",
    '{"name": "password", "text": "Choose one with care"}',
    'tools = ["mysql", "psql", "redis-cli", "zip"]',
]


@pytest.mark.parametrize("margin", MARGINS)
@pytest.mark.parametrize("file", FILES)
def test_a_listing_is_masked_like_its_file(file, margin):
    form = "\n".join(margin.format(number) + line for number, line in enumerate(file.split("\n"), 8))
    assert mask_secrets(form.replace("§", PASSWORD)) == form.replace("§", "[SECRET]")


@pytest.mark.parametrize("form", FORMS)
def test_the_secret_is_masked_and_nothing_else(form):
    assert mask(form.replace("§", PASSWORD)) == form.replace("§", "[SECRET]")
    assert mask(form.replace("§", "YOUR_PASSWORD")) == form.replace("§", "YOUR_PASSWORD")


@pytest.mark.parametrize("text", HARMLESS)
def test_what_only_resembles_one_stays(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Order: 415-555-2671 (Mon-Fri)", "Order: [PHONE] (Mon-Fri)"),
        ("Thanks @jo.lee@example.org and @jo@gmail.com", "Thanks @[EMAIL] and @[EMAIL]"),
        ("admin = jo@example.cloud", "admin = [EMAIL]"),
        ("Fax\t\tPart\t\tPhone\n\t\t\t\t60123456", "Fax\t\tPart\t\tPhone\n\t\t\t\t[PHONE]"),
    ],
)
def test_a_near_miss_of_an_exception_is_masked(text, masked):
    assert mask(text) == masked


def test_a_key_inside_a_word_needs_a_random_rest():
    assert mask_secrets("call7ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8") == "call7[SECRET]"
    for word in "monkey-" + "9f3b1c7e" * 4, "highs_RecordedOverTheLastThirtyYearsOrSo":
        assert mask_secrets(word) == word


def test_a_password_in_base64_is_masked_in_a_url():
    chance = random.Random(0)
    passwords = [base64.b64encode(chance.randbytes(16)).decode() for _ in range(500)]
    assert {mask_secrets(f"psql postgres://bo:{password}@db/app; ls") for password in passwords} == {
        "psql postgres://[SECRET]@db/app; ls"
    }


@pytest.mark.parametrize(
    "body",
    [
        {"element": "Password field on the login form", "ref": "e7", "text": "§"},
        {"selector": "form input[name='pwd']", "value": "§"},
        {"fields": [{"name": "API key field", "value": "§"}, {"name": "User field", "value": "tiger"}]},
        {"element": "Search box", "text": "tiger"},
        {"data": {"db": "§"}, "kind": "Secret", "metadata": {"name": "tiger"}},
    ],
)
def test_a_tools_argument_is_named_by_its_neighbour(body):
    form = json.dumps(body, ensure_ascii=False)
    assert json.loads(mask_body(form.replace("§", "tiger"))) == json.loads(form.replace("§", "[SECRET]"))


@pytest.mark.parametrize("text_format", ["plain", "markdown"])
@pytest.mark.parametrize("extractor", ["trafilatura", "resiliparse"])
def test_a_cell_stays_under_its_heading(extractor, text_format):
    prose = "<p>A rain gauge collects the water that falls on a known area, and the observer reads it each morning.</p>"
    table = (
        "<table><tr><th>Host<th>Part<th>Phone<th>Password"
        f"<tr><td><td>0986 452 041<td>60123456<td>{PASSWORD}"
        f"<tr><td rowspan=2>db<td>0986 452 042<td>60123457<td>{PASSWORD}"
        f"<tr><td>0986 452 043<td>60123458<td>{PASSWORD}</table>"
    )
    text = mask(extract(Page(html=f"<main><article>{prose}{table}{prose}"), extractor, text_format).text)
    assert [text.count(part) for part in ("0986 452 04", "[PHONE]", "[SECRET]")] == [3, 3, 3]
