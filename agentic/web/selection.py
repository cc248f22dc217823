"""`Selection`: the ticked requests, which are decided together once that is confirmed."""

from collections.abc import Mapping

from agentic.web.cards import Card


class Selection:
    def __init__(self, action: str, cards: list[Card], form: Mapping[str, str]) -> None:
        ticked = [card for card in cards if card.is_selected]
        self.action = action
        self.cards = [card for card in ticked if action in card.request.actions]
        self.left_out = len(ticked) - len(self.cards)
        # A confirmation covers only the requests that it listed.
        self.ids = ",".join(sorted(card.request.id for card in self.cards))
        is_pressed = form["do"].endswith(":confirmed")
        self.is_confirmed = is_pressed and bool(self.cards) and form.get("confirmed") == self.ids
        notes = {card.note for card in self.cards} - {""}
        self.reason = form.get("reason", notes.pop() if len(notes) == 1 else "")
