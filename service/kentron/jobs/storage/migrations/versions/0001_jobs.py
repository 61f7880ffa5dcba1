"""Jobs, datasets and their parts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "jobs",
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
        sa.Index("jobs_by_status", "status", "id"),
        sa.Index("jobs_by_expiry", "expires_at"),
        sa.Index("jobs_by_idempotency_key", "owner", "idempotency_key", unique=True),
    )
    op.create_table(
        "datasets",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("owner", sa.String(64), nullable=False),
        sa.Column("description", sa.Text, nullable=False),
    )
    op.create_table(
        "parts",
        sa.Column("holder", sa.String(32), primary_key=True),
        sa.Column("name", sa.String(128), primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("blob", sa.String(32)),
        sa.Column("content", sa.LargeBinary),
        sa.Index("parts_by_blob", "blob"),
    )
