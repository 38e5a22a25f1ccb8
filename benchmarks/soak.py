"""Kill and freeze the service and its brokers while rows flow, then check that each counted once.

Run from the repository's root, with the test extras installed: python -m benchmarks.soak --faults 100
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from deploy.kafka.broker import missing_tools
from tests.support.broker import own_broker, own_cluster
from tests.support.crashes import join_through, learn_through
from tests.support.faults import Faults
from tests.support.processes import Deployment

REPLICATED = {"default.replication.factor": 3, "min.insync.replicas": 2}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="chooses the moments of the faults")
    parser.add_argument("--rate", type=int, default=2000, help="records sent a second")
    parser.add_argument(
        "--join",
        type=int,
        metavar="PARTITIONS",
        help="labels come late, on a topic of so many partitions, or with 0 among the rows",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--cluster", action="store_true", help="start three brokers, and harm them too")
    where.add_argument("--bootstrap-servers", help="a broker to use; by default one is started")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder, to keep the logs in")
    options = parser.parse_args()

    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        folder.mkdir(exist_ok=True)
        servers, brokers = options.bootstrap_servers, []
        if not servers and (advice := missing_tools()):
            sys.exit(advice)
        if options.cluster:
            brokers = stack.enter_context(own_cluster(folder, properties=REPLICATED))
            servers = ",".join(broker.bootstrap_servers for broker in brokers)
        servers = servers or stack.enter_context(own_broker(folder)).bootstrap_servers
        model = stack.enter_context(Deployment(servers, folder))
        faults = Faults(options.faults, options.seed, freezes=True, brokers=brokers, on_fault=report)
        if options.join is None:
            result = learn_through(faults, model, folder, options.rate)
        else:
            result = join_through(faults, model, options.join, options.rate)

    print(
        f"{counted(faults.done)} in {time.monotonic() - started:.0f} s; {result.records:,} records, "
        f"{result.garbage:,} of them garbage; {result.versions:,} versions published; "
        f"{result.aborted:,} state records left behind by aborted transactions. "
        f"After a takeover, a reader waited up to {faults.longest_wait:.1f} s for a message."
    )
    for claim, holds in result.checks.items():
        print(f"{claim}: {'yes' if holds else 'NO'}")
    return 0 if all(result.checks.values()) else 1


def counted(done: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in sorted(done.items()))


def report(done: Counter[str]) -> None:
    print(f"Fault {done.total():,}: {counted(done)}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
