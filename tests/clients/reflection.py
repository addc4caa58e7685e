"""What SQLAlchemy learns of schema.sql, and what it and pandas do with tables of their own."""

import pandas
import sqlalchemy as sa
from sqlalchemy import orm


class Base(orm.DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    email: orm.Mapped[str] = orm.mapped_column(sa.String(40), unique=True, index=True, comment="Lower case.")
    settings: orm.Mapped[dict | None] = orm.mapped_column(sa.JSON)


def inspect(engine: sa.Engine) -> None:
    inspector = sa.inspect(engine)
    print([schema for schema in inspector.get_schema_names() if not schema.startswith("mz_")])
    for kind in "table", "view", "materialized_view", "sequence", "temp_table":
        print(kind, sorted(getattr(inspector, f"get_{kind}_names")()))
    print(inspector.get_enums(), inspector.get_domains(), inspector.has_table("missing"))
    parts = "columns pk_constraint foreign_keys indexes unique_constraints check_constraints table_comment"
    for schema, table in (None, "item"), (None, "sale"), ("archive", "item"), (None, "cheap"), (None, "stocked"):
        for part in parts.split():
            print(schema, table, part, getattr(inspector, f"get_{part}")(table, schema))
    metadata = sa.MetaData()
    metadata.reflect(engine)
    print(sa.schema.CreateTable(metadata.tables["item"]).compile(engine))


def use_models(engine: sa.Engine) -> None:
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all([Account(email="a@example.com", settings={"dark": True}), Account(email="b@example.com")])
        session.commit()
        try:
            with session.begin_nested():
                session.add(Account(email="a@example.com"))
        except sa.exc.IntegrityError as error:
            print(error.orig.diag.message_primary)
        session.get_one(Account, 2).settings = {}
        print([(it.id, it.email, it.settings) for it in session.scalars(sa.select(Account).order_by(Account.id))])
    Base.metadata.drop_all(engine)


def use_frames(engine: sa.Engine) -> None:
    days = pandas.to_datetime(["2024-01-01", "2024-01-02"])
    frame = pandas.DataFrame({"n": [1, 2], "x": [0.5, None], "s": ["a", None], "b": [True, False], "at": days})
    for mode in "replace", "replace", "append":
        frame.to_sql("frame", engine, if_exists=mode)
    table = pandas.read_sql("frame", engine).sort_values("n", ignore_index=True)
    print(table, table.dtypes, pandas.read_sql("SELECT s, sum(n) FROM frame GROUP BY s ORDER BY s", engine))


for driver in "psycopg", "psycopg2":
    engine = sa.create_engine(f"postgresql+{driver}://")
    for step in inspect, use_models, use_frames:
        step(engine)
