"""Django's own migrations, the changes that a project's migrations make, and its ORM."""

import django
from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import IntegrityError, connection, migrations, models, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import F, Q
from django.db.models.functions import Lower

APPS = [f"django.contrib.{app}" for app in ("contenttypes", "auth", "sessions", "sites", "flatpages", "redirects")]
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "freshet"}}, INSTALLED_APPS=APPS
)
django.setup()
call_command("migrate", verbosity=0)
state = MigrationLoader(connection).project_state()


def migrate(*operations: migrations.operations.base.Operation) -> None:
    global state
    migration = migrations.Migration("next", "shop")
    migration.operations = operations
    with connection.schema_editor() as editor:
        state = migration.apply(state, editor)


def refused(**values: object) -> None:
    try:
        with transaction.atomic():
            state.apps.get_model("shop", "Book").objects.create(**values)
    except IntegrityError as error:
        print(error.__cause__.diag.message_primary)


key = ("id", models.AutoField(primary_key=True))
migrate(
    migrations.CreateModel("Author", [key, ("name", models.CharField(max_length=20, unique=True))]),
    migrations.CreateModel(
        "Book", [key, ("title", models.TextField(db_index=True)), ("price", models.IntegerField(default=1))]
    ),
)
migrate(migrations.AddField("Book", "author", models.ForeignKey("shop.Author", models.CASCADE, null=True)))
author = state.apps.get_model("shop", "Author").objects.create(id=7, name="Ada")
state.apps.get_model("shop", "Book").objects.create(title="Notes", author_id=author.id)
doubled = models.GeneratedField(expression=F("price") * 2, output_field=models.IntegerField(), db_persist=True)
migrate(
    migrations.AlterField("Author", "id", models.BigAutoField(primary_key=True)),
    migrations.AlterField("Author", "name", models.TextField(unique=True)),
    migrations.AddField("Book", "doubled", doubled),
    migrations.AddConstraint(
        "Book", models.UniqueConstraint(Lower("title"), condition=Q(price__gt=0), name="one_title")
    ),
    migrations.AddIndex("Book", models.Index(fields=["-price"], condition=Q(author=None), name="anonymous")),
    migrations.RenameField("Book", "author", "writer"),
)
migrate(migrations.RenameModel("Author", "Writer"))
refused(title="NOTES")
refused(title="Other", writer_id=8)

Writer, Book = (state.apps.get_model("shop", name) for name in ("Writer", "Book"))
with connection.cursor() as cursor:
    for statement in connection.ops.sequence_reset_sql(no_style(), [Writer]):
        cursor.execute(statement)
    print(connection.introspection.get_relations(cursor, "shop_book"))
    for name, found in sorted(connection.introspection.get_constraints(cursor, "shop_book").items()):
        print(name, found["columns"], found["unique"], found["foreign_key"])
print(Writer.objects.create(name="Bob").id, list(Book.objects.values_list("writer__name", "doubled").iterator()))
print(Writer.objects.filter(name="Ada").delete())
migrate(migrations.RemoveField("Book", "writer"), migrations.DeleteModel("Writer"), migrations.DeleteModel("Book"))
call_command("flush", interactive=False, verbosity=0)
call_command("migrate", "auth", "zero", verbosity=0)
print([name for name in sorted(connection.introspection.table_names()) if name.startswith(("auth", "django", "shop"))])
