"""What the server needs of a model of any kind."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from howdah.lib.options import Options
from howdah.lib.serving.bodies import Upload

Row = dict[str, Any]  # as `predict` writes it


class Answerer(ABC):
    """Files are answered one at a time, on one thread. JSON may be answered beside them."""

    FILE: ClassVar[str]  # what a file holds, in words
    JSON: ClassVar[Any] = None  # the type of a request in JSON, if there is one
    QUERY: ClassVar[tuple[type[Options], ...]] = ()  # what the query may say, as `predict`'s flags do
    # Handing JSON to a thread can take longer than answering it. Up to this size, the event loop does.
    QUICK_BYTES: ClassVar[int] = 0

    model: Any

    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """A description of what the model takes."""

    @abstractmethod
    def answer_file(self, upload: Upload, options: dict[str, Any]) -> list[Row]: ...

    def answer_json(self, request: Any, options: dict[str, Any]) -> list[Row]:
        raise NotImplementedError

    def example(self) -> Any:
        """A request in JSON that the model can answer."""
        return None

    @abstractmethod
    def warm_up(self) -> None:
        """Compile and import now what the first request would otherwise wait for."""

    def description(self) -> dict[str, Any]:
        model = self.model
        return {"kind": model.kind, "digest": model.digest, "classes": model.classes, "inputs": self.inputs()}
