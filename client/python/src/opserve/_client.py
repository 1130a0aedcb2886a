"""The blocking client: the coroutines of the asyncio one, run to their end."""

from collections import abc
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from opserve._access import AccessOptions
from opserve._async_client import AsyncClient, AsyncModel, ModelState
from opserve._sequence import AsyncSequence
from opserve._transport import BlockingTransport, complete

if TYPE_CHECKING:
    from typing_extensions import Unpack

_P = ParamSpec("_P")
_T = TypeVar("_T")
_W = TypeVar("_W")


def _blocking(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[Any, _P], _T]:
    @wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return complete(method(self._inner, *args, **kwargs))

    return call


def _wrapped(
    method: Callable[Concatenate[Any, _P], _T], wrap: Callable[[_T], _W]
) -> Callable[Concatenate[Any, _P], _W]:
    @wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _W:
        return wrap(method(self, *args, **kwargs))

    return call


class Sequence:
    """Get one from `Model.sequence`. It stays on the replica that opened it."""

    def __init__(self, inner: AsyncSequence) -> None:
        self._inner = inner

    def __enter__(self) -> "Sequence":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    run = _blocking(AsyncSequence.run)
    close = _blocking(AsyncSequence.close)


class Model(ModelState):
    """A resident model. Get one from `Client.load` or `Client.model`."""

    def __init__(self, inner: AsyncModel) -> None:
        vars(self).update(vars(inner))

    @property
    def _inner(self) -> ModelState:
        return self

    run = _blocking(AsyncModel.run)
    sequence = _wrapped(_blocking(AsyncModel.sequence), Sequence)
    tune = _blocking(AsyncModel.tune)
    unload = _blocking(AsyncModel.unload)


class _UnsuspendedClient(AsyncClient):
    _transport_type = BlockingTransport


class Client:
    """A connection to a server or its replicas, which threads may share.

    A failed call raises `opserve.Error`.
    """

    def __init__(
        self,
        address: str | abc.Sequence[str] | None = None,
        *,
        timeout: float | None = None,
        retry_seconds: float | None = None,
        **access: "Unpack[AccessOptions]",
    ) -> None:
        self._inner = _UnsuspendedClient(
            address, timeout=timeout, retry_seconds=retry_seconds, **access
        )

    __init__.__doc__ = AsyncClient.__init__.__doc__

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def models(self) -> list[Model]:
        """Lists the models of all replicas. The role `user` sees only those with a name."""
        return [Model(model) for model in complete(self._inner.models())]

    load = _wrapped(_blocking(AsyncClient.load), Model)
    model = _wrapped(_blocking(AsyncClient.model), Model)
    model_failures = _blocking(AsyncClient.model_failures)
    run = _blocking(AsyncClient.run)
    inspect = _blocking(AsyncClient.inspect)
    ops = _blocking(AsyncClient.ops)
    devices = _blocking(AsyncClient.devices)
    cache_stats = _blocking(AsyncClient.cache_stats)
    health = _blocking(AsyncClient.health)
    close = _blocking(AsyncClient.close)
    bench = _blocking(AsyncClient.bench)
    ban = _blocking(AsyncClient.ban)
    pin = _blocking(AsyncClient.pin)
    rules = _blocking(AsyncClient.rules)
    remove_rule = _blocking(AsyncClient.remove_rule)
    check_rules = _blocking(AsyncClient.check_rules)
    explain = _blocking(AsyncClient.explain)
    cache_entries = _blocking(AsyncClient.cache_entries)
    export_cache = _blocking(AsyncClient.export_cache)
    import_cache = _blocking(AsyncClient.import_cache)
    prune_cache = _blocking(AsyncClient.prune_cache)
    clear_cache = _blocking(AsyncClient.clear_cache)
