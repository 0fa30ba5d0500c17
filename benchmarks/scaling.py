"""More workers: on one machine, under TLS, over a slow link, and projected to more hosts."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import product

from chaos.network import Network
from timing import Row, Settings, race, scratch
from trainers import Hosts, Run
from training import TRAINERS
from workloads import Workload

SLOW_LINK_BITS = 10**9
# The network of the projection.
LINK_BITS = 25 * 10**9
LATENCY_SECONDS = 30e-6
HOSTS = (8, 16, 32, 64, 128, 256)


def strong_and_weak(
    settings: Settings, base: Workload, counts: Sequence[int], hosts: Hosts | None = None
) -> Iterator[Row]:
    """Workers of one thread. Strong scaling keeps the rows, and weak gives each worker as many."""
    with ExitStack() as stack:
        runs = {}
        for factor in counts:
            workload, folder = (
                replace(base, rows=base.rows * factor),
                stack.enter_context(scratch()),
            )
            workload.save(folder)
            for workers, trainer in product(counts if factor == 1 else [factor], TRAINERS[:2]):
                runs[factor, workers, trainer] = partial(
                    Run(trainer, workers, 1).train, workload, folder, hosts
                )
        outcomes = settings.take_turns(runs)
    for kind, workers in product(("strong", "weak"), counts):
        factor = workers if kind == "weak" else 1
        seconds = {
            name: [one.seconds for one in outcomes[factor, workers, name]] for name in TRAINERS[:2]
        }
        yield from race(seconds, scaling=kind, workers=workers, rows=base.rows * factor)


def shortened(settings: Settings, name: str) -> Workload:
    whole = settings.workload(name)
    return replace(whole, rows=whole.rows // 4, rounds=whole.rounds // 5)


def scaling(settings: Settings) -> Iterator[Row]:
    return strong_and_weak(settings, shortened(settings, "tall"), [1, *settings.workers])


def slow_link(settings: Settings) -> Iterator[Row]:
    """Two network namespaces. The limit is the time that the link needs for treering's bytes."""
    with closing(Network(2)) as network:
        network.limit(SLOW_LINK_BITS)
        hosts = Hosts([network.enter(0), network.enter(1)], network.address(0))
        for name in settings.among("tall", "wide"):
            base = shortened(settings, name)
            for row in strong_and_weak(settings, base, [1, 2], hosts):
                if (row["contender"], row["workers"]) == ("treering", 2):
                    sent = profile_of_two(settings, replace(base, rows=row["rows"]))["bytes_sent"]
                    row["link_limit_seconds"] = sent * 8 / SLOW_LINK_BITS
                yield {"workload": name} | row


def encryption(settings: Settings) -> Iterator[Row]:
    """Two workers over TCP on loopback. The ratio is over the time without TLS."""
    run = Run("treering", 2, max(1, settings.cores // 2))
    for name in settings.among("tall", "wide"):
        workload, runs = settings.workload(name), {}
        with scratch() as folder:
            workload.save(folder)
            for contender, setting in (("treering, unencrypted", "off"), ("treering", "on")):
                variables = {"TREERING_TRANSPORT": "tcp", "TREERING_ENCRYPTION": setting}
                runs[contender] = partial(run.train, workload, folder, Hosts(variables=variables))
            outcomes = settings.take_turns(runs)
        seconds = {key: [one.seconds for one in each] for key, each in outcomes.items()}
        yield from race(seconds, workload=name)


def profile_of_two(settings: Settings, workload: Workload) -> Row:
    with scratch() as folder:
        workload.save(folder)
        return Run("treering", 2, max(1, settings.cores // 2)).profile(
            workload, folder, settings.build
        )


def projection(settings: Settings) -> Iterator[Row]:
    """Not measured: each host gets the workload's rows, and a round is its parts added up.

    Computing, bytes and collectives are those of two workers here. A reduce-scatter sends
    (p - 1)/p of its buffer, and each collective takes log2(p) latencies. That leaves out the
    overlap of sending with building, and also stragglers, congestion and bins that fill up.
    """
    for name in settings.among("tall", "wide", "sparse"):
        whole = settings.workload(name)
        workload = replace(whole, rows=2 * whole.rows, rounds=whole.rounds // 5)
        measured = profile_of_two(settings, workload)
        rounds = measured["seconds"] - measured["set_up"] - measured["waited"]
        computing, sent, calls = (
            total / workload.rounds for total in (rounds, measured["bytes_sent"], measured["calls"])
        )
        for hosts in HOSTS:
            network = 2 * sent * (hosts - 1) / hosts * 8 / LINK_BITS
            network += calls * math.log2(hosts) * LATENCY_SECONDS
            yield {
                "workload": name,
                "measured_seconds": computing,
                "measured_megabytes": sent / 1e6,
                "measured_collectives": calls,
                "hosts": hosts,
                "projected_seconds": computing + network,
                "projected_efficiency": computing / (computing + network),
            }
