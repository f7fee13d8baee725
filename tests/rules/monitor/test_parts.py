import json
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from rules.monitor.reloading import Reloader
from streams.faust_app.login import credentials
from streams.faust_app.table import Sessions
from tamis.commands.monitor import MonitorSettings, rules_to_follow
from tests.broker import require
from tests.rules.monitor.events import rule


def restore(data, idle_seconds=3600, max_bytes=1000, partitions=(0,)):
    sessions = Sessions(data, idle_seconds, max_bytes)
    sessions.restored(partitions)
    return sessions


def store(sessions, name, offset=7, partition=0):
    """Return what goes to the changelog."""
    sessions.apply(changes := [sessions.change(partition, name, offset, b"x" * 79)])
    sessions.apply(deletions := sessions.deletions(None))
    return changes + deletions


def compacted(changelog):
    return {key: value for key, value in {change.key: change.value for change in changelog}.items() if value}


def test_idle_sessions_expire_but_not_while_their_time_is_still_being_read():
    sessions = restore(data := {}, idle_seconds=0.01)
    sessions.apply([change := sessions.change(3, b"a", 7, b"state")])
    time.sleep(0.02)
    assert sessions.deletions(reading_ms=1000) == []
    assert sessions.get(b"a") == (7, b"state")
    time.sleep(0.02)
    sessions.apply(deletions := sessions.deletions(None))
    assert deletions == [change._replace(value=None)]
    assert (data, sessions.get(b"a")) == ({}, (-1, None))


def test_the_longest_idle_sessions_make_room():
    sessions = restore(data := {}, max_bytes=300)
    for name in (b"a", b"b", b"c", b"a", b"d"):
        store(sessions, name)
    assert sorted(key[:1] for key in data) == [b"a", b"d"]


def test_a_late_write_by_a_frozen_monitor_does_not_replace_newer_state():
    frozen = restore({})
    changelog = store(frozen, b"a", offset=1)
    changelog += store(restore(compacted(changelog)), b"a", offset=5)
    assert len(compacted(changelog)) == 1
    changelog += store(frozen, b"a", offset=2)
    successor = restore(compacted(changelog))
    assert successor.get(b"a")[0] == 5
    changelog += store(successor, b"a", offset=6)
    assert len(compacted(changelog)) == 1


def test_a_restored_table_holds_only_its_own_partitions_and_known_versions():
    sessions = restore(data := {})
    store(sessions, b"mine")
    store(sessions, b"gone", partition=1)
    sessions.restored({0})
    assert [key[:4] for key in data] == [b"mine"]
    data[b"new"] = b"\x02"
    with pytest.raises(OSError, match="version 2"):
        sessions.restored({0})


def test_rules_reload_once_the_files_rest_and_stay_while_they_are_broken(tmp_path):
    def after(change):
        change()
        polls = [reloader.poll() for _ in range(3)]
        return polls, [each.id for each in reloader.engine.rules]

    (path := tmp_path / "rule.yaml").write_text(rule("one"))
    reloader = Reloader([tmp_path], lambda: Engine(load_rules([tmp_path], builtin=False)))
    assert after(lambda: path.write_text(rule("second"))) == ([False, True, False], ["second"])
    for breaking in (lambda: path.write_text("id: ["), path.unlink, tmp_path.rmdir):
        assert after(breaking) == ([False] * 3, ["second"])
    tmp_path.mkdir()
    assert after(lambda: path.write_text(rule("third"))) == ([False, True, False], ["third"])


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A certificate for `broker` that signs itself, and its encrypted key."""
    require("openssl")
    certificate, key = (tmp_path_factory.mktemp("tls") / name for name in ("certificate.pem", "key.pem"))
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=broker -passout pass:word"
    subprocess.run(["openssl", *options.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def handshake(pem, options, host):
    """With a server that asks for the client's certificate."""
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem[0])
    server.load_cert_chain(*pem, "word")
    server.verify_mode = ssl.CERT_REQUIRED
    own = {"ssl.certificate.location": str(pem[0]), "ssl.key.pem": pem[1].read_text(), "ssl.key.password": "word"}
    client = credentials({"security.protocol": "SSL"} | own | options).context
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(server.wrap_socket, far, server_side=True)
        with client.wrap_socket(near, server_hostname=host), accepted.result() as peer:
            return peer.getpeercert()["subject"]


def test_tls_checks_the_broker_unless_told_not_to(pem):
    trusting = {"ssl.ca.location": str(pem[0])}
    assert handshake(pem, trusting, "broker") == ((("commonName", "broker"),),)
    assert handshake(pem, {"ssl.ca.pem": pem[0].read_text(), "ssl.endpoint.identification.algorithm": "none"}, "other")
    assert handshake(pem, {"enable.ssl.certificate.verification": "false"}, "other")
    for options, host in [({}, "broker"), (trusting, "other")]:
        with pytest.raises(ssl.SSLCertVerificationError):
            handshake(pem, options, host)


def test_sasl_keeps_its_tls_and_what_cannot_be_carried_over_is_refused():
    login = credentials({"security.protocol": "SASL_SSL", "sasl.mechanisms": "SCRAM-SHA-512", "sasl.username": "u"})
    assert (login.protocol.value, login.mechanism.value, login.username) == ("SASL_SSL", "SCRAM-SHA-512", "u")
    with pytest.raises(ValueError, match=r"ssl\.crl\.location"):
        credentials({"security.protocol": "ssl", "ssl.crl.location": "revoked.pem"})
    with pytest.raises(ValueError, match="one of PLAIN"):
        credentials({"security.protocol": "sasl_ssl", "sasl.mechanism": "GSSAPI"})


def test_a_window_longer_than_a_session_is_kept_needs_a_choice(tmp_path):
    sequence = {"within": "200h", "steps": [{"expr": f'event.command == "{word}"'} for word in "ab"]}
    rule = {"id": "slow", "version": "1", "title": "Slow", "severity": "low", "sequence": sequence}
    (tmp_path / "slow.yaml").write_text(json.dumps(rule))
    given = {"brokers": "unused", "input": "a", "output": "b", "dead_letters": "c", "rules_dir": tmp_path}
    with pytest.raises(ValueError, match="slow spans more time"):
        rules_to_follow(MonitorSettings(**given))
    assert "slow" in [each.id for each in rules_to_follow(MonitorSettings(**given, session_idle_hours=200))]
