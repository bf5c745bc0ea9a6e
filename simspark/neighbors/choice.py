"""What was learned from the input, as the manifest records it, and when a later night may keep it."""

from typing import NotRequired, TypedDict

from simspark.errors import InputError
from simspark.neighbors.options import NeighborsOptions

Setting = dict[str, str | float]

_MOST_GROWTH = 2  # of the input, or shrinking, before a choice is tested again
_TUNED_FOR = (
    "id",
    "over",
    "value",
    "time",
    "action",
    "predict",
    "group",
    "k",
    "pool",
    "min_support",
    "half_life",
    "max_per_user",
)


class Choice(TypedDict):
    setting: Setting  # the options to search with
    reason: str
    summary: str
    tuned_for: NotRequired[dict[str, object]]
    tuned_on_ratings: NotRequired[int]
    tuned_on_share: NotRequired[float]
    at: NotRequired[int]
    test_users: NotRequired[int]
    settings_tried: NotRequired[int]
    rivals: NotRequired[list[dict[str, object]]]
    recipe: NotRequired[dict[str, object]]  # of `next`


def tuned_for(options: NeighborsOptions) -> dict[str, object]:
    given = {name: getattr(options, name) for name in _TUNED_FOR if options.given(name)}
    return given | {"measure": options.chosen.name}


def earlier_choice(options: NeighborsOptions) -> Choice | None:
    """That of the previous output, if it was tuned for the same options."""
    if not options.previous:
        return None
    if not hasattr(options.previous, "manifest"):
        raise InputError("previous must be a published output: its path, or what simspark.load returns.")
    choice = options.previous.manifest.get("choice", {})
    return choice if choice.get("tuned_for") == tuned_for(options) else None


def still_holds(earlier: Choice, events: int) -> bool:
    return 1 / _MOST_GROWTH < events / earlier["tuned_on_ratings"] < _MOST_GROWTH


def reused(earlier: Choice, kept: str) -> Choice:
    summary = (
        f"{kept}, which it chose on an input of {earlier['tuned_on_ratings']:,} events. "
        "It tunes again when that has doubled or halved."
    )
    return earlier | {"reason": "reused", "summary": summary}
