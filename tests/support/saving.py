"""A store whose commits go to a table, as they would to a compacted topic."""

from stream_lr.state.format import Head
from stream_lr.state.restoring import Saved, read_saved
from stream_lr.state.store import Store


class Topic:
    def __init__(self, table=()):
        self.table = dict(table)  # The live records.

    def open(self, settings):
        saved = read_saved(self.table) if self.table else Saved.blank(Head())
        self.head, self.store = saved.head, Store(saved, settings, "test")
        return self.store.models

    def commit(self, **how):
        records = self.store.commit(self.head, **how)
        for key, value in records:
            if value is None:
                del self.table[key]
            else:
                self.table[key] = value
        return records

    def size(self, prefix=b""):
        return sum(len(key) + len(value) for key, value in self.table.items() if key.startswith(prefix))


def compacted(driver, topic, earlier=()):
    """What compaction would leave of one of a driver's topics."""
    table = dict(earlier) | {key: value for key, value, _ in driver.read(topic)}
    return {key: value for key, value in table.items() if value is not None}
