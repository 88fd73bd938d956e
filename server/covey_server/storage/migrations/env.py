"""Alembic runs this inside the transaction that `schema.migrate` was given."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="covey_alembic")
with context.begin_transaction():
    context.run_migrations()
