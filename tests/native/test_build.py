"""The build script, on a source of one line so that it is quick."""

import json
import os
import shutil

import pytest

from native import build

COMPILER = os.environ.get("CXX") or "c++"

pytestmark = pytest.mark.skipif(
    not (build.variants_for() and shutil.which(COMPILER.split()[0])),
    reason="needs a C++ compiler, and Linux on x86-64 or aarch64",
)


@pytest.fixture
def source(tmp_path, monkeypatch):
    shutil.copy(build.SOURCES / "build.py", tmp_path)
    monkeypatch.setattr(build, "SOURCES", tmp_path)
    monkeypatch.setattr(build, "IN_PLACE", tmp_path / "lib")
    (tmp_path / "one.cpp").write_text("int one() { return 1; }")
    return tmp_path / "one.cpp"


def libraries():
    return {path.name: path.stat().st_mtime_ns for path in build.IN_PLACE.glob("*.so")}


def test_only_what_is_out_of_date_is_built_again(source):
    build.main()
    first = libraries()
    assert len(first) == len(build.variants_for())
    damaged = build.variants_for()[-1].file
    os.truncate(build.IN_PLACE / damaged, 4096)
    build.main()
    second = libraries()
    assert {name for name in first if second[name] != first[name]} == {damaged}
    source.with_name("one.h").write_text("// a new header")
    build.main()
    assert all(libraries()[name] != second[name] for name in first)


def test_a_wrapped_compiler_that_lacks_an_instruction_set_builds_the_rest(
    source, monkeypatch, capsys
):
    fastest = build.variants_for()[0]
    wrapper = source.with_name("old compiler.sh")
    wrapper.write_text(
        f'case "$*" in *"{fastest.flags}"*) echo "error: no such flag" >&2; exit 1;; esac; "$@"'
    )
    monkeypatch.setenv("CXX", f"sh '{wrapper}' {COMPILER}")
    build.main()
    warning = f"The {fastest.name} kernels are left out: error: no such flag\n"
    assert capsys.readouterr().err == warning
    entries = json.loads((build.IN_PLACE / "manifest.json").read_text())["variants"]
    assert [entry["name"] for entry in entries if entry["error"]] == [fastest.name]
    assert libraries().keys() == {entry["file"] for entry in entries if not entry["error"]}


def test_a_mistake_in_the_source_fails_and_leaves_no_stale_library(source):
    build.main()
    source.write_text("int one() { return two; }")
    with pytest.raises(SystemExit, match=r"one\.cpp:1:\d+: error"):
        build.main()
    assert [path.name for path in build.IN_PLACE.iterdir()] == ["manifest.json"]


def test_another_machines_variants_can_be_built_into_another_folder(source, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    folder = source.with_name("arm")
    build.main(["--machine", "aarch64", "--output", str(folder)])
    entries = json.loads((folder / "manifest.json").read_text())["variants"]
    assert [entry["name"] for entry in entries] == ["neon-dotprod", "neon"]
    assert not build.IN_PLACE.exists()


def test_a_build_that_requires_the_kernels_fails_without_one(source, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("SONORANT_REQUIRE_KERNELS", "1")
    with pytest.raises(build.BuildError, match="no-such-compiler"):
        build.build(build.IN_PLACE)


def pretend_machine(monkeypatch, system, machine):
    monkeypatch.setattr(build.sys, "platform", system)
    monkeypatch.setattr(build.platform, "machine", lambda: machine)


def test_apple_silicon_is_linked_with_no_openmp_of_its_own(source, monkeypatch):
    pretend_machine(monkeypatch, "darwin", "arm64")
    compiler = source.with_name("echo.sh")
    compiler.write_text('for output; do :; done; echo "$*" > "$output"')
    monkeypatch.setenv("CXX", f"sh '{compiler}'")
    assert build.build(build.IN_PLACE) == {"neon-dotprod": None}
    command = (build.IN_PLACE / "libsonorant-neon-dotprod.so").read_text()
    assert "dynamic_lookup" in command and "gomp" not in command


@pytest.mark.parametrize(
    ("system", "machine"), [("linux", "riscv64"), ("darwin", "x86_64"), ("win32", "AMD64")]
)
def test_another_platform_gets_an_empty_manifest(source, monkeypatch, system, machine):
    pretend_machine(monkeypatch, system, machine)
    assert build.build(build.IN_PLACE) == {}
    assert json.loads((build.IN_PLACE / "manifest.json").read_text())["variants"] == []
