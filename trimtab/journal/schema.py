"""The journal's tables. Arrays are stored as little-endian doubles, in the order of their layout."""

import json
from dataclasses import asdict, dataclass

VERSION = 1  # SQLite's user_version
APPLICATION_ID = 0x74726D74  # "trmt"
FILE_NAME = "journal.sqlite"
DAMAGE_MARK = "damaged"  # left by a reader that met a bad page, since a run reads only the latest trials
PAGE_SIZE = 1024  # a commit rewrites whole pages, so small ones spare an SD card

TABLES = """
CREATE TABLE layouts (
    id INTEGER PRIMARY KEY,
    layout TEXT NOT NULL  -- JSON
);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    layout INTEGER NOT NULL REFERENCES layouts,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    time REAL,
    uptime REAL,
    cost REAL,
    failure TEXT,
    setting BLOB NOT NULL,
    readings BLOB NOT NULL,
    goals BLOB,
    context BLOB,
    peak BLOB,
    origin BLOB  -- imported rows: a digest of the row, so that importing it again adds nothing
);
CREATE UNIQUE INDEX trials_by_origin ON trials (origin) WHERE origin IS NOT NULL;
CREATE TABLE notices (id INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL);
-- Small and rewritten often: `intent`, and `progress`, which spares a restart from counting the trials.
CREATE TABLE cursors (key TEXT PRIMARY KEY, value);
-- `memo`, `status` and `snapshot`.
CREATE TABLE documents (key TEXT PRIMARY KEY, value);
"""
TRIAL_COLUMNS = "number, kind, time, uptime, cost, failure, setting, readings, goals, context, peak"


@dataclass(frozen=True)
class Layout:
    """What the arrays of a trial meant when it was stored."""

    knobs: list[str]
    sensors: list[str]
    contexts: list[str]
    units: dict[str, str]
    goals: list[str]
    limits: list[str]  # one for each value of `peak`
    targets: dict[str, float]  # as the rig file gives them

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Layout":
        return cls(**json.loads(text))

    def unit_differs(self, other: "Layout", name: str) -> bool:
        """A unit that only one of them declares has not changed."""
        return len({self.units.get(name), other.units.get(name)} - {None}) > 1

    def same_goal(self, other: "Layout") -> bool:
        return (self.goals, self.targets) == (other.goals, other.targets)
