"""Alembic's entry point. store/database.py supplies the connection and its transaction."""

from alembic import context

given = context.config.attributes
context.configure(
    connection=given["connection"], on_version_apply=given.get("after_step"), render_as_batch=True
)
context.run_migrations()
