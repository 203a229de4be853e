"""The programs and commands that the docs show are what we promise to keep. These run them.

Blocks marked `console` or `cuda` need a cluster or a GPU, so only their flags are checked.
"""

import os
import re
import sys
from pathlib import Path

import people
import pytest
from launch import (
    BUILD,
    FASHION,
    MPIRUN,
    PYTHON_ENV,
    QUICK_ENV,
    ROOT,
    SHARDWELL,
    TORCH_PYTHON,
    needs_torch,
    succeed,
    unsanitized,
)
from servers import free_addresses

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRAGMENTS = """#include <shardwell/shardwell.h>
#include <algorithm>
#include <array>
#include <iostream>
namespace sw = shardwell;
void (*const bodies[])(sw::Worker&) = {%s};
int main(int, char** argv) { return sw::run({.out = argv[1]}, bodies[std::stoi(argv[1])]); }
"""


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


def compiled(source, folder):
    (folder / "main.cpp").write_text(source)
    link = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lshardwell"]
    succeed("c++", "-std=c++20", f"-I{ROOT}/include", "main.cpp", *link, cwd=folder)
    return folder / "a.out"


@unsanitized("the library is not the one that users link")
@pytest.mark.parametrize("program", [each for each in blocks("cpp") if "int main" in each], ids=len)
def test_a_cpp_program(tmp_path, program):
    assert succeed(compiled(program, tmp_path), ranks=4, cwd=tmp_path).stdout


@unsanitized("the library is not the one that users link")
def test_the_cpp_fragments(tmp_path):
    bodies = [
        f"[](sw::Worker& worker) {{{each}}}" for each in blocks("cpp") if "int main" not in each
    ]
    assert len(bodies) > 5
    program = compiled(FRAGMENTS % ",".join(bodies), tmp_path)
    for number in range(len(bodies)):
        succeed(program, number, ranks=3, cwd=tmp_path)


def needs_frameworks(script):
    return "torch" in script or "keras" in script


RECIPES = blocks("python", [ROOT / "docs/frameworks.md"])
SCRIPTS = [each for each in blocks("python") if each not in RECIPES]


@needs_torch
@pytest.mark.parametrize("recipe", RECIPES, ids=["accelerate", "trainer", "lightning"])
def test_a_framework_trains_as_in_one_process(tmp_path, recipe):
    alone, together = (
        succeed(TORCH_PYTHON, "-c", recipe, ranks=ranks, cwd=tmp_path, env=QUICK_ENV)
        for ranks in (None, 3)
    )
    results = [re.findall(r"-?\d+\.\d{6,}", each.stdout) for each in (alone, together)]
    assert [*map(float, results[1])] == [pytest.approx(float(results[0][0]), abs=1e-4)]
    assert "for the only one" not in together.stderr


@pytest.mark.parametrize(
    "script",
    [pytest.param(each, marks=[needs_torch] * needs_frameworks(each)) for each in SCRIPTS],
    ids=len,
)
def test_a_python_script(tmp_path, script):
    python = TORCH_PYTHON if needs_frameworks(script) else sys.executable
    succeed(python, "-c", script, ranks=3, cwd=tmp_path, env=PYTHON_ENV)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks("sh", [each])], ids=lambda p: p.name
)
def test_the_commands_of_a_page(tmp_path, images, page):
    header = [*people.HEADER[:-1], "clicked"]
    for seed, name in enumerate(["clicks.csv", "new.csv"]):
        people.write(tmp_path / name, people.rows(300, seed), header)
    script = "\n".join(block for block in blocks("sh", [page]) if not block.startswith("scripts/"))
    for shown, here in [
        ("build/bin/", ""),
        ("mpirun", MPIRUN),
        (FASHION, images),
        ("127.0.0.1:7070", *free_addresses(1)),
    ]:
        script = script.replace(str(shown), str(here))
    env = os.environ | {"PATH": f"{SHARDWELL.parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    succeed("bash", "-ec", f"{script}wait", cwd=tmp_path, env=env)


def test_every_flag_that_the_docs_name_exists():
    commands = re.findall(r"^  (\w+) ", succeed(SHARDWELL, "--help").stdout, re.MULTILINE)
    helps = "".join(succeed(SHARDWELL, command, "--help").stdout for command in commands)
    text = "".join(page.read_text() for page in PAGES)
    shown = " ".join(re.findall(rf"`--[^`]*|shardwell (?:{'|'.join(commands)}) [^`\n]*", text))
    of_other_programs = {
        "--mca",
        "--mpi",
        "--gres",
        "--slurm",
        "--target",
        "--emulator",
        "--build-arg",
    }
    flags = set(re.findall(r"--[a-z-]+", shown)) - of_other_programs
    assert flags - set(re.findall(r"--[a-z-]+", helps)) == set()


def test_every_cpp_member_that_the_user_docs_name_exists():
    headers = "".join(path.read_text() for path in (ROOT / "include/shardwell").iterdir())
    text = "".join(page.read_text() for page in PAGES if page.name != "architecture.md")
    names = {name for pair in re.findall(r"`(?:sw::)?([A-Z]\w+)::(\w+)", text) for name in pair}
    assert names - set(re.findall(r"\w+", re.sub("//.*", "", headers))) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page(page):
    for file, anchor in re.findall(r"\]\((?!http)([^ )#]*)#?([^ )]*)\)", page.read_text()):
        target = Path(page.parent, file) if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
