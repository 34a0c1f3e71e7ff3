"""Settings as dataclasses that check themselves. The command line's flags are made from them."""

from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from types import UnionType
from typing import Any, Self, get_args

from howdah.lib.errors import HowdahError

_KINDS: dict[type, tuple[Any, str]] = {
    int: (int, "a whole number"),
    float: (int | float, "a number"),
    str: (str, "text"),
    bool: (bool, "True or False"),
}


def option(
    default: Any,
    description: str,
    *,
    choices: Sequence[str] = (),
    least: float | None = None,
    most: float | None = None,
    short: str | None = None,
) -> Any:
    """Declare a field of `Options`. A default of None means that howdah chooses."""
    metadata = {"description": description, "choices": choices, "least": least, "most": most, "short": short}
    return field(default=default, metadata=metadata)


def flag_name(name: str) -> str:
    return "--" + name.removesuffix("_").replace("_", "-")  # `from_` is --from


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            # NumPy's numbers become Python's, since settings are stored as JSON.
            value = declared.default if value is None else value.item() if hasattr(value, "item") else value
            object.__setattr__(self, declared.name, value)
            if value is not None and (expected := _unmet_rule(value, declared)):
                raise HowdahError(f"{flag_name(declared.name)} must be {expected}, not {value!r}.")

    def given(self) -> list[str]:
        """The flags that are not at their defaults."""
        return [flag_name(each.name) for each in fields(self) if getattr(self, each.name) != each.default]

    def refuse_for_packed(self, data: object) -> None:
        """For options that say how to read or pack a raw source."""
        if given := self.given():
            raise HowdahError(
                f"{data} is packed already, so {given[0]} cannot apply; "
                "leave it out, or give the original data."
            )

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        """Build from the keywords that name our fields, and remove those from `options`."""
        return cls(**{each.name: options.pop(each.name) for each in fields(cls) if each.name in options})


def refuse_unknown(options: Mapping[str, Any]) -> None:
    """Refuse the keywords that no `Options.take_from` wanted."""
    if options:
        raise HowdahError(f"There is no option {', '.join(map(repr, options))}; check the spelling.")


def value_type(declared: Field[Any]) -> Any:
    """The field's type, less the None that stands for a default."""
    return get_args(declared.type)[0] if isinstance(declared.type, UnionType) else declared.type


def _unmet_rule(value: Any, declared: Field[Any]) -> str | None:
    rules = declared.metadata
    accepted, description = _KINDS.get(value_type(declared), (object, ""))
    if not isinstance(value, accepted):
        return description
    if rules["choices"] and value not in rules["choices"]:
        return "one of " + ", ".join(rules["choices"])
    # Negated, so that NaN fails too.
    if rules["least"] is not None and not value >= rules["least"]:
        return f"at least {rules['least']}"
    if rules["most"] is not None and not value <= rules["most"]:
        return f"at most {rules['most']}"
    return None
