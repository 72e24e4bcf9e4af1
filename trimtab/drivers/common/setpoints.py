"""The last look at values before the wire."""

import logging
import math
from collections.abc import Mapping

log = logging.getLogger(__name__)


def finite(values: Mapping[str, float]) -> dict[str, float]:
    """Some firmware reads "nan" as full power. The other values still go out, since they may be safe ones."""
    kept = {name: value for name, value in values.items() if math.isfinite(value)}
    for name in values.keys() - kept.keys():
        log.error("refused to send %s to %s", values[name], name)
    return kept
