"""The short sentence for an end user, and the words of it that a site may replace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from kgcausal.base.options import Options
from kgcausal.explain.wording import listing, relation_label

MAX_WORDS = 25
_PARTS = ("title", "what", "count", "example", "share")
_PHRASES = {
    "genre": "{value} {items}",
    "director": "{items} directed by {value}",
    "writer": "{items} written by {value}",
    "producer": "{items} produced by {value}",
    "editing": "{items} edited by {value}",
    "cinematography": "{items} shot by {value}",
    "starring": "{items} with {value}",
    "based on": "{items} based on {value}",
    **dict.fromkeys(("author", "artist", "brand", "maker"), "{items} by {value}"),
    **dict.fromkeys(("country", "year"), "{items} from {value}"),
    **dict.fromkeys(("category", "subject", "tag"), '{items} filed under "{value}"'),
    "decade": "{items} from the {value}",
}
_ANY_RELATION = "{items} with the {relation} {value}"
_THROUGH = "{items} whose {via} has the {relation} {value}"
_FURTHER = "{items} linked to {value}"


class Reason(NamedTuple):
    """An attribute, in the user's own words, and the history items that have it."""

    relation: str
    value: str
    examples: Sequence[str] = ()
    via: Sequence[str] | None = ()  # the relations on the way to it; None if items differ in them


class Wording(Options):
    """A site's own words for `Explanation.summary`. docs/explanations.md lists the placeholders.

    Args:
        verb: What a user did with an item of their history, such as "watched".
        item, items: What one item is called, and several.
        phrases: For a relation, what items with a value are called: "{items} scored by {value}".
        taste, taste_of_one, history, attribute, swap, modality, popular, popular_for_all,
            trending, add_history, add_attribute, nothing: The template of each kind of answer.

    Examples:
        >>> wording = kc.Wording(verb="watched", item="film", items="films")
        >>> whys = kc.Explainer(model, wording).explain_all("7")
        >>> next(why for why in whys if why.kind == "taste").summary[:19]
        'Because you watched'
    """

    verb: str = "chose"
    item: str = "item"
    items: str = "items"
    phrases: dict[str, str] = Field(default_factory=dict)
    taste: str = "Because you {verb} {count} {what}, such as {example}."
    taste_of_one: str = "Because you {verb} {example}, another {what}."
    history: str = "Because you {verb} {what}."
    attribute: str = "Because it is another {what}, like {example}."
    swap: str = "Because it has {what}."
    modality: str = "Because of its {what}."
    popular: str = "Because it is popular: it is recommended to {share} of other people."
    popular_for_all: str = "Because it is popular: it is recommended even to newcomers."
    trending: str = "Because it is trending: more people than usual have chosen it lately."
    add_history: str = "It would be recommended if you {verb} {what}."
    add_attribute: str = "It would be recommended if it had {what}."
    nothing: str = "We found no simple reason for this."

    @model_validator(mode="after")
    def _can_be_filled(self) -> Self:
        templates = self.model_dump(exclude={"verb", "item", "items", "phrases"})
        for texts, names in (
            (templates, ("verb", *_PARTS)),
            (self.phrases, ("items", "relation", "value")),
        ):
            for key, text in texts.items():
                try:
                    text.format_map(dict.fromkeys(names, ""))
                except (LookupError, ValueError, AttributeError):
                    known = ", ".join(f"{{{name}}}" for name in names)
                    raise ValueError(
                        f"the words for {key} may use only {known}: {text!r}"
                    ) from None
        return self

    def sentence(self, template: str, **parts: Any) -> str:
        blank = dict.fromkeys(_PARTS, "")
        return getattr(self, template).format_map(blank | {"verb": self.verb} | parts)

    def fitted(self, template: str, versions: Iterator[dict[str, Any]], **parts: Any) -> str:
        """The first version that is short enough; failing that, the last with its names cut."""
        for version in versions:
            if len((text := self.sentence(template, **version, **parts)).split()) <= MAX_WORDS:
                return text
        for most in range(MAX_WORDS, 0, -1):
            cut = {name: _cut(str(words), most) for name, words in (version | parts).items()}
            if len((text := self.sentence(template, **cut)).split()) <= MAX_WORDS:
                break
        return text

    def of_list(self, template: str, names: Sequence[str], title: str) -> str:
        count = len(names)
        versions = ({"what": listing(names[:shown], count)} for shown in range(count, 0, -1))
        return self.fitted(template, versions, title=title, count=count)

    def of_taste(self, reasons: Sequence[Reason], count: int, title: str) -> str:
        noun = self.item if count == 1 else self.items

        def versions() -> Iterator[dict[str, Any]]:
            for shown in range(len(reasons), 0, -1):
                what = self._phrases(reasons[:shown], noun, "or")
                what += " and related ones" * (shown < len(reasons))
                yield from ({"what": what, "example": one} for one in reasons[0].examples)

        template = "taste_of_one" if count == 1 else "taste"
        return self.fitted(template, versions(), title=title, count=count)

    def of_attributes(self, reasons: Sequence[Reason], title: str) -> str:
        """The example has the first attribute. Others are named only where it has them too."""
        example = reasons[0].examples[0]
        shared = [reason for reason in reasons if example in reason.examples]
        versions = (
            {"what": self._phrases(shared[:shown], self.item, "and")}
            for shown in range(len(shared), 0, -1)
        )
        return self.fitted("attribute", versions, title=title, example=example)

    def _phrase(self, relation: str, via: Sequence[str] | None) -> str:
        if via != ():
            return _THROUGH if via and len(via) == 1 else _FURTHER
        usual = _PHRASES.get(relation_label(relation).lower(), _ANY_RELATION)
        return self.phrases.get(relation) or usual

    def _phrases(self, reasons: Sequence[Reason], noun: str, conjunction: str) -> str:
        """Values of one relation share a phrase, and a noun is not said twice running."""
        values: dict[tuple[str, Any], list[str]] = {}
        for reason in reasons:
            values.setdefault((reason.relation, reason.via), []).append(reason.value)
        said: list[str] = []
        phrases = [(self._phrase(*key), *key, names) for key, names in values.items()]
        for phrase, relation, via, names in sorted(
            phrases, key=lambda one: one[0].startswith("{items}")
        ):
            if conjunction == "and":  # each phrase narrows those before it
                noun = said.pop() if said else noun
            elif said and said[-1].startswith(noun):
                phrase = phrase.removeprefix("{items} ")
            quote = '"' * ('"{value}"' in phrase)
            parts = {
                "relation": relation_label(relation),
                "value": f"{quote} {conjunction} {quote}".join(names),
            }
            said.append(phrase.format(items=noun, via=relation_label((via or [""])[0]), **parts))
        return f" {conjunction} ".join(said)


PLAIN = Wording()


def _cut(text: str, most: int) -> str:
    words = text.split()
    return text if len(words) <= most else f"{' '.join(words[:most])}…"
