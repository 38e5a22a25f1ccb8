"""Kill the service again and again while rows flow, then check that each counted once.

Run from the repository's root, with the test extras installed: python -m benchmarks.soak --kills 100
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from deploy.kafka.broker import Broker, missing_tools
from tests.support.crashes import kill_a_join, kill_repeatedly
from tests.support.processes import Deployment


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="chooses the moments of the kills")
    parser.add_argument("--rate", type=int, default=2000, help="records sent a second")
    parser.add_argument(
        "--join",
        type=int,
        metavar="PARTITIONS",
        help="labels come late, on a topic of so many partitions, or with 0 among the rows",
    )
    parser.add_argument("--bootstrap-servers", help="a broker to use; by default one is started")
    options = parser.parse_args()

    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        if not (servers := options.bootstrap_servers):
            if advice := missing_tools():
                sys.exit(advice)
            broker = Broker(folder)
            stack.callback(broker.kill)
            broker.start()
            servers = broker.bootstrap_servers
        model = stack.enter_context(Deployment(servers, folder))
        if options.join is None:
            result = kill_repeatedly(model, folder, options.kills, options.seed, options.rate, report)
        else:
            result = kill_a_join(model, options.kills, options.seed, options.join, options.rate, report)

    print(
        f"{options.kills} kills in {time.monotonic() - started:.0f} s; {result.records:,} records, "
        f"{result.garbage:,} of them garbage; {result.versions:,} versions published; "
        f"{result.aborted:,} state records left behind by killed transactions."
    )
    for claim, holds in result.checks.items():
        print(f"{claim}: {'yes' if holds else 'NO'}")
    return 0 if all(result.checks.values()) else 1


def report(kills: int) -> None:
    print(f"Kill {kills}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
