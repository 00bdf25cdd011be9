"""`lungnodule models`."""

from typing import Annotated

from typer import Argument

from ..console import say, show_table


def command(
    model: Annotated[str | None, Argument(help="A model's name or folder, to show its whole card.")] = None,
) -> None:
    """List every model, or show one model's card."""
    from ...models.catalog import DEFAULTS, cards, find_card, user_folder

    if model:
        card = find_card(model)
        # The digest of the patients that it learned from is for `evaluate`, and unreadable.
        say(card.model_dump_json(indent=2, exclude={"training": {"seen"}}))
        return
    rows = [(card.stage, card.name + " *" * (card.name == DEFAULTS[card.stage]), card.summary) for card in cards()]
    show_table(["stage", "name", "what it is"], rows)
    say(f"\n* the default. Your own models are listed from {user_folder()}")
