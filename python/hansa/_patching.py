"""Replacing functions of other libraries for the length of one load, and for that load alone."""

import contextlib
import contextvars
import functools
import importlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from hansa._errors import UnsupportedError
from hansa._weights import Archive, Load

_current_load: contextvars.ContextVar[Load | None] = contextvars.ContextVar("hansa_load", default=None)
# The libraries switch PyTorch's default type and initialisers as they load, so loads take turns in any case.
_patching = threading.RLock()


def is_loading() -> bool:
    """Whether this thread is within `from_pretrained`."""
    return _current_load.get() is not None


class Request:
    """A call of a replaced function. `arguments` has them all by name, also those of its `**kwargs`."""

    def __init__(self, load: Load, original: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.load, self._original = load, original
        signature = inspect.signature(original)
        self._bound = signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self.arguments: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            self.arguments |= value if is_rest else {name: value}

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def pass_on(self, **changes: Any) -> Any:
        self._bound.arguments.update(changes)
        return self._original(*self._bound.args, **self._bound.kwargs)


class Patch(NamedTuple):
    """`name` is that of a function in each of the modules, or is "Class.method"."""

    modules: tuple[str, ...]
    name: str
    parameters: tuple[str, ...]  # Those that the stand-in relies on.
    stand_in_for: Callable[[Callable[..., Any]], Callable[..., Any]]


def finder(modules: tuple[str, ...], name: str, parameters: str, answer: Callable[[Request], Any]) -> Patch:
    """`answer` gets the calls that a load makes on its own thread."""

    def stand_in_for(original: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            load = _current_load.get()
            return answer(Request(load, original, args, kwargs)) if load else original(*args, **kwargs)

        return stand_in

    return Patch(modules, name, tuple(parameters.split()), stand_in_for)


def reader(modules: tuple[str, ...], name: str, parameters: str, answer: Callable[..., Any]) -> Patch:
    """`answer` gets the calls whose first argument is an archive that a finder gave out, on any thread."""

    def stand_in_for(original: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            first = args[0] if args else next(iter(kwargs.values()), None)
            return (answer if isinstance(first, Archive) else original)(*args, **kwargs)

        return stand_in

    return Patch(modules, name, tuple(parameters.split()), stand_in_for)


class Library(NamedTuple):
    name: str
    tested_version: str
    patches: tuple[Patch, ...]
    needs: tuple[
        tuple[str, str], ...
    ] = ()  # Modules and names that show that it works as the patches assume.


class Target(NamedTuple):
    owner: Any
    name: str
    original: Any
    patch: Patch


def targets_in(library: Library) -> list[Target]:
    """Raises UnsupportedError unless all the patches fit."""

    def misfit(cause: str) -> UnsupportedError:
        version = getattr(sys.modules.get(library.name), "__version__", "of this version")
        return UnsupportedError(
            f"{library.name} {version} cannot be made to read archives: {cause}; "
            f"install version {library.tested_version}, or mount or decompress the model"
        )

    def look_up(module: str, path: str) -> tuple[Any, str, Any]:
        holder, _, name = path.rpartition(".")
        try:
            owner = importlib.import_module(module)
        except Exception as error:
            # A library that does not fit its own dependencies may raise anything.
            raise misfit(f"{module} cannot be imported ({error})") from error
        try:
            owner = vars(owner)[holder] if holder else owner
            return owner, name, vars(owner)[name]
        except KeyError:
            raise misfit(f"it has no {module}.{path}") from None

    for module, name in library.needs:
        look_up(module, name)
    targets = [
        Target(*look_up(module, patch.name), patch) for patch in library.patches for module in patch.modules
    ]
    for target in targets:
        for parameter in target.patch.parameters:
            if parameter not in inspect.signature(_function_of(target.original)).parameters:
                raise misfit(f"its {target.patch.name} takes no {parameter!r}")
    return targets


def _function_of(attribute: Any) -> Any:
    return attribute.__func__ if isinstance(attribute, classmethod) else attribute


def _stand_in(target: Target) -> Any:
    function = _function_of(target.original)
    stand_in = functools.wraps(function, updated=())(target.patch.stand_in_for(function))
    return classmethod(stand_in) if isinstance(target.original, classmethod) else stand_in


@contextlib.contextmanager
def patched(libraries: Callable[[], Iterable[Target]], load: Load) -> Iterator[None]:
    """`libraries` is asked under the lock, so that it never takes another load's stand-ins for originals."""
    with _patching:
        stand_ins = [(target, _stand_in(target)) for target in libraries()]
        token = _current_load.set(load)
        try:
            for target, stand_in in stand_ins:
                setattr(target.owner, target.name, stand_in)
            yield
        finally:
            _current_load.reset(token)
            for target, _ in stand_ins:
                setattr(target.owner, target.name, target.original)
            _take_back({id(stand_in): target for target, stand_in in stand_ins})


def _take_back(targets: dict[int, Target]) -> None:
    """A module that was first imported during the load has copied stand-ins. The keys are their ids."""
    replaced = {target.name for target in targets.values()}
    for module in sys.modules.copy().values():
        if not issubclass(type(module), ModuleType):
            continue
        # This way a lazy module stays asleep.
        names = object.__getattribute__(module, "__dict__")
        for name in names.keys() & replaced:
            if id(names[name]) in targets:
                names[name] = targets[id(names[name])].original
