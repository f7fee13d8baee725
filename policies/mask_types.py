"""The types of data that a policy can have the patterns mask."""

from typing import Literal, get_args

MaskType = Literal["email", "phone", "card", "iban", "ssn", "secret", "ip_address"]
ALL_TYPES: tuple[MaskType, ...] = get_args(MaskType)
DEFAULT_TYPES: tuple[MaskType, ...] = ("email", "phone", "card", "iban", "ssn", "secret")
