"""A stream whose labels come late, early, twice or never, and an audit of what the service made of it."""

import heapq
import itertools
import json
import random
import time
from collections import Counter

from tests.support.streams import make_rows

JOIN = {"join_on": "id", "label_timeout": "6s"}
TIMEOUT_RECORDS = 6000  # A record is a millisecond.
MOST_EARLY, MOST_LATE = 100, 1000  # In rows.


def endless_events(seed=0, keys=0):
    """Rows, their labels, and some garbage."""
    chance, due = random.Random(seed), []
    for number, row in enumerate(row for block in itertools.count() for row in make_rows(1000, block, keys)):
        label = {"id": number, "y": row.pop("y")} | ({"store": row["store"]} if keys else {})
        heapq.heappush(due, (number + MOST_EARLY, number, 0, row | {"id": number}))
        for copy in range(chance.choices([0, 1, 2], [3, 94, 3])[0]):
            heapq.heappush(due, (number + chance.randrange(MOST_LATE), number, 1 + copy, label))
        while due[0][0] < number:
            yield heapq.heappop(due)[-1]
        if number % 97 == 50:
            yield b'{"garbage": %d' % number


def is_label(value):
    return isinstance(value, dict) and "y" in value


def placing(model, label_topic=None, label_partitions=1):
    """For `send` and `Flow`. The times begin a day ago, so they are the same however fast records go."""
    start = int(time.time() - 86400) * 1000

    def place(index, value):
        where = {"topic": model.topic, "partition": index % model.partitions, "timestamp": start + index}
        if label_topic and is_label(value):
            where |= {"topic": label_topic, "partition": index % label_partitions}
        if isinstance(value, dict):
            where["key"] = b"key-%d" % value["id"]
            if "store" in value:
                where["partition"] = int(value["store"][1:]) % model.partitions
        return where

    return place


def predictions(model):
    return [(record.key(), json.loads(record.value())) for record in model.read("predictions")]


def audit(model, sent):
    """For each claim about an unkeyed model that has caught up, whether it holds."""
    rows = {value["id"]: at for at, value in enumerate(sent) if isinstance(value, dict) and "y" not in value}
    labels = Counter(value["id"] for value in sent if is_label(value))
    unlabelled = rows.keys() - labels.keys()
    overdue = {number for number in unlabelled if rows[number] < len(sent) - 2 * TIMEOUT_RECORDS}
    scored = [(value["id"], key) for key, value in predictions(model)]
    final, rejected, places = model.latest(), {"expired": [], "unmatched": [], "malformed": []}, Counter()
    for record in model.read("rejected"):
        headers = dict(record.headers())
        rejected[headers["reason"].decode()].append(record.value())
        places[headers["topic"], headers["partition"], headers["offset"]] += 1
    expired, unmatched = (
        [json.loads(each)["id"] for each in rejected[why]] for why in ("expired", "unmatched")
    )
    counts, early = final["labels"], labels.keys() - rows.keys()
    doubles = labels - Counter(labels.keys())
    return {
        "Each row has one prediction, under its key": sorted(scored)
        == [(n, b"key-%d" % n) for n in sorted(rows)],
        "Each row with a label is learned once": final["samples"] == len(rows) - len(unlabelled),
        "Each other row waits, or has expired in its time": overdue <= set(expired) <= unlabelled
        and (counts["expired"], counts["waiting"]) == (len(expired), len(unlabelled) - len(expired)),
        "Each other label waits for its row, or was rejected as a double": Counter(unmatched) == doubles
        and counts["unmatched"] == doubles.total() + len(early),
        "Each bad record is on the rejected topic once": set(places.values()) == {1}
        and sorted(rejected["malformed"]) == sorted(value for value in sent if isinstance(value, bytes)),
    }
