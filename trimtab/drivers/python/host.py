"""The process that holds a user's driver. It answers each line of JSON with one line of JSON."""

import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any


def load(name: str, options: dict[str, Any]) -> Any:
    source, _, attribute = name.partition(":")
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).absolute().parent if is_file else Path.cwd()))
    module = importlib.import_module(Path(source).stem if is_file else source)
    if is_file and not Path(module.__file__ or "").samefile(source):
        raise ImportError(f"rename {source}: Python has a module of that name")
    return getattr(module, attribute)(**options) if attribute else module


def described(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if frame.filename.startswith(sys.path[0])]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"


def plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else float(value)


def main() -> None:
    # A service manager signals every process at once, and this one is still needed for the last writes.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # The driver's own prints and prompts must not mix with the conversation.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    driver: Any = None
    safe = None
    for line in requests:
        verb, argument = json.loads(line)
        try:
            result = None
            if verb == "open":
                driver = load(argument["driver"], argument["options"])
                if missing := [
                    name for name in argument["needs"] if not callable(getattr(driver, name, None))
                ]:
                    raise TypeError(f"the driver has no {missing[0]}()")
            elif verb == "write":
                values, safe = argument
                driver.write(values)
            elif verb == "read":
                result = driver.read()
            else:
                safe = None
                break
            answer = json.dumps({"result": result}, default=plain)
        except Exception as error:
            answer = json.dumps({"error": described(error)})
        try:
            answers.write(answer.encode() + b"\n")
        except BrokenPipeError:
            break
    if safe:  # trimtab has died without a goodbye
        driver.write(safe)
    if hasattr(driver, "close"):
        driver.close()


if __name__ == "__main__":
    main()
