"""The transactional outbox of webhook messages. Each function runs inside a transaction.

A message is added by the transaction that ends its job, so a crash cannot separate the two. It
holds all that is sent, and so outlives a job that expires or is deleted.
"""

import hashlib
import time
from collections.abc import Collection

import sqlalchemy as sa
from msgspec.structs import asdict

from kentron.jobs.storage.schema import Job, Message, jobs, outbox
from kentron.schemas.jobs import Delivery


def add(connection: sa.Connection, job: Job) -> None:
    """Add the job's message, if it has a webhook and has ended."""
    if not (job.webhook and job.finished_at):
        return
    authority = job.webhook.replace("?", "/").replace("#", "/").split("/")[2]
    receiver = f"{job.owner} {authority.rpartition('@')[2].lower()}"
    message = Message(
        id=job.id,
        task=job.task,
        status=job.status,
        finished_at=job.finished_at,
        arrays=job.arrays,
        url=job.webhook,
        receiver=hashlib.blake2s(receiver.encode(), digest_size=16).hexdigest(),
        attempts=0,
        due_at=job.finished_at,
    )
    connection.execute(outbox.insert(), asdict(message))


def due(connection: sa.Connection, skipped: Collection[str], limit: int) -> dict[str, str]:
    """Returns the receivers of the longest overdue messages, by id, but for `skipped` receivers."""
    query = sa.select(outbox.c.id, outbox.c.receiver).order_by(outbox.c.due_at).limit(limit)
    query = query.where(outbox.c.due_at <= time.time(), outbox.c.receiver.not_in(skipped))
    return {row.id: row.receiver for row in connection.execute(query)}


def claim(connection: sa.Connection, ids: Collection[str], seconds: float) -> list[Message]:
    """Begin an attempt at those that are still due. Without an outcome, each comes due again."""
    now = time.time()
    still_due = sa.select(outbox.c.id).where(outbox.c.id.in_(ids), outbox.c.due_at <= now)
    locked = connection.scalars(still_due.with_for_update(skip_locked=True)).all()
    update = outbox.update().where(outbox.c.id.in_(locked)).returning(outbox)
    rows = connection.execute(update.values(attempts=outbox.c.attempts + 1, due_at=now + seconds))
    return [Message(**row._asdict()) for row in rows]


def record(connection: sa.Connection, message: Message, delivery: Delivery) -> None:
    """Store an attempt's outcome. A failure counts only if no later attempt has begun."""
    job = jobs.update().filter_by(id=message.id).values(delivery=delivery.model_dump_json())
    is_delivered, row = delivery.status == "delivered", [outbox.c.id == message.id]
    if not is_delivered:
        row.append(outbox.c.attempts == message.attempts)
    change: sa.Update | sa.Delete
    if delivery.next_attempt_at:
        change = outbox.update().values(due_at=delivery.next_attempt_at.timestamp())
    else:  # the URL may hold a secret, so it is kept no longer than it is needed
        change, job = outbox.delete(), job.values(webhook=None)
    if connection.execute(change.where(*row)).rowcount or is_delivered:
        connection.execute(job)
