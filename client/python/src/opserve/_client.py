"""The blocking client: the coroutines of the asyncio one, run to their end."""

from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from opserve._access import AccessOptions
from opserve._async_client import AsyncClient, AsyncModel, ModelState
from opserve._transport import BlockingTransport, complete

if TYPE_CHECKING:
    from typing_extensions import Unpack

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _blocking(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[Any, _P], _T]:
    @wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return complete(method(self._inner, *args, **kwargs))

    return call


def _giving_model(
    method: Callable[Concatenate[Any, _P], AsyncModel],
) -> Callable[Concatenate[Any, _P], "Model"]:
    @wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> Model:
        return Model(method(self, *args, **kwargs))

    return call


class Model(ModelState):
    """A resident model. Get one from `Client.load` or `Client.model`."""

    def __init__(self, inner: AsyncModel) -> None:
        vars(self).update(vars(inner))

    @property
    def _inner(self) -> ModelState:
        return self

    run = _blocking(AsyncModel.run)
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
        address: str | Sequence[str] | None = None,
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

    load = _giving_model(_blocking(AsyncClient.load))
    model = _giving_model(_blocking(AsyncClient.model))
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
