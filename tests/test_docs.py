"""Every example in the docs runs, every link leads somewhere, and every test that they name exists."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from trimtab.cli import app, wiring

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "firmware/README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(*languages, beginning=""):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, code) in enumerate(FENCED.findall(page.read_text("utf-8")), 1)
        if language in languages and code.startswith(beginning)
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(code, names)
    assert names.keys() > {"__name__", "__builtins__"}


@pytest.mark.parametrize("text", examples("toml", beginning="name ="))
def test_a_rig_file_loads(text, tmp_path):
    rig = wiring.parse(text, tmp_path / "rig.toml")
    assert wiring.try_tuner(rig)


@pytest.mark.parametrize("script", examples("sh", "console"))
def test_a_command_line_names_commands_and_options_that_exist(script):
    commands = typer.main.get_command(app.build()).commands
    for line in re.findall(r"^(?:\$ )?trimtab ([^|>\n]*)", script, re.MULTILINE):
        verb, *words = shlex.split(line, comments=True)
        known = {name for option in commands[verb].params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= known


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text("utf-8"))):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), target


@every_page
def test_named_tests_and_benchmarks_exist(page):
    text, tests = (
        page.read_text("utf-8"),
        "".join(file.read_text("utf-8") for file in ROOT.glob("tests/**/*.py")),
    )
    for name in re.findall(r"`([Tt]est_?\w+)`", text):
        assert re.search(rf"^(def )?{name}\b", tests, re.MULTILINE), name
    for name in re.findall(r"-m benchmarks\.(\w+)", text):
        assert list((ROOT / "benchmarks").glob(f"{name}*")), name


def test_every_command_is_documented():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    assert [name for name in typer.main.get_command(app.build()).commands if f"`{name}" not in page] == []
