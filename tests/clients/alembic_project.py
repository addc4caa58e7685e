"""Alembic's operations, and whether it then finds the database to be as the models say."""

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations

models = sa.MetaData()
sa.Table("team", models, sa.Column("id", sa.Integer, sa.Identity(), primary_key=True))
sa.Table(
    "player",
    models,
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("nick", sa.Text, nullable=False),
    sa.Column("team", sa.ForeignKey("team.id", name="plays_in", ondelete="SET NULL")),
    sa.Index("one_nick", "nick", unique=True, postgresql_where=sa.text("team IS NOT NULL")),
)

with sa.create_engine("postgresql+psycopg://").begin() as connection:
    ours = {"include_name": lambda name, kind, _: kind != "table" or name in models.tables}
    context = MigrationContext.configure(connection, opts=ours)
    op = Operations(context)
    op.create_table("team", sa.Column("id", sa.Integer, sa.Identity(), primary_key=True))
    op.create_table("player", sa.Column("id", sa.Integer, primary_key=True), sa.Column("name", sa.String(9)))
    op.execute("INSERT INTO team DEFAULT VALUES; INSERT INTO player (name) VALUES ('ada')")
    print(len(compare_metadata(context, models)))
    op.alter_column("player", "id", type_=sa.BigInteger)
    op.alter_column("player", "name", new_column_name="nick", type_=sa.Text, nullable=False)
    op.add_column("player", sa.Column("team", sa.Integer))
    op.execute("UPDATE player SET team = 1")
    op.create_foreign_key("plays_in", "player", "team", ["team"], ["id"], ondelete="SET NULL")
    op.create_index("one_nick", "player", ["nick"], unique=True, postgresql_where=sa.text("team IS NOT NULL"))
    print(compare_metadata(context, models))
    op.execute("DELETE FROM team")
    print(connection.execute(sa.text("TABLE player")).all())
    op.drop_constraint("plays_in", "player")
    op.drop_table("team")
    print(len(compare_metadata(context, models)))
