"""Gives Faust the TLS and SASL settings that are written for librdkafka."""

import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path

from faust.auth import Credentials, SASLCredentials, SSLCredentials

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_KNOWN = {
    *("security.protocol", "sasl.mechanism", "sasl.mechanisms", "sasl.username", "sasl.password"),
    *("ssl.ca.location", "ssl.ca.pem", "ssl.certificate.location", "ssl.certificate.pem"),
    *("ssl.key.location", "ssl.key.pem", "ssl.key.password", "ssl.cipher.suites"),
    *("ssl.endpoint.identification.algorithm", "enable.ssl.certificate.verification"),
}


def credentials(options: Mapping[str, str]) -> Credentials | None:
    """A setting that bears on security and cannot be carried over is refused."""
    if unknown := sorted(name for name in options.keys() - _KNOWN if "ssl" in name or "sasl" in name):
        raise ValueError(f"the monitor does not support the Kafka setting {', '.join(unknown)}")
    protocol = options.get("security.protocol", "plaintext").lower()
    context = _tls(options) if protocol.endswith("ssl") else None
    if not protocol.startswith("sasl"):
        return SSLCredentials(context) if context else None
    mechanism = options.get("sasl.mechanism") or options.get("sasl.mechanisms")
    if mechanism not in _MECHANISMS:
        raise ValueError(f"the monitor needs sasl.mechanism to be one of {', '.join(_MECHANISMS)}")
    username, password = options.get("sasl.username"), options.get("sasl.password")
    return SASLCredentials(username=username, password=password, ssl_context=context, mechanism=mechanism)


def _tls(options: Mapping[str, str]) -> ssl.SSLContext:
    place = options.get("ssl.ca.location", "probe")  # librdkafka's word for the system's certificates.
    where = {} if place == "probe" else {"capath" if Path(place).is_dir() else "cafile": place}
    context = ssl.create_default_context(ssl.Purpose.SERVER_AUTH, cadata=options.get("ssl.ca.pem"), **where)
    verify = options.get("enable.ssl.certificate.verification", "true").lower() not in ("false", "f", "0")
    context.check_hostname = verify and options.get("ssl.endpoint.identification.algorithm", "").lower() != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    if suites := options.get("ssl.cipher.suites"):
        context.set_ciphers(suites)
    if any(chain := [_pem(options, "ssl.certificate"), _pem(options, "ssl.key")]):
        with tempfile.NamedTemporaryFile("w") as file:  # Python loads a key only from a file.
            print(*chain, sep="\n", file=file, flush=True)
            context.load_cert_chain(file.name, password=options.get("ssl.key.password", ""))
    return context


def _pem(options: Mapping[str, str], name: str) -> str:
    path = options.get(f"{name}.location")
    return Path(path).read_text() if path else options.get(f"{name}.pem", "")
