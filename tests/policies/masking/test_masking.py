import base64
import random
from urllib.parse import quote

import phonenumbers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.masking.patterns import Found
from policies.masking.text import all_searches, apply_masks, find_personal, mask, mask_id, mask_json, mask_secrets

BODY = "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC2dF4hJ6"
PEM = "-----BEGIN RSA PRIV" + f"ATE KEY-----\n{BODY}\n{BODY}=="
VALUES = {
    "email": [
        "jo.b+news@mail.example.co.uk",
        "josé@bücher.example",
        "o'neil@example.ie",
        "иван@пример.рф",
        "jo [at] example [dot] org",
        "jo(at)example.de",
        "jo [ AT ] example (Dot) org",
        "jo dot roe at example dot org",
        "jo.roe at gmail.com",
        "jo @ example.org",
        "jo [at] example dot org",
        "jo AT example.org",
        "jo_at_example.org",
        "jo.roe_at_mail_dot_example_dot_io",
        "jo-at-example-dot-org",
        "jo _at_ example.org",
        "jo [at] gmail",
        "jo.roe [at] example",
    ],
    "phone": [
        "+44 20 7946 0958",
        "+14155552671",
        "+49 (0)30 123456-78",
        "0049 30 12345678",
        "(415) 555-2671",
        "415.555.2671 ext. 12",
        "415 555 2671",
        "415\u2011555\u20112671",
        "020 7946 0958",
        "07911123456",
        "030 / 1234 5678",
        "06 12 34 56 78",
        "06.12.34.56.78",
        "(02) 9876 5432",
        "０３-１２３４-５６７８",
        "138 0013 8000",
        "8 (495) 123-45-67",
        "(11) 91234-5678",
        "02224 123 123-0",
        "1 415 555 2671",
        "(415-555-2671)",
    ],
    "card": [
        *("4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005"),
        *("4111 1111\n1111 1111", "4111-1111-\r\n1111-1111", "3782\n822463\n10005", "4111 | 1111 | 1111 | 1111"),
    ],
    "iban": [
        "DE89 3704 0044 0532 0130 00",
        "GB82WEST12345698765432",
        "fr1420041010050500013m02606",
        "IT 60 X 05428 11101 000000123456",
    ],
    "ssn": ["536-90-4399"],
    "secret": [
        *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "hf_", "xoxb-", "AIza", "pplx-")),
        "AKIA" + "Q3ST5VW7YZ2BC2DF",
        "eyJ" + f"{BODY}.eyJ{BODY}.{BODY}",
        PEM + "\n-----END RSA PRIVATE KEY-----",
        PEM,
        PEM[:31] + f"\n     2\tVersion: GnuPG v2\n     3\t\n     4\t{BODY}",
    ],
}
CASES = [(kind, value) for kind, values in VALUES.items() for value in values]


@pytest.mark.parametrize("frame", ["{}", "😀 İ see {}, then", "| {} |", "请看{}谢谢", '"{}".'])
def test_each_value_is_masked_whole(frame):
    masked = [mask(frame.format(value)) for _, value in CASES]
    assert masked == [frame.format(f"[{kind.upper()}]") for kind, _ in CASES]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Tel: 612 345 678", "Tel: [PHONE]"),
        ("Call me on 5552671 today", "Call me on [PHONE] today"),
        ("电话：021-56692669 13917985004", "电话：[PHONE] [PHONE]"),
        ("415-555-2671 415-555-2672", "[PHONE] [PHONE]"),
        ("2024-01-15 415-555-2671", "2024-01-15 [PHONE]"),
        ("1 4111 1111 1111 1111 12/27", "1 [CARD] 12/27"),
        ("4111\n1111\n1111\n1111\n12/27", "[CARD]\n12/27"),
        ("Card: 41111111111\n11111", "Card: [CARD]"),
        ("Visa\n4111\n1111\n1111\n1111\n123", "Visa\n[CARD]\n123"),
        ("Write to jo[at]example today", "Write to [EMAIL] today"),
        (f"Paste {BODY}, or run login('{BODY}/x+y=')", "Paste [SECRET], or run login('[SECRET]')"),
        ("SSN: 536904399", "SSN: [SSN]"),
        ("Tel.0301234567 or +49 30 1234567oder", "Tel.[PHONE] or [PHONE]oder"),
        ("our office(415) 555-2671PO Box", "our office[PHONE]PO Box"),
        ("Visa4111111111111111, 4111 - 1111 - 1111 - 1111", "Visa[CARD], [CARD]"),
        ("IBANDE89370400440532013000BIC SSN536-90-4399", "IBAN[IBAN]BIC SSN[SSN]"),
        ("https://wa.me/4915112345678", "https://wa.me/[PHONE]"),
        (
            f"https://a.example/reset-password/{BODY}?sessionKey={BODY}",
            "https://a.example/reset-password/[SECRET]?sessionKey=[SECRET]",
        ),
        (f"/bot123456789:AA{BODY[:33]}/getMe", "/bot123456789:[SECRET]/getMe"),
        ("postgres://app:p@ss@db/x", "postgres://[SECRET]@db/x"),
        ("https://a.example/?q=1&access_token=abc&p=2", "https://a.example/?q=1&access_token=[SECRET]&p=2"),
        ("https://a.example/?X-Amz-Signature=0f0f#top", "https://a.example/?X-Amz-Signature=[SECRET]#top"),
        ("https://a.example/x;jsessionid=A1B2", "https://a.example/x;jsessionid=[SECRET]"),
        ("https://a.example/%C3%A9/jo%40example.org?a=%20", "https://a.example/%C3%A9/[EMAIL]?a=%20"),
        ("https://a.example/?to=%2B14155552671&last_name=Roe", "https://a.example/?to=[PHONE]&last_name=[NAME]"),
        ("/?next=%2Fa%3Fe%3Djo%2540example.org", "/?next=%2Fa%3Fe%3D[EMAIL]"),
    ],
)
def test_context_counts(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "On 01.02.2024 at 09:30, 2024-01-15, 03/04/2021 10:15 and from 1998-2004.",
        "Call between 08.00-17.30, or contact us by 01.02.2024.",
        "It costs 1 234 567,89 € or $1,299,000.00, up +1 000 000; phone sales reached 12 500 000.",
        "ISBN 978-3-16-148410-0, ISBN 0-306-40615-2, 9783161484100, EAN 4006381333931",
        "Version 10.0.19041.1234, react@18.2.0, logo@2x.png, git@github.com:a/b.git",
        "192.168.100.200, 3.14159265358979, +52.520008, 0.4111111111111111, 1700000000",
        "123e4567-0123-4567-8901-426614174000, 01 02 03 04 05 06, 0000 0000 0000 0000",
        "4111 1111 1111 1112, DE00 1234, 000-12-3456",
        "https://a.example/2024/01/15/4155552671?id=4111111111111111&page=2&key=name",
        "https://a.example/sk-hynix-profit-rises-in-2024 and risk-assessment-for-beginners-2",
        "Read more at example.org, follow us @ example.org or find it at /verify/how-to-check-2-factor-codes",
        "He arrived [at] noon, as root@server, for Live_at_Wembley.ogg, created_at_utc.py and stay-at-home.org",
        "Sales\n2300\n4111\n1111\n1111\n1111\n\nLots\n41111111\n11111111",
        f"SHA-256: {BODY}, wallet {BODY}, https://a.example/d/{BODY}?v={BODY}, call_{BODY[:28]}",
        "AbstractSingletonProxyFactoryBean2Impl 9f86D081884c7d659a2feaa0c55ad015a3bf4f1b",
        "VGhlIHJpdmVyIHJpc2VzIGluIHRoZSAyIGhpbGxzLg==",
        "Password: forgotten? max_tokens=4096, token = lexer.next(), login(password=password)",
        'api_key=os.environ["KEY"] TOKEN=$TOKEN secret: "${SECRET}" api_key="your-key" key: value123',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "command",
    [
        "export DB_PASSWORD={} && run",
        "AWS_SECRET_ACCESS_KEY={} aws s3 ls",
        '{{"apiKey": "{}"}}',
        r'"{{\"client_secret\": \"{}\"}}"',
        "password: {}",
        "tool --auth-token {} go",
        "curl -H 'Authorization: Bearer {}' x",
        "curl -H 'X-Api-Key: {}' x",
        "curl -s -u admin:{} x",
        "mysql -u root -p{} db",
        "sshpass -p '{}' ssh jo@host.example",
    ],
)
def test_secrets_in_commands(command):
    assert mask_secrets(command.format("hunter" + "2x9")) == command.format("[SECRET]")


ESCAPES = {
    "percent": lambda sign: quote(sign, safe="") if sign != "." else "%2E",
    "entity": lambda sign: f"&#{ord(sign)};",
    "json": lambda sign: f"\\u{ord(sign):04x}" if sign.isascii() and sign != "\n" else sign,
    "markdown": lambda sign: "\\" + sign if sign in "_.()+-" else sign,
    "invisible": lambda sign: f"\u200b{sign}\u00ad" if sign in "@._ " else sign,
    "twice": lambda sign: quote(f"&#{ord(sign)};"),
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_escapes_hide_no_value(escape):
    values = [(kind, value) for kind, value in CASES if "\n" not in value]
    written = ["".join(each if each.isalnum() else ESCAPES[escape](each) for each in value) for _, value in values]
    assert [mask(f"a&amp;b é, {each}, c%20d") for each in written] == [
        f"a&amp;b é, [{kind.upper()}], c%20d" for kind, _ in values
    ]


@pytest.mark.parametrize(
    "frame",
    ["**API Key:** {}", "Token | {} |", "Your API key is {}.", "<password>{}</password>", "('DB_PASSWORD', '{}')"],
)
def test_a_random_key_is_masked_however_a_page_sets_it_out(frame):
    assert mask(frame.format(BODY)) == frame.format("[SECRET]")
    assert mask(frame.format("put-your-own-key-2-here")) == frame.format("put-your-own-key-2-here")


def test_a_fields_name_announces_its_value():
    fields = {"phone": 4155552671, "ssn": "536904399", "cookies": {"sid": "a1"}, "size": 4155552671}
    assert mask_json(fields) == {"phone": "[PHONE]", "ssn": "[SSN]", "cookies": {"sid": "[SECRET]"}, "size": 4155552671}


def test_the_numbering_plans_agree_with_the_library():
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number(region)
        written = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
        if len(str(number.national_number)) > 5:
            assert mask(f"{written}, 00{written[1:]}") == "[PHONE], [PHONE]"


def test_a_key_of_an_unknown_kind_is_masked_if_it_looks_random():
    assert mask_secrets(f"MAPS_KEY={BODY} SORT_KEY=created_at") == "MAPS_KEY=[SECRET] SORT_KEY=created_at"


def test_nearly_every_random_key_is_masked_with_no_name_or_prefix():
    chance = random.Random(0)
    keys = [base64.b64encode(chance.randbytes(chance.choice([24, 30, 32, 48]))).decode() for _ in range(500)]
    assert sum(mask(f"Use {key} here") == "Use [SECRET] here" for key in keys) > 470


def test_ids_stay_distinct_and_plain_ones_stay_as_they_are():
    first, second = (mask_id(f"https://a.example/?token={n}") for n in (1, 2))
    assert first != second
    assert first.startswith("https://a.example/?token=[SECRET]#")
    assert mask_id("4111111111111111") == "4111111111111111"
    producer = {"crawlid": "415-555-2671", "attrs": {"api_key": "abc", "by": ["jo@example.org", 7]}}
    assert mask_json(producer) == {"crawlid": "415-555-2671", "attrs": {"api_key": "[SECRET]", "by": ["[EMAIL]", 7]}}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text(max_size=20), st.sampled_from(CASES), st.booleans()), max_size=4))
def test_no_value_survives_and_markers_point_at_markers(parts):
    values = [quote(value) if encode and value.isascii() else value for _, (_, value), encode in parts]
    text = "".join(f"{noise}\n; {value} ;\n" for (noise, _, _), value in zip(parts, values, strict=True))
    masked = apply_masks(text, find_personal(text))
    assert not any(value in masked.text for value in values)
    assert all(masked.text[start:end] == f"[{kind.upper()}]" for start, end, kind, _ in masked.markers)


def test_no_clue_hides_what_its_search_would_find():
    pieces = [
        *("", " ", "\n", "=", ": ", '"', "@", "/", "?", "&", " -p ", " -u a:", " | ", " <<< ", "12345678:AA", "://a:"),
        *("echo ", "sudo -S", "passwd", "curl", "mysql", "/reset/", "/(S(", "Bearer ", "COOKIE: a=", "ghs_", "sig"),
        *("PWD", "credentİal", "to\u212aen", "api_key", "\ud800", BODY, BODY[:33], PEM, *(value for _, value in CASES)),
        *("login('a', '", "')", "Login: a / ", "(password) VALUES ('", "a:", "@tcp(", " > key", "8.8.4.4", "2606::1"),
    ]
    rng = random.Random(0)
    for _ in range(3_000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 4))) + rng.choice(["", BODY])
        for group in all_searches():
            assert list(group.find(text)) == [found for search in group.searches for found in search.find(text)], text


def test_overlapping_spans_leave_nothing_between_them():
    spans = [Found(3, 7, "address"), Found(1, 4, "name", 0.7), Found(4, 5, "phone")]
    assert apply_masks("abcdefgh", spans) == ("a[NAME]h", [Found(1, 7, "name", 0.7)])


@pytest.mark.parametrize(
    "command",
    [
        "echo 'root:{}' | chpasswd",
        "chpasswd <<< root:{}",
        "echo {} | sudo -S id",
        "sudo -S id <<< {}",
        "echo {} | passwd --stdin root",
        "useradd -p {} bob",
        "twine upload -u a -p {}",
        "sqlcmd -U sa -P {}",
        "curl -b 'sid={}' example.org",
        "curl https://api.telegram.org/bot1234:AAAAAAAAAAAAAAAA{}/send",
    ],
)
def test_a_password_given_to_a_program_is_masked(command):
    assert "Hunter2xy" not in mask_secrets(command.format("Hunter2xy"))
