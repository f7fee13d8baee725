import random

import pytest
from stdnum import ean, luhn

from policies.mask_types import ALL_TYPES
from policies.masking.text import mask, mask_json


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Telefon: 600 000 001, 600 000 002, 600 000 003", "Telefon: [PHONE], [PHONE], [PHONE]"),
        ("Call 5552671 (day), 5552672 (night) or 5552673.", "Call [PHONE] (day), [PHONE] (night) or [PHONE]."),
        ("Tel. 600 000 001 / 600 000 002; 600 000 003", "Tel. [PHONE] / [PHONE]; [PHONE]"),
        ("Phones:\n- 600 000 001\n- 600 000 002", "Phones:\n- [PHONE]\n- [PHONE]"),
        ("Tel: 600 000 001, order 600 000 002", "Tel: [PHONE], order 600 000 002"),
        ("To order, call 020 7946 0958", "To order, call [PHONE]"),
        ("Order by phone: 600 000 001", "Order by phone: [PHONE]"),
        ("Parts department: 020 7946 0958", "Parts department: [PHONE]"),
        ("Parts: (415) 555-2671", "Parts: [PHONE]"),
        ("Tel. 04465-33471", "Tel. [PHONE]"),
        (
            "| Shop | Phone | Sales |\n|---|---|---|\n| A | 600 000 001 | 600 000 002 |",
            "| Shop | Phone | Sales |\n|---|---|---|\n| A | [PHONE] | 600 000 002 |",
        ),
        ("Name\tDirect\nAnn\t020 7946 0958", "Name\tDirect\nAnn\t[PHONE]"),
        ("Leeds | 0113 496 0123\nLondon | 020 7946 0958", "Leeds | [PHONE]\nLondon | [PHONE]"),
        ("Ann Lee | London\nSales | 020 7946 0958 | Mon-Fri", "Ann Lee | London\nSales | [PHONE] | Mon-Fri"),
        ("Open 9-17 020 7946 0958", "Open 9-17 [PHONE]"),
        ("020 7946 0958 24 hours a day", "[PHONE] 24 hours a day"),
        ("+34 612 345 678 or +1.4155552671", "[PHONE] or [PHONE]"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "[CARD] [CARD]"),
        ("4111 1111 1111 1111 1227", "[CARD] 1227"),
        ("Pay for the order: 4111 1111 1111 1111", "Pay for the order: [CARD]"),
        ("For my order: 4111 1111 1111 1111", "For my order: [CARD]"),
        ("Credit card for the order: 4111111111111111", "Credit card for the order: [CARD]"),
        ("Tax ID: 536-90-4399", "Tax ID: [SSN]"),
        ("Caller ID: 415-555-2671", "Caller ID: [PHONE]"),
        ("Jan: 020 7946 0958, Art: 415-555-2671", "Jan: [PHONE], Art: [PHONE]"),
        ("If ssh fails, write to jo@example.org: she knows.", "If ssh fails, write to [EMAIL]: she knows."),
        ("[Jo](mailto:jo@example.org)", "[Jo](mailto:[EMAIL])"),
        ("ssh-keygen -C jo@example.org", "ssh-keygen -C [EMAIL]"),
    ],
)
def test_a_label_a_list_or_a_heading_decides(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "| Part | Number |\n|---|---|\n| Brake pad | 04465-33471 |\n| Oil filter | 0986 452 041 |",
        "Part\tNumber\nBrake pad\t04465-33471\nOil filter\t0986 452 041",
        "Part no. 0986 452 041, 0986 452 042 and 0986 452 043",
        "This filter replaces the Bosch 0986 452 041.",
        "Model: 415-555-2671, SKU 536-90-4399",
        "Springfield, MA 01101-1234 USA",
        "Contact us at Springfield, MA 01101-1234",
        "Revenue +12 345 678, or +49 123 456 789 €, or +1 234 567 890; it moved +33 123 456,78",
        "Readings 0231 0457 0689 0912 1104",
        "012 013 023 123",
        "2019 4111 1111 1111 1111 2020 2021",
        "Date: Tue Apr 19 14:11:06 2005 -0700",
        "offset = table(0221 9822 2220);",
        "Graphics card, EAN 4006381333931",
        "IMEI: 490154203237518, tracking number 4111111111111111",
        "ssh deploy@build.example.org",
        "ssh -i ~/.ssh/id -p 2222 deploy@build.example.org uptime",
        "scp a.txt deploy@build.example.org:/srv && git clone gitea@code.example.org:ann/a.git",
        "rsync -av site deploy@build.example.org:www/",
        "ann@desk.local:~$ systemctl start getty@tty1.service",
        "Ciphers aes256-gcm@openssh.com",
        "sftp://ann@files.example.org/a",
    ],
)
def test_what_only_has_the_shape_is_left_alone(text):
    assert mask(text) == text


def test_barcodes_are_not_cards_even_where_they_pass_luhns_check():
    chance = random.Random(0)
    bodies = (prefix + str(chance.randrange(10**10, 10**11)) for prefix in ["4", "30", "36"] * 300)
    codes = [code for body in bodies if luhn.is_valid(code := body + ean.calc_check_digit(body))]
    assert len(codes) > 50
    assert all(mask(f"Sound card {code}") == f"Sound card {code}" for code in codes)


@pytest.mark.parametrize("left_out", ALL_TYPES)
def test_only_the_chosen_types_are_masked(left_out):
    values = {
        "email": "jo@example.org",
        "phone": "+44 20 7946 0958",
        "card": "4111 1111 1111 1111",
        "iban": "GB82WEST12345698765432",
        "ssn": "536-90-4399",
        "secret": "ghp_" + "aB3dE5gH7jK9" * 3,
        "ip_address": "8.8.4.4",
    }
    types = set(ALL_TYPES) - {left_out}
    expected = [value if kind == left_out else f"[{kind.upper()}]" for kind, value in values.items()]
    assert mask("; ".join(values.values()), types) == "; ".join(expected)
    assert mask_json({"notes": list(values.values())}, types=types) == {"notes": expected}


def test_only_public_ip_addresses_are_masked_and_only_on_request():
    public = "From 8.8.4.4:53, http://1.1.1.1/ and [2606:4700::1111]."
    assert mask(public) == public
    assert mask(public, ["ip_address"]) == "From [IP_ADDRESS]:53, http://[IP_ADDRESS]/ and [[IP_ADDRESS]]."
    others = (
        "10.0.0.1 127.0.0.1 192.0.2.7 255.255.255.0 2001:db8::1 version 4.2.1.7 Chrome/120.0.0.0 1.3.6.1.4.1 2024:10:30"
    )
    assert mask(others, ["ip_address"]) == others
