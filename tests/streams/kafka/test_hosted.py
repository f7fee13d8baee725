"""A cluster that someone else runs: TLS, only the rights that the manual lists, and bounds on topics' settings."""

import re
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AclBinding, AdminClient

from streams.faust_app.topics import own_topics
from streams.kafka.cluster import Cluster, topic_setting
from tests.broker import LIMITED_USER, SASL_PASSWORD, unique, wait_until
from tests.rules.monitor.events import findings, first_step, last_step, start
from tests.streams.kafka.rig import ROOT, tamis


def grant(rig, service, without=None):
    """The rows of the manual's table for one service."""
    names = {"GROUP": rig.group, "INPUT": rig.input, "OUTPUT": rig.output, "DEAD": rig.dead}
    manual = (ROOT / "docs" / "operations.md").read_text()
    bindings = []
    for kind, resources, operations in re.findall(rf"^\| {service} \| ([\w ]+) \| (`.+`) \| (.+) \|$", manual, re.M):
        for resource in re.findall("`(.+?)`", resources):
            name = re.sub("|".join(names), lambda found: names[found[0]], resource)
            pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
            for operation in operations.replace("DescribeConfigs", "describe_configs").split(", "):
                if (resource, operation) != without:
                    place = kind.replace(" ", "_"), name.removesuffix("*"), pattern
                    bindings.append(AclBinding(*place, f"User:{LIMITED_USER}", "*", operation, "ALLOW"))
    admin = AdminClient({"bootstrap.servers": rig.brokers})
    assert [created.result() for created in admin.create_acls(bindings).values()]


def login(broker):
    credentials = ["sasl.mechanism=PLAIN", f"sasl.username={LIMITED_USER}", f"sasl.password={SASL_PASSWORD}"]
    return ["security.protocol=SASL_SSL", f"ssl.ca.location={broker.certificate}", *credentials]


def test_a_worker_over_tls_with_the_manuals_rights(make_rig, own_broker):
    rig = make_rig(brokers=own_broker.address)
    rig.send(5)
    rig.send(1, do="refuse")
    grant(rig, "A worker", without=("OUTPUT", "Read"))
    blind = rig.start(brokers=own_broker.tls_address, options=login(own_broker))
    untrusting = rig.start(brokers=own_broker.tls_address, options=[*login(own_broker), "ssl.ca.location=probe"])
    assert blind.wait(120) == 2 and f"no right to read the topic {rig.output}" in blind.log()
    grant(rig, "A worker")
    rig.run_to_end(rig.start("--worker-id", "a", brokers=own_broker.tls_address, options=login(own_broker)))
    rig.assert_exactly_once()
    assert untrusting.wait(120) == 2 and "certificate" in untrusting.log()


def test_redrive_over_tls_with_the_manuals_rights(make_rig, own_broker):
    rig = make_rig(brokers=own_broker.address)
    rig.send(2, do="refuse")
    rig.run_to_end(rig.start())
    grant(rig, "`redrive`")
    options = [f"--kafka-option={option}" for option in login(own_broker)]
    result = tamis("redrive", "--brokers", own_broker.tls_address, "--dead-letters", rig.dead, *options)
    assert result.stderr == "Sent back 2 dead letters.\n"


def test_the_monitor_over_tls_with_the_manuals_rights(make_rig, own_broker):
    rig = make_rig(brokers=own_broker.address)
    grant(rig, "The monitor")
    for record in first_step("s"), last_step("s"), b"not an event":
        rig.send_raw(record, partition=0)
    monitor = start(rig, brokers=own_broker.tls_address, options=login(own_broker))
    wait_until(lambda: (findings(rig) and rig.letters()) or monitor.poll() is not None)
    monitor.finish()
    assert len(findings(rig)) == len(rig.letters()) == 1


def test_topics_are_created_within_what_the_cluster_allows(brokers, monkeypatch):
    """The bounds are MSK Serverless's, which are tighter than Confluent Cloud's."""

    def create_within_policy(admin, topics, create=AdminClient.create_topics):
        [topic] = topics
        if int(topic.config.get("max.message.bytes", 0)) <= 8 << 20 and "segment.bytes" not in topic.config:
            return create(admin, topics)
        refusal = Future()
        refusal.set_exception(KafkaException(KafkaError(KafkaError.POLICY_VIOLATION)))
        return {topic.topic: refusal}

    monkeypatch.setattr(AdminClient, "create_topics", create_within_policy)
    cluster, name = Cluster(brokers, {}, 32 << 20), unique("hosted")
    assert cluster.check([name], create_partitions=1) == {name: 8 << 20}
    _, state = own_topics(cluster, name, 1)
    assert topic_setting(cluster.admin(), state, "cleanup.policy") == "compact"
