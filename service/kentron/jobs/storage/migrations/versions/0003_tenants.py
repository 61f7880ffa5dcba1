"""Named tenants, datasets that expire and have idempotency keys, and indexes for listing."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "tenants",
        sa.Column("name", sa.String(63), primary_key=True),
        sa.Column("owner", sa.String(64), nullable=False),
    )
    op.add_column("datasets", sa.Column("idempotency_key", sa.String(255)))
    op.add_column("datasets", sa.Column("fingerprint", sa.String(64)))
    op.add_column("datasets", sa.Column("expires_at", sa.Double))
    op.create_index("datasets_by_owner", "datasets", ["owner", "id"])
    op.create_index("datasets_by_expiry", "datasets", ["expires_at"])
    op.create_index(
        "datasets_by_idempotency_key", "datasets", ["owner", "idempotency_key"], unique=True
    )
    # Dropping comes first because it takes PostgreSQL's strongest lock. Asking for that after the
    # slow build would invite a deadlock with running replicas.
    op.drop_index("jobs_by_status", "jobs")
    op.create_index("jobs_by_group", "jobs", ["status", "owner", "task", "id", "expires_at"])
