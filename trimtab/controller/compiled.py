"""`@kernel`: compiled and cached where numba is installed, plain Python where it is not."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from trimtab.controller import kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])

try:
    import numba
    from numba.core.caching import FunctionCache
except ImportError:
    COMPILED = False
else:
    COMPILED = True

    class _ForgivingCache(FunctionCache):
        """numba does not sync its cache, so a power cut can leave a file that fails every later start."""

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            try:
                loaded = super().load_overload(sig, target_context)
            except Exception:  # unpickling damaged bytes can raise anything
                with suppress(OSError):
                    self.flush()
                loaded = None
            for listener in [] if loaded else list(kernel_cache.on_miss):
                listener()
            return loaded

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(Exception):  # a full or read-only disk only costs the next start its speed
                super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compiles on first call. The cache is keyed on the kernel's own file, so call only kernels beside it."""
    if not COMPILED or numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    # nogil lets the loop tick while a method thinks. fastmath would hide NaN.
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable folder for a cache
        dispatcher._cache = _ForgivingCache(function)
    return cast(Function, dispatcher)
