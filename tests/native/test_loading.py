"""Which variant is loaded, and what happens when none can be."""

import ctypes
import json
import logging
import shutil
import sys
from pathlib import Path

import pytest
import torch

from native import build
from sonorant.engines import devices, kernel_variants, kernels
from sonorant.engines.cosyvoice.flow.native import native_blocks
from sonorant.engines.devices import pick_kernels
from sonorant.engines.interface import LoadOptions
from sonorant.engines.lm.backend import choose_backend
from sonorant.errors import ModelError

CPU = torch.device("cpu")
ZEN_3 = "avx2 fma3"
SKYLAKE = f"{ZEN_3} avx512_f avx512_bw avx512_dq avx512_vl"
MENDING = "run `make native` or reinstall"

pytestmark = pytest.mark.skipif(
    build.AVX2 not in build.variants_for(), reason="needs Linux on x86-64"
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the built libraries, which is loaded in their place."""
    shutil.copytree(kernel_variants.LIBRARIES, tmp_path / "lib")
    monkeypatch.setattr(kernel_variants, "LIBRARIES", tmp_path / "lib")
    monkeypatch.delenv("SONORANT_KERNELS", raising=False)
    pretend_processor(monkeypatch, ZEN_3)
    return tmp_path / "lib"


def pretend_processor(monkeypatch, capabilities):
    """Loading a variant runs none of its vector instructions, so any processor can load any."""
    monkeypatch.setattr(devices, "kernels_fault", lambda kernels: None)  # It would run them.
    found = {"avx2": False, "avx512_f": False} | dict.fromkeys(capabilities.split(), True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found)


def assert_falls_back(caplog, cause):
    assert pick_kernels(CPU) is None
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert "several times as long" in record.message
    assert cause in record.message
    with pytest.raises(ModelError, match="int16 is not available") as refusal:
        pick_kernels(CPU, "int16")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("capabilities", "variant", "has_flow"),
    [
        (ZEN_3, "avx2", False),
        (f"{ZEN_3} avx512_f", "avx2", False),
        (f"{ZEN_3} avx_vnni", "avx-vnni", False),
        (SKYLAKE, "avx512", False),
        (f"{SKYLAKE} avx512_vnni", "avx512-vnni", False),
        (f"{SKYLAKE} avx512_vnni avx512_bf16 avx_vnni", "avx512-bf16", True),
    ],
)
def test_a_processor_gets_its_fastest_variant(
    folder, monkeypatch, caplog, capabilities, variant, has_flow
):
    pretend_processor(monkeypatch, capabilities)
    with caplog.at_level(logging.INFO):
        found = pick_kernels(CPU)
    assert (found.variant, found.has_int8, found.has_flow) == (variant, True, has_flow)
    assert caplog.messages == [f"Using the native kernels for {variant}"]


@pytest.mark.parametrize(
    ("capabilities", "variants"), [("neon", ["neon"]), ("neon dot", ["neon-dotprod", "neon"])]
)
def test_an_arm_processor_is_offered_its_fastest_variant_first(
    folder, monkeypatch, capabilities, variants
):
    monkeypatch.setenv("CXX", "no-such-compiler")
    build.build(folder, "aarch64")
    pretend_processor(monkeypatch, capabilities)
    assert [variant.name for variant in kernel_variants.runnable_variants()] == variants


def test_torch_knows_every_capability_that_a_variant_needs():
    needs = {need for variant in build.variants_for() for need in variant.needs.split()}
    assert needs <= torch.cpu.get_capabilities().keys()


@pytest.mark.parametrize("capabilities", ["", "avx", "avx2", "neon dot"])
def test_a_processor_without_a_variant_falls_back(folder, monkeypatch, caplog, capabilities):
    pretend_processor(monkeypatch, capabilities)
    assert_falls_back(caplog, "x86-64 processor with AVX2")


def test_a_variant_can_be_forced_if_the_processor_runs_it(folder, monkeypatch, caplog):
    pretend_processor(monkeypatch, SKYLAKE)
    monkeypatch.setenv("SONORANT_KERNELS", "avx2")
    assert pick_kernels(CPU).variant == "avx2"
    caplog.clear()
    monkeypatch.setenv("SONORANT_KERNELS", "avx512-bf16")
    assert_falls_back(caplog, "may be only: avx512, avx2")


def test_a_variant_that_was_left_out_gives_way_to_the_next(folder, monkeypatch, caplog):
    manifest = json.loads((folder / "manifest.json").read_text())
    entry = next(entry for entry in manifest["variants"] if entry["name"] == "avx-vnni")
    entry["error"] = "unrecognized option"
    (folder / "manifest.json").write_text(json.dumps(manifest))
    pretend_processor(monkeypatch, f"{ZEN_3} avx_vnni")
    assert pick_kernels(CPU).variant == "avx2"
    assert "avx-vnni variant was not built: unrecognized option" in caplog.text


@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("libsonorant-avx2.so", None, "No such file"),
        ("libsonorant-avx2.so", b"", "is damaged"),
        ("libsonorant-avx2.so", b"text" * 100, "is damaged"),
        ("manifest.json", None, "they were not built"),
        ("manifest.json", b"", "they were not built"),
        ("manifest.json", b'{"variants": [{}]}', "they were not built"),
    ],
)
def test_a_missing_or_damaged_file_falls_back_with_the_cause(folder, caplog, file, contents, cause):
    (folder / file).unlink()
    if contents is not None:
        (folder / file).write_bytes(contents)
    assert_falls_back(caplog, cause)
    assert MENDING in caplog.text


@pytest.mark.parametrize("padding", [b"", b"\0"], ids=["cut", "half zeroed"])
def test_a_library_with_a_sound_header_and_a_damaged_body_is_never_loaded(
    folder, monkeypatch, caplog, padding
):
    library = folder / "libsonorant-avx512.so"
    contents = library.read_bytes()
    half = len(contents) // 2
    library.write_bytes(contents[:half] + padding * (len(contents) - half))
    pretend_processor(monkeypatch, SKYLAKE)
    assert pick_kernels(CPU).variant == "avx2"
    assert f"{library} is damaged" in caplog.text and MENDING in caplog.text


def test_a_library_of_another_abi_is_not_used(folder, monkeypatch, caplog):
    built = kernels.ABI_VERSION
    monkeypatch.setattr(kernels, "ABI_VERSION", built + 1)
    assert_falls_back(caplog, f"has ABI {built}, not {built + 1}")


def test_a_library_with_other_structures_is_not_used(folder, monkeypatch, caplog):
    monkeypatch.setattr(kernels, "_STRUCTURES", kernels._STRUCTURES[::-1])
    assert_falls_back(caplog, "structures of other sizes")


def test_without_a_compiler_torch_does_the_work_and_one_line_says_so(folder, monkeypatch, caplog):
    shutil.rmtree(folder)
    monkeypatch.setenv("CXX", "no-such-compiler")
    build.build(folder)
    backend = choose_backend(LoadOptions("", device="cpu", quantize="int8"))
    assert (backend.kernels, backend.bits) == (None, 8)
    assert native_blocks(256, CPU, torch.bfloat16) is None
    (message,) = caplog.messages
    assert "no C++ compiler" in message
    assert MENDING in message


@pytest.mark.parametrize(("device", "compile"), [("cpu", False), ("cuda", True)])
def test_where_kernels_are_ruled_out_only_an_integer_precision_complains(caplog, device, compile):
    assert pick_kernels(torch.device(device), "auto", compile) is None
    assert not caplog.records
    with pytest.raises(ModelError, match="int16 needs the CPU and compiled kernels"):
        pick_kernels(torch.device(device), "int16", compile)


def test_int8_is_refused_where_it_is_slow(folder, monkeypatch):
    kernels = pick_kernels(CPU)
    kernels.has_int8 = False  # as on Armv8.0
    monkeypatch.setattr(devices, "load_kernels", lambda find_fault: (kernels, None))
    with pytest.raises(ModelError, match=r"needs a processor with AVX2.*; this one can do int16"):
        pick_kernels(CPU, "int8")


def test_on_a_mac_torchs_openmp_is_made_global_first(folder, monkeypatch, tmp_path, caplog):
    opened, dlopen = [], ctypes.CDLL

    def noting(path, mode=ctypes.RTLD_LOCAL):
        opened.append((Path(path).name, mode))
        return dlopen(path, mode)

    monkeypatch.setattr(ctypes, "CDLL", noting)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "__init__.py"))
    assert_falls_back(caplog, "libomp.dylib")
    opened.clear()
    (folder / "libomp.dylib").symlink_to("libsonorant-avx512.so")  # Any library stands in for it.
    assert pick_kernels(CPU).variant == "avx2"
    assert opened == [
        ("libomp.dylib", ctypes.RTLD_GLOBAL),
        ("libsonorant-avx2.so", ctypes.RTLD_LOCAL),
    ]


def test_the_kernels_share_torchs_openmp_runtime():
    assert pick_kernels(CPU) is not None
    mapped = {Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    (runtime,) = (path for path in mapped if path.name.startswith("libgomp.so"))
    assert runtime.is_relative_to(Path(torch.__file__).resolve().parent)
