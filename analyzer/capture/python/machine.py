"""What each part of Python's semantics may ask of the interpreter."""

from __future__ import annotations

import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias, TypeVar

from ..lifetimes import Lifetimes
from ..state.frames import Frame
from ..state.loans import Loans
from ..state.reads import Reads, is_blind
from ..state.recorder import Recorder
from ..state.signals import Raised, Unfollowed
from ..state.splits import Splits
from ..state.stand_ins import MISSING, Obj, holds_stand_ins, is_python_class

NO_KEYWORDS: Mapping[str, Obj] = MappingProxyType({})
# Takes the machine, then the function's own arguments. It may give `NotImplemented`.
Model: TypeAlias = Callable[..., Obj]
_DEEPEST = 4  # Of containers inside one another that C code is taken to read.
_M = TypeVar("_M", bound=Model)


class Machine(Splits, ABC):
    frame: Frame
    lifetimes: Lifetimes | None = None  # Only the costs ask for them.
    captures_backward = False  # The graph is to hold the Python that computes gradients.

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.settings: dict[Obj, Obj] = {}  # Global state that the code sets, in place of the real.
        self.heap.namespaces[id(self.settings)] = self.settings
        self.texts: list[tuple[Obj, str]] = []  # What each mark in a string stands for.
        self.has_runs = self.has_symbolic_keys = self.follows_gradients = False
        self.remembered: dict[Obj, Obj] = {}  # Pure results, the same on every path.
        self.reads: Reads | None = None  # While a call is watched, so that it may be repeated.
        self.loans = Loans()
        self._members: dict[tuple[type, str], Obj] | None = {}

    @abstractmethod
    def call(
        self, function: Obj, args: Sequence[Obj] = (), kwargs: Mapping[str, Obj] = NO_KEYWORDS
    ) -> Obj:
        """Call anything."""

    @abstractmethod
    def interpret(
        self, function: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj] = NO_KEYWORDS
    ) -> Obj:
        """Run a Python function's own code."""

    @abstractmethod
    def execute(self, frame: Frame, error: Raised | None = None) -> Obj:
        """The outcome of running a frame from the present one, first raising the error in it."""

    @abstractmethod
    def record(
        self, target: Obj, args: Sequence[Obj], kwargs: Mapping[str, Obj] = NO_KEYWORDS
    ) -> Obj:
        """Put a call of PyTorch's function, or of the method of this name, into the graph."""

    @abstractmethod
    def tensor_attribute(self, tensor: Obj, name: str) -> Obj:
        """`MISSING` if it has none."""

    @abstractmethod
    def tensor_method(
        self, tensor: Obj, name: str, args: Sequence[Obj], kwargs: Mapping[str, Obj]
    ) -> Obj:
        """Call a method of a tensor, `__setattr__` included."""

    @abstractmethod
    def array_operator(self, name: str, first: Obj, second: Obj) -> Obj:
        """An operator between a NumPy value and a stand-in. It may give `NotImplemented`."""

    @abstractmethod
    def caught_here(self) -> tuple[type, ...]:
        """The classes of exception that some handler may take from the present step."""

    @abstractmethod
    def refuse(self, raised: Raised) -> NoReturn:
        """End this path with an exception that nothing takes."""

    def member(self, kind: type, name: str) -> Obj:
        """A class's own or inherited attribute, as it stands there."""
        members = self._members
        if members is not None and (kind, name) in members:
            return members[kind, name]
        found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)
        if members is not None:
            members[kind, name] = found
        return found

    def raised_again(self, error: BaseException) -> Raised:
        """An exception keeps the line that first raised it."""
        return Raised(error, self.remembered.get(("raised", id(error)), (None,))[0])

    def forget_members(self) -> None:
        self._members = None

    @property
    def has_changed_a_class(self) -> bool:
        return self._members is None

    def read_unlisted(self) -> None:
        """What the present call does depends on more than `reads` can list."""
        if self.reads is not None:
            self.reads.has_unlisted = True

    def setting(self, key: Obj, default: Obj = MISSING) -> Obj:
        found = self.resolve(self.settings.get(key, MISSING))
        return default if found is MISSING else found

    def change_setting(self, key: Obj, value: Obj) -> None:
        self.heap.touch(self.settings)
        self.settings[key] = value

    def native(self, function: Obj, *args: Obj, **kwargs: Obj) -> Obj:
        """Call C code. What it changes must have been touched."""
        if self.heap.unsettled:
            self.settle_within((*args, *kwargs.values()), 0 if is_blind(function) else _DEEPEST)
        return self.once(self._native, function, args, kwargs)

    def _native(self, function: Obj, args: Sequence[Obj], kwargs: dict[str, Obj]) -> Obj:
        if self.reads is not None:
            self.reads.native(function, args, kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            is_plain = isinstance(error, LookupError | StopIteration | ValueError)
            given = args, kwargs, getattr(function, "__self__", 0)
            if not is_plain and (holds_stand_ins(given) or _fails_on_a_stand_in(error)):
                name = getattr(function, "__name__", type(function).__name__)
                raise Unfollowed(f"`{name}` does not take what is symbolic") from None
            raise Raised(error.with_traceback(None)) from None
        self.loans.require_alike((*args, *kwargs.values(), getattr(function, "__self__", 0)))
        unshared = object()  # How many references that makes depends on the release.
        is_new = type(result) in (list, dict, set)
        is_new = is_new and sys.getrefcount(result) <= sys.getrefcount(unshared)
        return self.heap.born(result) if is_new else result


def _fails_on_a_stand_in(error: Exception) -> bool:
    """Python that C code calls back is not interpreted, and may reach stand-ins by its closure."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(holds_stand_ins(dict(frame.f_locals)) for frame in frames[1:])


class Models:
    """Functions that the interpreter answers itself, by the object or by `module.qualname`."""

    def __init__(self) -> None:
        self._by_identity: dict[int, tuple[Model, Any]] = {}
        self._by_name: dict[str, Model] = {}
        self._families: list[Callable[[Obj], Model | None]] = []

    def __call__(self, *functions: Obj) -> Callable[[_M], _M]:
        def register(model: _M) -> _M:
            for function in functions:
                if isinstance(function, str):
                    self._by_name[function] = model
                else:
                    self._by_identity[id(function)] = model, function
            return model

        return register

    def written_as(self, *functions: Obj) -> Callable[[_M], _M]:
        """For a replacement in plain Python, which is interpreted as the model's code is."""

        def register(code: _M) -> _M:
            self(*functions)(lambda vm, /, *args, **kwargs: vm.interpret(code, args, kwargs))
            return code

        return register

    def family(self, finder: _M) -> _M:
        """For a function that gives the model of each callable that it knows, and else None."""
        self._families.append(finder)
        return finder

    def find(self, function: Obj) -> Model | None:
        if (found := self._by_identity.get(id(function))) is not None:
            return found[0]
        related = (finder(function) for finder in self._families)
        return self._by_name.get(name_of(function)) or next(filter(None, related), None)


def name_of(function: Obj) -> str:
    """Where it was written, whatever `functools.wraps` made it say."""
    if type(function).__name__ == "function":
        return f"{function.__globals__.get('__name__')}.{function.__code__.co_qualname}"
    if not isinstance(function, type) and is_python_class(type(function)):
        return ""  # An object with a Python class, whose attributes may run anything.
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", "")
    return f"{getattr(function, '__module__', None) or ''}.{name}".lstrip(".")


models = Models()
