"""A real Apache Kafka broker on loopback. `python -m tests.broker [PORT]` runs one until interrupted.

Tests get the fixtures by importing them into their folder's conftest.py. Each test process has one broker at most.
"""

import atexit
import base64
import contextlib
import functools
import hashlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from filelock import FileLock

SASL_USER, SASL_PASSWORD = "tamis", "only-for-tests-7f3a"
LIMITED_USER = "limited"
"""Has the same password, and only the rights that a test gives it."""
CACHE = Path(__file__).parent.parent / ".cache"
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
# Not 4.3 or 4.4.0, which can end a transaction without its markers while a partition has no leader.
VERSION = "4.2.2"
LOGGING_JARS = [
    ("org.apache.logging.log4j", "log4j-core", "2.25.5"),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.5"),
]
PROPERTIES = """
node.id={node}
process.roles=broker,controller
log.dirs=data
listeners=PLAIN://127.0.0.1:{port},SASL://127.0.0.1:{sasl_port},TLS://127.0.0.1:{tls_port},CONTROLLER://127.0.0.1:{controller_port}
listener.security.protocol.map=PLAIN:PLAINTEXT,SASL:SASL_PLAINTEXT,TLS:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAIN
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
sasl.enabled.mechanisms=PLAIN
listener.name.sasl.plain.sasl.jaas.config={logins}
listener.name.tls.plain.sasl.jaas.config={logins}
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:{user}
auto.create.topics.enable=false
default.replication.factor={replicas}
offsets.topic.replication.factor={replicas}
transaction.state.log.replication.factor={replicas}
min.insync.replicas={in_sync}
transaction.state.log.min.isr={in_sync}
# The rest makes it small, and quick to notice a fault.
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms={node_timeout_ms}
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=3000
group.consumer.min.heartbeat.interval.ms=300
group.consumer.heartbeat.interval.ms=300
group.consumer.assignment.interval.ms=0
"""


def resolve_jars(kafka_version=VERSION):
    """Have Maven fetch Kafka, once for all processes."""
    needs = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in [("org.apache.kafka", "kafka_2.13", kafka_version), *LOGGING_JARS]
    )
    folder = CACHE / f"kafka-{hashlib.sha256(needs.encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "libs").exists():
            (folder / "pom.xml").write_text(
                "<project><modelVersion>4.0.0</modelVersion><groupId>tamis</groupId><artifactId>broker</artifactId>"
                f"<version>1</version><packaging>pom</packaging><dependencies>{needs}</dependencies></project>"
            )
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=partial"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", *goal], cwd=folder, check=True)
            (folder / "partial").rename(folder / "libs")
    return folder / "libs"


def free_port():
    """Pick below the ephemeral range, where no outgoing connection takes the port while a broker restarts."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", random.SystemRandom().randrange(15_000, 32_000)))
            except OSError:
                continue
            return probe.getsockname()[1]


class Node:
    """One process, which is a broker and a controller."""

    def __init__(self, number, java, folder, port=None):
        self.number, self._java, self.folder = number, java, folder / f"node-{number}"
        self.ports = {name: free_port() for name in ("sasl_port", "tls_port", "controller_port")}
        self.ports["port"] = port or free_port()
        self.process = None
        self.log = self.folder / "broker.log"

    def format(self, cluster_id, keystore, **settings):
        self.folder.mkdir()
        (self.folder / "keystore.pem").write_text(keystore)
        (self.folder / "server.properties").write_text(PROPERTIES.format(node=self.number, **self.ports, **settings))
        storage = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config=server.properties"]
        subprocess.run([*self._java, *storage], cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        with self.log.open("a") as sink:
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=sink, stderr=sink)

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()


class Broker:
    """A cluster of one node, or of several with a replica on each."""

    def __init__(self, port=None, version=VERSION, log_level="WARN", nodes=1):
        java = [*JAVA, f"-Dlog4j2.level={log_level}", "-cp", f"{resolve_jars(version)}/*"]
        self.folder = Path(tempfile.mkdtemp(prefix="tamis-kafka-"))
        self.nodes = [Node(number, java, self.folder, port) for number in range(1, nodes + 1)]
        self.address, self.sasl_address, self.tls_address = (
            ",".join(f"127.0.0.1:{node.ports[name]}" for node in self.nodes)
            for name in ("port", "sasl_port", "tls_port")
        )
        atexit.register(self.close)
        self.certificate = self.folder / "certificate.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
        command = [*request.split(), "-keyout", "-", "-out", self.certificate]
        key = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        users = " ".join(f'user_{user}="{SASL_PASSWORD}"' for user in (SASL_USER, LIMITED_USER))
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        for node in self.nodes:
            node.format(
                cluster_id,
                key + self.certificate.read_text(),
                voters=",".join(f"{voter.number}@127.0.0.1:{voter.ports['controller_port']}" for voter in self.nodes),
                user=SASL_USER,
                logins=f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};",
                node_timeout_ms=4_000 if nodes > 1 else 9_000,
                replicas=nodes,
                in_sync=nodes // 2 + 1,
            )
        self.start()

    def start(self):
        """Start the nodes that are down. Return once transactions and groups work, and all replicas are in sync."""
        for node in self.nodes:
            if node.process is None or node.process.poll() is not None:
                node.start()
        config = {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        deadline = time.monotonic() + 240
        while all(node.process.poll() is None for node in self.nodes) and time.monotonic() < deadline:
            time.sleep(0.2)
            with contextlib.suppress(KafkaException):
                Producer(config | {"transactional.id": "ready"}).init_transactions(3)
                with Consumer(config | {"group.id": "ready"}) as consumer:
                    consumer.committed([TopicPartition("ready", 0)], 3)
                    topics = consumer.list_topics(timeout=3).topics.values()
                if all(len(part.isrs) == len(part.replicas) for topic in topics for part in topic.partitions.values()):
                    return
        raise RuntimeError(f"Kafka did not start:\n{self.nodes[0].log.read_text()[-3000:]}")

    def leader_of(self, topic):
        """The node that leads its first partition. That of an internal topic is a coordinator."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        return self.nodes[admin.list_topics(topic, 60).topics[topic].partitions[0].leader - 1]

    def stop(self, how=signal.SIGKILL):
        for node in self.nodes:
            node.stop(how)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


def require(*programs):
    """Skip a test that lacks a program, except in CI, where it fails."""
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"not installed: {', '.join(missing)}")


_shared_broker = functools.cache(Broker)


@pytest.fixture(scope="session")
def own_broker():
    """A broker that a test may restart or log in to, whatever TAMIS_TEST_BROKERS says."""
    require("java", "mvn", "openssl")
    return _shared_broker()


@pytest.fixture(scope="session")
def brokers(request):
    """The address of a broker."""
    return os.environ.get("TAMIS_TEST_BROKERS") or request.getfixturevalue("own_broker").address


def unique(name):
    return f"{name}-{uuid.uuid4().hex[:8]}"


def create_topic(brokers, name="topic", partitions=1, max_bytes=32 << 20):
    """Create a topic whose name starts with `name`, and return the whole name."""
    topic = unique(name)
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic(topic, partitions, config={"max.message.bytes": str(max_bytes)})])[topic].result()
    wait_until(lambda: topic in admin.list_topics(timeout=30).topics)
    return topic


def read_topic(brokers, topic, isolation="read_committed"):
    """All the records that a reader can see now."""
    config = {"bootstrap.servers": brokers, "group.id": "reader", "enable.auto.commit": False, "log_level": 0}
    config |= {"isolation.level": isolation, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    with Consumer(config | {"fetch.queue.backoff.ms": 10}) as consumer:
        unread = set(consumer.list_topics(topic, 60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, -2) for partition in unread])
        records = []
        while unread:
            record = consumer.poll(60)
            if not record.error():
                records.append(record)
            elif record.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(record.partition())
        return records


def wait_until(condition, seconds=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} seconds")
        time.sleep(0.1)
    return value


if __name__ == "__main__":
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: sys.exit())
    broker = Broker(int(sys.argv[1]) if sys.argv[1:] else 9092)
    print(f"Kafka is listening on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
    signal.pause()
