"""`Kernels` for another architecture, whose library runs in an emulated process."""

import ctypes
import mmap
import os
import subprocess
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from unittest.mock import patch

import numpy as np

from sonorant.engines import kernels

MEMORY_BYTES = 64 * 2**20
ARGUMENTS = 12  # as in remote_call.c
STRUCTURES = ctypes.Structure | ctypes.Array


@contextmanager
def emulated_kernels(command, library, variant):
    """`command` starts remote_call.c under the emulator."""
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with NamedTemporaryFile() as file:
        file.truncate(MEMORY_BYTES)
        with subprocess.Popen([*command, library, file.name], env=environment, **pipes) as process:
            remote = RemoteLibrary(process, mmap.mmap(file.fileno(), 0))
            with patch.object(kernels, "_address", remote.noting(kernels._address)):
                try:
                    yield kernels.Kernels(remote, variant)
                finally:
                    process.kill()


class RemoteLibrary:
    """Stands in for `ctypes.CDLL`, and knows no function's signature.

    A call copies all that its arguments lead to into the shared memory, and afterwards copies back
    what changed. A word in a structure is taken for a pointer if it is a known array's address.
    """

    def __init__(self, process, memory):
        self._process, self._memory = process, np.frombuffer(memory, np.uint8)
        self._base = self._answer()
        self._tensors = {}  # by address; holding them keeps an address from being used again

    def noting(self, address_of):
        def noted(tensor, *args, **kwargs):
            address = address_of(tensor, *args, **kwargs)
            if address and tensor.nbytes >= self._tensors.get(address, tensor).nbytes:
                self._tensors[address] = tensor
            return address

        return noted

    def __getitem__(self, name):
        def function(*arguments):
            result = self._call(name, *arguments)
            if function.restype is None or not issubclass(function.restype, ctypes._Pointer):
                return function.restype and function.restype(result).value
            target = function.restype._type_()
            self._call("memcpy", target, result, ctypes.sizeof(target))
            return ctypes.pointer(target)

        function.__name__, function.restype = name, ctypes.c_int
        return function

    def __getattr__(self, name):
        return vars(self).setdefault(name, self[name])

    def _call(self, name, *arguments):
        self._copies, self._used = [], 0
        values = [self._translate(argument) for argument in arguments]
        print(name, *values, *[0] * (ARGUMENTS - len(values)), file=self._process.stdin, flush=True)
        result = self._answer()
        for original, copy, sent in self._copies:
            np.copyto(original, copy, where=copy != sent)
        return result

    def _translate(self, value):
        """What the other process must be given for an argument, or for a word of a structure."""
        if isinstance(value, STRUCTURES):
            return self._send_structure(value)
        if value in self._tensors:
            return self._send(value, self._tensors[value].nbytes)
        return int(value or 0)

    def _send_structure(self, structure):
        known = {
            ctypes.addressof(field): self._send_structure(field)
            for field in getattr(structure, "_values", {}).values()
            if isinstance(field, ctypes.Array)
        }
        if scratch := getattr(structure, "scratch", None):
            known[scratch] = self._send(scratch, structure.scratch_size)
        contents = np.frombuffer(bytearray(structure), np.uint8)
        words = contents[: len(contents) // 8 * 8].view(np.int64)
        words[:] = [known.get(word) or self._translate(word) for word in words.tolist()]
        return self._send(ctypes.addressof(structure), len(contents), contents)

    def _send(self, address, size, contents=None):
        original = np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)
        start, self._used = self._used, self._used + (size + 63) // 64 * 64
        copy = self._memory[start : start + size]
        copy[:] = original if contents is None else contents
        self._copies.append((original, copy, copy.copy()))
        return self._base + start

    def _answer(self):
        line = self._process.stdout.readline()
        assert line, f"the emulated process ended with status {self._process.wait()}"
        return int(line)
