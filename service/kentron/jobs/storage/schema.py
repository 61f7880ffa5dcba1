"""The database's tables. A change here needs a migration."""

import time

import msgspec
import sqlalchemy as sa

from kentron.schemas.jobs import Status

UNFINISHED = ("queued", "running")


class Job(msgspec.Struct, kw_only=True):
    """A row of `jobs`. Times are Unix seconds; `options`, `error`, `arrays`, `result` are JSON."""

    id: str  # sorts by time of creation
    owner: str  # the tenant: see `tenants`. It is "" on a server without keys
    task: str
    status: Status = "queued"
    small: bool  # whether the job may use the worker that is reserved for small jobs
    timeout: float
    keep_for: float | None = None
    attempt: int = 0
    crashes: int = 0  # how often a worker died and the job was requeued
    idempotency_key: str | None = None
    fingerprint: str | None = None  # the request's hash, to detect a reused idempotency key
    created_at: float = msgspec.field(default_factory=time.time)
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None
    options: str
    error: str | None = None
    arrays: str | None = None
    result: str | None = None
    replica: str | None = None  # the server that holds the job
    webhook: str | None = None  # the URL, until its delivery ends. It is never shown or logged
    delivery: str | None = None  # `Delivery` as JSON, if the job was given a webhook


class Dataset(msgspec.Struct, kw_only=True):
    """A row of `datasets`. Its fields mean what those of `Job` do."""

    id: str
    owner: str
    description: str  # a JSON object
    idempotency_key: str | None = None
    fingerprint: str | None = None
    expires_at: float | None = None


class Version(msgspec.Struct, kw_only=True):
    """A row of `versions`."""

    id: str
    model: str
    number: int
    previous: int | None  # the number that was current before this one
    created_at: float
    job: str | None  # the job that fitted it, which may be gone
    size: int  # of its parts
    facts: str  # `ModelFacts` as JSON
    idempotency_key: str | None
    fingerprint: str | None


class Message(msgspec.Struct, kw_only=True):
    """A row of `outbox`. Its first five fields are those of the job whose end it reports."""

    id: str
    task: str
    status: Status
    finished_at: float
    arrays: str | None
    url: str
    receiver: str  # a hash of the tenant and of the URL's host and port
    attempts: int  # that have begun
    due_at: float  # when the next may begin


metadata = sa.MetaData()

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("owner", sa.String(64), nullable=False),
    sa.Column("task", sa.String(32), nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("small", sa.Boolean, nullable=False),
    sa.Column("timeout", sa.Double, nullable=False),
    sa.Column("keep_for", sa.Double),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("idempotency_key", sa.String(255)),
    sa.Column("fingerprint", sa.String(64)),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("expires_at", sa.Double),
    sa.Column("options", sa.Text, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("arrays", sa.Text),
    sa.Column("result", sa.Text),
    sa.Column("replica", sa.String(32)),
    sa.Column("webhook", sa.Text),
    sa.Column("delivery", sa.Text),
    # It finds the unfinished jobs, and serves every listing without a visit to the table.
    sa.Index("jobs_by_group", "status", "owner", "task", "id", "expires_at"),
    sa.Index("jobs_by_expiry", "expires_at"),
    sa.Index("jobs_by_idempotency_key", "owner", "idempotency_key", unique=True),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("owner", sa.String(64), nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("idempotency_key", sa.String(255)),
    sa.Column("fingerprint", sa.String(64)),
    sa.Column("expires_at", sa.Double),
    sa.Index("datasets_by_owner", "owner", "id"),
    sa.Index("datasets_by_expiry", "expires_at"),
    sa.Index("datasets_by_idempotency_key", "owner", "idempotency_key", unique=True),
)

EXPIRING = (jobs, datasets)  # the tables whose rows have an owner, parts and an expiry

models = sa.Table(
    "models",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("owner", sa.String(64), nullable=False),
    sa.Column("name", sa.String(100), nullable=False),
    sa.Column("current", sa.Integer, nullable=False),
    sa.Column("latest", sa.Integer, nullable=False),  # so that no number is given twice
    sa.Index("models_by_name", "owner", "name", unique=True),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("model", sa.String(32), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("previous", sa.Integer),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("job", sa.String(32)),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("facts", sa.Text, nullable=False),
    sa.Column("idempotency_key", sa.String(255)),
    sa.Column("fingerprint", sa.String(64)),
    sa.Index("versions_by_number", "model", "number", unique=True),
)

# The `owner` in each named tenant's rows, which never changes. It is the tenant's name, unless the
# tenant began with what an unnamed key had stored: such a key's owner is its hash.
tenants = sa.Table(
    "tenants",
    metadata,
    sa.Column("name", sa.String(63), primary_key=True),
    sa.Column("owner", sa.String(64), nullable=False),
)

# The named files of each holder: a job, a dataset or a version. A blob goes with its last holder.
parts = sa.Table(
    "parts",
    metadata,
    sa.Column("holder", sa.String(32), primary_key=True),
    sa.Column("name", sa.String(128), primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("blob", sa.String(32)),
    sa.Column("content", sa.LargeBinary),
    sa.Index("parts_by_blob", "blob"),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("task", sa.String(32), nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("finished_at", sa.Double, nullable=False),
    sa.Column("arrays", sa.Text),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("receiver", sa.String(32), nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Index("outbox_by_due_time", "due_at", "receiver"),
)

# Each live server has a row with its latest heartbeat.
replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),
)

# The only row holds the database's id. A paired storage holds the same id.
identity = sa.Table(
    "identity",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("paired", sa.Boolean, nullable=False),
)


def is_alive(table: sa.Table) -> sa.ColumnElement[bool]:
    """Whether a holder is unexpired at the time that is bound as `now`."""
    return table.c.expires_at.is_(None) | (table.c.expires_at >= sa.bindparam("now"))
