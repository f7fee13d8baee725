from datetime import datetime
from pathlib import Path

import pytest
from pydantic import ValidationError
from sqlalchemy import func, select

from rules.review.labelling import load_sample
from rules.review.pruning import prune
from rules.store.locks import history_lock
from rules.store.review_tables import Decision
from rules.store.tables import Finding, Proposal, StoredEvent
from tamis.commands.review.prune import PruneSettings, prune_events
from tests.rules.review.desk import FIRST
from tests.rules.review.samples import BUILDS, DANGEROUS, MARKUP, ODD, open_sampled
from tests.rules.review.test_labelling import label, propose

CUT = datetime(2020, 1, 15)


def test_old_events_go_and_decisions_keep_their_evidence(tmp_path, either_database):
    with open_sampled(tmp_path, either_database) as site:
        site.log("old", 9, "cat diary-of-old.txt").log("new", 20, "rm new").add(["rm undated"]).audit(token_budget=0)
        label(site, BUILDS, False)
        label(site, [DANGEROUS], True)
        [proposal] = propose(site)
        site.queue.approve(proposal.id, FIRST, None)
        client = site.client()
        page = client.get(f"/proposals/{proposal.id}").text

        with site.queue.reading() as db, history_lock(db.get_bind()), pytest.raises(ValueError, match="an audit is"):
            prune(site.queue, CUT, FIRST)
        assert prune(site.queue, CUT, FIRST, dry_run=True) == prune(site.queue, CUT, FIRST) == (8, 18)
        assert prune(site.queue, CUT, FIRST) == (0, 18)

        assert site.numbers(ODD, MARKUP, "cat diary-of-old.txt") == []
        assert len(site.numbers("rm new", "rm undated")) == 2
        assert client.get(f"/proposals/{proposal.id}").text == page
        assert site.labelled() == dict.fromkeys(BUILDS, False) | {DANGEROUS: True}
        assert all(client.get(path).status_code == 200 for path in ("/", "/labelling", "/findings", "/history"))
        with site.queue.reading() as db:
            assert db.scalars(select(Decision.action).order_by(Decision.id)).all() == ["approve", "prune"]
            assert db.scalar(select(func.count()).select_from(Finding)) == 8
            assert load_sample(db).estimates()[0][0].alerts == 2
        if "://" not in site.db:
            assert not any(b"diary-of-old" in path.read_bytes() for path in tmp_path.glob(f"{Path(site.db).name}*"))
        site.queue.roll_back(proposal.id, FIRST)


def test_an_open_proposal_no_longer_names_a_removed_alert(tmp_path):
    with open_sampled(tmp_path) as site:
        label(site, BUILDS, False)
        [proposal], [unlisted] = propose(site), site.numbers(MARKUP)
        with site.queue.reading() as db:
            forms = proposal.replay["lost_forms"]
            db.get_one(Proposal, proposal.id).replay = proposal.replay | {"lost_forms": [*forms, [unlisted]]}
            db.commit()
            prune(site.queue, CUT, FIRST)
            assert db.get(StoredEvent, unlisted) is None
            assert db.scalar(select(Proposal.replay))["lost_forms"] == forms


def test_the_command_takes_an_age_with_a_unit(tmp_path, capsys):
    with open_sampled(tmp_path) as site:
        for age in ("90", "-1d", "3 months", ""):
            with pytest.raises(ValidationError, match="such as 36h"):
                PruneSettings(db=site.db, older_than=age)
        prune_events(PruneSettings(db=site.db, older_than="9999w"))
        prune_events(PruneSettings(db=site.db, older_than="30d"))
        assert [line.count('"removed":24') for line in capsys.readouterr().out.splitlines()] == [0, 1]
        assert "No sample is stored" in site.client().get("/labelling").text
