"""The database's tables. A change here needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),  # sorts by time of creation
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
    sa.Column("replica", sa.String(32)),  # the server that is seeing it through
    sa.Index("jobs_by_status", "status", "id"),
    sa.Index("jobs_by_expiry", "expires_at"),
    sa.Index("jobs_by_idempotency_key", "owner", "idempotency_key", unique=True),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("owner", sa.String(64), nullable=False),
    sa.Column("description", sa.Text, nullable=False),
)

# What jobs and datasets hold. Holders may share a blob, which goes with the last of them.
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

# The servers that are alive. Each raises its `beats`, and says how far its jobs have come.
replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),
)

# One row. The storage holds the same id, once the two are paired.
identity = sa.Table(
    "identity",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("paired", sa.Boolean, nullable=False),
)
