"""Which new keys get a model. Each does with its first usable row, so that bad rows cannot use up the cap."""

from collections.abc import Collection

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.features.encoder import Encoder
from stream_lr.rows.batch import Reason, Refusal
from stream_lr.rows.columns import Rows
from stream_lr.settings.model import ModelSettings


def admit(
    rows: Rows, groups: dict[str, Ints], known: Collection[str | None], settings: ModelSettings
) -> tuple[list[str], list[Refusal]]:
    """The keys to add, in order, and the rows that no model takes. Their groups lose those rows."""
    cap, waiting = settings.max_keys, [key for key in groups if key not in known]
    if not waiting:
        return [], []
    room, left = max(0, cap - len(known)), np.zeros(len(rows), np.bool_)
    theirs = np.concatenate([groups[key] for key in waiting])
    left[theirs] = True
    faults = Encoder(settings).sift(rows, np.flatnonzero(left)) if room else []
    owners = np.empty(len(rows), np.int64)
    owners[theirs] = np.repeat(np.arange(len(waiting)), [len(groups[key]) for key in waiting])
    usable = left.copy()
    for fault in faults:
        usable[fault.rows] = False
    firsts = np.flatnonzero(usable)[np.unique(owners[usable], return_index=True)[1]]
    full_at, added = len(rows) * bool(room), []
    for first in np.sort(firsts)[:room].tolist():  # By row, however they were batched.
        added.append(key := waiting[owners[first]])
        groups[key] = groups[key][groups[key] >= first]
        left[groups[key]] = False
        full_at = first if len(added) == room else full_at
    cure = "raise --max-keys" + ("" if settings.key_ttl else ", or retire quiet keys with --key-ttl")
    detail = f"{settings.model_per!r} already has {cap:,} models; {cure}"
    return added, [
        *(fault._replace(rows=fault.rows[left[fault.rows] & (fault.rows < full_at)]) for fault in faults),
        Refusal(full_at + np.flatnonzero(left[full_at:]), Reason.TOO_MANY_KEYS, lambda _: detail),
    ]
