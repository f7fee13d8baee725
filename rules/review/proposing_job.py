"""Proposes fixes from the stored labels, in a process of its own: a thread would slow every page while it computes."""

import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Literal, NamedTuple

import structlog
from sqlalchemy import URL, func, select
from sqlalchemy.orm import Session

from policies.policy import Policy
from rules.audit.run import Auditor
from rules.review.folders import Folders
from rules.store.database import open_database
from rules.store.history import report_reading
from rules.store.locks import history_lock
from rules.store.tables import Audit, Proposal, StoredEvent
from streams.logs import describe

log = structlog.get_logger("tamis.review")


class Status(NamedTuple):
    state: Literal["idle", "running", "done", "failed"]
    message: str = ""
    """The step that is running, or why it failed."""
    added: Counter[str] | None = None
    """The new proposals, by status."""


class ProposingJob:
    """One run at a time. It ends with the server, and queues all of its proposals or none."""

    def __init__(self) -> None:
        self.status = Status("idle")
        self._started_at = 0.0
        self._starting = threading.Lock()

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self._started_at)

    def start(self, database: URL, audit_id: int, folders: Folders) -> None:
        with self._starting:
            if self.status.state == "running":
                return
            context = multiprocessing.get_context("spawn")
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_run, args=(sender, database, audit_id, folders), daemon=True)
            with sender:
                process.start()
            self.status, self._started_at = Status("running", "Loading the rules"), time.monotonic()
            threading.Thread(target=self._follow, args=(receiver, process), daemon=True).start()

    def _follow(self, receiver: Connection, process: BaseProcess) -> None:
        last = Status("failed", "its process ended early. It may have run out of memory")
        with receiver, suppress(EOFError, OSError):
            while (status := receiver.recv()).state == "running":
                self.status = status
            last = status
        self.status = last
        process.join()


def propose(db: Session, audit_id: int, folders: Folders, report_step: Callable[[str], None]) -> list[Proposal]:
    audit, total = db.get_one(Audit, audit_id), db.scalar(select(func.count()).select_from(StoredEvent))
    report_reading(db, lambda count: report_step(f"Trying this round's drafts: {count:,} of {total:,} events replayed"))
    auditor = Auditor(db, folders.load(), Policy.model_validate(audit.policy), lambda: "no model is asked")
    return auditor.propose_from_store(audit, report_step)


def _run(sender: Connection, database: URL, audit_id: int, folders: Folders) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server, which then ends this process.
    os.nice(10)
    try:
        with open_database(database) as engine, history_lock(engine), Session(engine, expire_on_commit=False) as db:
            added = propose(db, audit_id, folders, lambda step: sender.send(Status("running", step)))
        sender.send(Status("done", added=Counter(proposal.status for proposal in added)))
    except (ValueError, OSError) as error:
        sender.send(Status("failed", str(error)))
    except Exception as error:  # Its message may quote a log.
        log.error("proposing failed", error=describe(error))
        sender.send(Status("failed", "the server's log says where"))
