"""Small worlds for the agent's tests."""

import random

from agentic.agent import Agent, Knowledge, Outcome


class Scripted:
    """Offers `offered` and refuses when `refuses(state, action)`. Other steps count up `n`."""

    def __init__(self, offered, refuses=lambda state, action: False, **fields):
        self.offered, self.refuses, self.fields = offered, refuses, fields
        self.taken = []

    def reset(self, seed):
        self.state = {"n": 0, **self.fields}
        return dict(self.state)

    def actions(self, state):
        return list(self.offered)

    def step(self, action):
        self.taken.append(action)
        if self.refuses(self.state, action):
            return Outcome(dict(self.state), accepted=False)
        self.state["n"] += 1
        return Outcome(dict(self.state))


class Vault:
    """Rooms joined at random. The vault opens to both keys. The state is nested, with a clock."""

    def reset(self, seed):
        draw = random.Random(seed)
        rooms = [f"room {n}" for n in range(14)]
        draw.shuffle(rooms)
        self.doors = {room: [] for room in rooms}
        pairs = [(room, draw.choice(rooms[:n])) for n, room in enumerate(rooms) if n]
        for a, b in pairs + [draw.sample(rooms, 2) for _ in range(3)]:
            if b not in self.doors[a]:
                self.doors[a].append(b)
                self.doors[b].append(a)
        self.holds = dict(zip(draw.sample(rooms[1:], 3), ("brass", "iron", "vault"), strict=True))
        self.room, self.bag, self.turn = rooms[0], [], 0
        return self.state()

    def state(self):
        view = {"room": self.room, "holds": self.holds.get(self.room)}
        return {"view": view, "bag": sorted(self.bag), "turn": self.turn}

    def actions(self, state):
        doors = [("go", room) for room in self.doors[state["view"]["room"]]]
        return [*doors, *({"name": "take", "item": item} for item in ("brass", "iron")), "open"]

    def step(self, action):
        here = self.holds.get(self.room)
        if isinstance(action, tuple):
            self.room = action[1]
        elif action == "open" and here == "vault" and len(self.bag) == 2:
            self.bag.append("gold")
        elif action != "open" and action["item"] == here and here not in self.bag:
            self.bag.append(here)
        else:
            return Outcome(self.state(), accepted=False)
        self.turn += 1
        return Outcome(self.state(), done="gold" in self.bag)

    @staticmethod
    def key(state):
        return state["view"]["room"]

    @staticmethod
    def knowledge(path=None):
        vocabulary = {
            "in_reach": lambda s, a: a["item"] == s["view"]["holds"] and a["item"] not in s["bag"],
            "at_vault": lambda s, a: s["view"]["holds"] == "vault",
            "keys": lambda s, a: len(s["bag"]),
        }
        return (
            Knowledge(path, vocabulary=vocabulary)
            .goal("brass", lambda s: "brass" in s["bag"])
            .goal("iron", lambda s: "iron" in s["bag"])
            .goal("gold", lambda s: "gold" in s["bag"], requires=["brass", "iron"])
        )


class Depot:
    """A floor whose shelves are moved between episodes. The state is `[x, y, sign, has parcel]`."""

    SIZE = 7
    MOVES = (("up", 0, -1), ("down", 0, 1), ("left", -1, 0), ("right", 1, 0))

    def __init__(self, offers_all=False):
        self.offers_all = offers_all
        self.gap, self.parcel = 1, (5, 1)

    def reset(self, seed):
        self.at, self.has = (0, 0), False
        return self.state()

    def state(self):
        return [*self.at, {self.parcel: "parcel", (0, 5): "dock"}.get(self.at, ""), self.has]

    def free(self):
        cells = {name: (self.at[0] + dx, self.at[1] + dy) for name, dx, dy in self.MOVES}
        return {
            name: (x, y)
            for name, (x, y) in cells.items()
            if 0 <= x < self.SIZE and 0 <= y < self.SIZE and (x != 3 or y == self.gap)
        }

    def actions(self, state):
        return [*([move[0] for move in self.MOVES] if self.offers_all else self.free()), "lift"]

    def step(self, action):
        if action in self.free():
            self.at = self.free()[action]
        elif action == "lift" and self.at == self.parcel and not self.has:
            self.has = True
        else:
            return Outcome(self.state(), accepted=False)
        return Outcome(self.state(), done=self.has and self.at == (0, 5))

    def fewest_steps(self):
        x, y = self.parcel
        return 2 * x + self.gap + 2 * abs(y - self.gap) + abs(5 - self.gap) + 1

    @staticmethod
    def key(state):
        return f"{state[0]},{state[1]}"

    @staticmethod
    def knowledge(has_vocabulary=True):
        vocabulary = {"liftable": lambda s, a: s[2] == "parcel" and not s[3]}
        knowledge = Knowledge(vocabulary=vocabulary if has_vocabulary else None)
        knowledge.goal("lifted", lambda s: s[3])
        return knowledge.goal("docked", lambda s: s[3] and s[2] == "dock", requires=["lifted"])


class Ring:
    """States are bare numbers or bare text, and what each action does is drawn at random."""

    def __init__(self, label):
        self.label = label

    def reset(self, seed):
        draw = random.Random(seed)
        self.next = {n: {"a": (n + 1) % 20, "b": draw.randrange(15), "c": 0} for n in range(20)}
        self.n = 0
        return self.label(0)

    def actions(self, state):
        return ["a", "b", "c"]

    def step(self, action):
        self.n = self.next[self.n][action]
        return Outcome(self.label(self.n), done=self.n == 19)


class Workshop:
    """Counters: three planks make a frame, and two frames finish the job."""

    def reset(self, seed):
        self.state = {"at": 0, "station": "", "stock": {"plank": 0, "frame": 0}}
        self.stations = dict(
            zip(random.Random(seed).sample(range(1, 8), 2), ("saw", "bench"), strict=True)
        )
        return self.state

    def actions(self, state):
        return ["cut", "join", *["on"] * (state["at"] < 7), *["back"] * (state["at"] > 0)]

    def step(self, action):
        state, stock = self.state, self.state["stock"]
        if action in ("on", "back"):
            state["at"] += 1 if action == "on" else -1
            state["station"] = self.stations.get(state["at"], "")
        elif action == "cut" and state["station"] == "saw":
            stock["plank"] += 1
        elif action == "join" and state["station"] == "bench" and stock["plank"] >= 3:
            stock.update(plank=stock["plank"] - 3, frame=stock["frame"] + 1)
        else:
            return Outcome(state, accepted=False)
        return Outcome(state, done=stock["frame"] == 2)

    @staticmethod
    def key(state):
        return str(state["at"])

    @staticmethod
    def knowledge():
        vocabulary = {
            "station": lambda s, a: s["station"],
            "enough": lambda s, a: s["stock"]["plank"] >= 3,
        }
        return Knowledge(vocabulary=vocabulary).goal("job", lambda s: s["stock"]["frame"] >= 2)


def agent_in(world, keyed=True, knowledge=None, **options):
    key = world.key if keyed else None
    return Agent(world, knowledge=knowledge or world.knowledge(), key=key, **options)
