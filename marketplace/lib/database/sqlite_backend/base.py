"""The database wrapper. Django finds it here through the `ENGINE` setting."""

from collections.abc import Callable
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base, operations, schema
from django.db.models import Model

from marketplace.lib.database.lookup_cache import sqlite_cache
from marketplace.lib.database.sqlite_backend import write_lock


class SchemaEditor(schema.DatabaseSchemaEditor):
    def table_sql(self, model: type[Model]) -> tuple[str, list[Any]]:
        """A table with a composite key is stored in that key's order. Otherwise SQLite would store each key twice."""
        sql, values = super().table_sql(model)
        return (f"{sql} WITHOUT ROWID" if model._meta.is_composite_pk else sql), values


class Operations(operations.DatabaseOperations):
    compiler_module = "marketplace.lib.database.sqlite_backend.compiler"


class DatabaseWrapper(base.DatabaseWrapper):
    """While `defers_commits` is set, a transaction that ends stays open in SQLite, and the next one is a savepoint.

    Code that uses `atomic` sees no difference, except that its `on_commit` callbacks wait for `commit_deferred`.
    """

    SchemaEditorClass, ops_class = SchemaEditor, Operations

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.defers_commits = self.has_deferred_commit = self._has_lock = False
        self._deferred_callbacks: list[Any] = []

    def _run(self, sql: str) -> None:
        with self.wrap_database_errors:
            self.connection.execute(sql)

    @property
    def has_lost_deferred_commit(self) -> bool:
        """Some errors, such as a full disk, make SQLite roll back everything, and others make Django reconnect."""
        return self.has_deferred_commit and not (self.connection and self.connection.in_transaction)

    def _check_nothing_is_lost(self) -> None:
        if self.has_lost_deferred_commit:
            raise OperationalError("The transaction was rolled back.")

    def _set_autocommit(self, autocommit: bool) -> None:
        """The driver never starts a transaction by itself, and telling it so again would commit the open one."""
        if self.connection.isolation_level is not None:
            self.connection.isolation_level = None

    def _start_transaction_under_autocommit(self) -> None:
        if self.has_deferred_commit:
            self._check_nothing_is_lost()
            self._run("SAVEPOINT job")
            return
        with self.wrap_database_errors:
            write_lock.acquire(self.settings_dict["OPTIONS"]["timeout"])
        self._has_lock = True
        try:
            self._run("BEGIN IMMEDIATE")
        except BaseException:
            self._release_lock()
            raise
        sqlite_cache.for_this_thread.check_again()

    def _commit(self) -> None:
        if self.has_deferred_commit:
            self._run("RELEASE job")
        elif self.defers_commits:
            self.has_deferred_commit = True
        else:
            super()._commit()  # type: ignore[misc]
            self._release_lock()

    def _rollback(self) -> None:
        if not self.has_deferred_commit:
            super()._rollback()  # type: ignore[misc]
            self._release_lock()
        elif not self.has_lost_deferred_commit:
            self._run("ROLLBACK TO job")
            self._run("RELEASE job")

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self._release_lock()

    def _release_lock(self) -> None:
        if self._has_lock:
            self._has_lock = False
            write_lock.release()

    def on_commit(self, func: Callable[[], object], robust: bool = False) -> None:
        if self.has_deferred_commit and not self.in_atomic_block:
            self._deferred_callbacks.append((set(), func, True))
        else:
            super().on_commit(func, robust)

    def run_and_clear_commit_hooks(self) -> None:
        if self.has_deferred_commit:
            # They are marked as robust, so that one job's failing callback does not stop those of the others.
            self._deferred_callbacks += [(savepoints, func, True) for savepoints, func, _ in self.run_on_commit]
            self.run_on_commit = []
        else:
            super().run_and_clear_commit_hooks()

    def commit_deferred(self) -> None:
        """Commits what was deferred, and runs its callbacks. If this raises, call `drop_deferred`."""
        self.defers_commits = False
        if self.has_deferred_commit:
            self._check_nothing_is_lost()
            self._run("COMMIT")
            self._release_lock()
            self.has_deferred_commit, self.run_on_commit, self._deferred_callbacks = False, self._deferred_callbacks, []
            self.run_and_clear_commit_hooks()

    def drop_deferred(self) -> None:
        """Rolls back what was deferred. It reconnects, so that nothing read meanwhile stays in the look-up cache."""
        self.defers_commits, self.has_deferred_commit, self._deferred_callbacks = False, False, []
        self.rollback()
        self.close()
