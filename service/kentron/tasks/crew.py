"""What a call can ask of the cluster that it runs on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

if TYPE_CHECKING:
    from kentron.tasks.work import Work

Member = TypeVar("Member")
Member_co = TypeVar("Member_co", covariant=True)
Answer = TypeVar("Answer")
Question = ParamSpec("Question")


class Crew(Protocol[Member_co]):
    """Objects on the cluster's workers. One that dies with its worker is made again."""

    def ask(
        self,
        question: Callable[Concatenate[Member_co, Question], Answer],
        *arguments: Question.args,
        **named: Question.kwargs,
    ) -> list[Answer]:
        """Each member's answer, in order. Of their errors, the first is raised."""

    def tell(
        self,
        question: Callable[Concatenate[Member_co, Question], Answer],
        *arguments: Question.args,
        **named: Question.kwargs,
    ) -> list[Answer]:
        """As `ask`, for what members must remember: a replacement is told it too."""


class Cluster(Protocol):
    partition_bytes: int

    def hire(self, kind: Callable[["Work", int], Member], count: int) -> Crew[Member]:
        """Each member is made from the call's inputs and its own number."""

    def dismiss(self) -> None:
        """Let the crews go, with what they have written."""
