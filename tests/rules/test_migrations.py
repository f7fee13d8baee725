"""The database that Tamis 0.1.0 stored is brought up to date whole, in SQLite and copied into PostgreSQL."""

import gzip
from datetime import datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, make_url, select
from sqlalchemy.orm import Session

import rules.store.migrations
from rules.store.database import open_database
from rules.store.history import opinions
from rules.store.tables import StoredEvent, utc_time
from tamis.audit import audit_logs
from tests.postgres import either_database, postgres  # noqa: F401

STORED = Path(__file__).parents[1] / "tamis" / "stored_by_0_1_0"
EXAMPLE = Path(__file__).parents[2] / "examples" / "audit"
UNDATED = {"id": 999, "key": "undated", "event_id": "u", "session": "0", "record": b'{"event_type":"command.exec"}'}


def contents(engine):
    tables = MetaData()
    tables.reflect(engine)
    with engine.connect() as connection:
        return {
            table: list(map(dict, connection.execute(select(table).order_by(*table.primary_key)).mappings()))
            for table in tables.sorted_tables
            if table.name != "alembic_version"
        }


def copy_at_version_2(old, url):
    engine, config = create_engine(make_url(url).set(drivername="postgresql+psycopg")), Config()
    config.set_main_option("script_location", rules.store.migrations.__path__[0])
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "2")
        for table, rows in old.items():
            if rows:
                connection.execute(table.insert(), rows)
                if "id" in table.columns:
                    connection.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', {rows[-1]['id']})")
    engine.dispose()


def test_version_2_keeps_every_value_and_takes_a_new_audit(tmp_path, either_database):  # noqa: F811
    (tmp_path / "review.db").write_bytes(gzip.decompress((STORED / "review.db.gz").read_bytes()))
    source = create_engine(f"sqlite:///{tmp_path / 'review.db'}")
    with source.begin() as connection:
        connection.execute(next(table for table in contents(source) if table.name == "events").insert(), UNDATED)
    old = contents(source)
    source.dispose()
    if "://" in either_database:
        copy_at_version_2(old, either_database)

    with open_database(either_database) as engine, Session(engine) as db:
        new = {table.name: rows for table, rows in contents(engine).items()}
        for table, rows in old.items():
            assert [{name: row[name] for name in table.columns.keys()} for row in new[table.name]] == rows  # noqa: SIM118
        *dated, undated = db.scalars(select(StoredEvent).order_by(StoredEvent.id))
        assert all(row.happened_at == utc_time(row.event.timestamp) for row in dated)
        assert dated[0].happened_at == datetime(2026, 11, 2, 9) and undated.happened_at
        assert len(opinions(db)) == 144

    settings = {"rules_dir": STORED / "rules", "no_builtin_rules": True, "token_budget": 0}
    report = audit_logs(EXAMPLE / "events.jsonl", db=either_database, **settings)[0]
    assert (report["id"], report["labelled"]) == (2, 144)
    with open_database(either_database) as engine:
        sizes = {table.name: len(rows) for table, rows in contents(engine).items()}
    assert (sizes["events"], sizes["sample"]) == (193, 144)
    assert sizes["findings"] == sum(rule["alerts"] for rule in report["rules"])
