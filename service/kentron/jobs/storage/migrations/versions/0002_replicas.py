"""Replicas, and the pairing of a database with its storage."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("replica", sa.String(32)))
    op.create_table(
        "replicas",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("beats", sa.BigInteger, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
    )
    identity = op.create_table(
        "identity",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("paired", sa.Boolean, nullable=False),
    )
    op.bulk_insert(identity, [{"id": secrets.token_hex(16), "paired": False}])
