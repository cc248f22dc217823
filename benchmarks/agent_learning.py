"""Mean steps per episode as the agent meets a map three times, and then a new one."""

from statistics import mean

import agentic.agent as ours
from benchmarks._worlds import CAP, lessons, make_agent, worlds
from benchmarks.harness import Figure, require

COLUMNS = ("1st", "2nd", "3rd", "New map")
TARGETS = {"crafting": (90, 30, 19, 45), "Taxi": (55, 20, 13.5, 45), "rainy Taxi": (65, 35, 25, 55)}


def measure(rounds):
    """The figures are deterministic, so one round is enough."""
    for name, world in worlds().items():
        for keyed in (True, False):
            label, rows = name if keyed else f"{name} without `key=`", []
            for seed in world.seeds:
                agent = make_agent(ours, ours.Outcome, world, keyed=keyed)
                rows.append([agent.run(played, CAP) for played in lessons(seed)])
                require(not agent.replay()["mismatches"], "every decision to replay")
            columns = zip(COLUMNS, zip(*rows, strict=True), TARGETS[name], strict=True)
            for column, episodes, target in columns:
                steps = mean(episode["steps"] if episode["done"] else CAP for episode in episodes)
                yield Figure(label, steps, at_most=target, column=column)
            unsolved = mean(not episode["done"] for row in rows for episode in row)
            yield Figure(label, 100 * unsolved, "%", 5, column="Unsolved")
