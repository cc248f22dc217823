"""An agent learns Gymnasium's Taxi. Needs `pip install 'gymnasium>=1.3'`."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium

from agentic.agent import Agent, GymEnvironment, Knowledge
from agentic.stores import SqliteStore

STANDS = ("red", "green", "yellow", "blue")


def make_agent(store):
    game = gymnasium.make("Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3")
    stand_at = dict(zip(game.unwrapped.locs, STANDS, strict=True))

    def decode(observation):
        row, column, passenger, destination = game.unwrapped.decode(observation)
        return {
            "cell": [row, column],
            "stand": stand_at.get((row, column)),
            "passenger": (*STANDS, "aboard")[passenger],
            "destination": STANDS[destination],
        }

    names = ["south", "north", "east", "west", "pick up", "drop off"]
    vocabulary = {"waiting_here": lambda s, _: s["passenger"] == s["stand"]}
    knowledge = Knowledge(store, vocabulary=vocabulary)
    knowledge.goal("fetched", lambda s: s["passenger"] == "aboard")
    knowledge.goal("delivered", lambda s: s["passenger"] == s["destination"], requires=["fetched"])
    knowledge.agenda.gate(
        "only at the destination", lambda s: s["stand"] == s["destination"], blocks=["drop off"]
    )
    env = GymEnvironment(game, names=names, decode=decode)
    return Agent(env, knowledge=knowledge, storage=store, key=lambda s: str(s["cell"]))


def main():
    with TemporaryDirectory() as folder, SqliteStore(path := Path(folder, "taxi.db")) as store:
        for seed in (1, 1, 1, 2, 3, 4):
            # Each agent is new, and knows only what the store holds.
            agent = make_agent(store)
            episode = agent.run(seed, steps=200, map="town")
            print(
                f"trip {seed}: {episode['steps']} steps, {episode['s1']} by System 1, "
                f"{' and '.join(reversed(episode['goals_done']))}"
            )
        print("replay: {ok} of {decisions} decisions confirmed".format(**agent.replay()))

        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("DELETE FROM records WHERE kind = 'decision' AND seq = 7")
        for n, reasons in agent.replay()["mismatches"]:
            print(f"after tampering, decision {n}: {reasons[0]}")


if __name__ == "__main__":
    main()
