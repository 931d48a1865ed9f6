"""Runs the migrations on the connection that `Database` passes to Alembic."""

from alembic import context

from freshrl.storage.database import get_version_table

connection = context.config.attributes["connection"]
context.configure(connection=connection, transactional_ddl=True, version_table=get_version_table(connection))
with context.begin_transaction():
    context.run_migrations()
