"""Decoding steps of one fixed shape, which torch.compile can turn into a CUDA graph."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from sonorant.engines.lm.decoder import KVCache, TorchDecoder

Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

MAX_POSITIONS = 4096
MAX_DECODE_STEPS = 2
"""More positions at once are a prefill, which gains little from a graph."""
MAX_BUFFER_BYTES = 2 * 2**30
"""A large model gets fewer slots, since every step reads all of them."""
WARM_UP_STEPS = 3
"""torch compiles at the first step, records the graph at the second, and replays it after that."""


class StaticDecoder:
    """A `Decoder` that decodes through a static KV cache with a fixed number of slots.

    Each sequence keeps its own `KVCache`, which a slot mirrors while it is being decoded. So any
    number of jobs can wait, and a cache is copied in only when no slot has its current version.
    """

    def __init__(self, eager: TorchDecoder, slots: int, compile: Callable[[Step], Step]) -> None:
        self._eager = eager
        self._length = min(MAX_POSITIONS, len(eager.rope_table))
        like = eager.new_cache().data
        layers, _, heads, _, head_dim = like.shape
        slot_bytes = layers * 2 * heads * self._length * head_dim * like.element_size()
        slots = max(min(slots, MAX_BUFFER_BYTES // slot_bytes), 1)
        # Separate buffers, because a write to a view of a large one may be compiled as a copy.
        size = (slots, heads, self._length, head_dim)
        self._buffers = [(like.new_zeros(size), like.new_zeros(size)) for _ in range(layers)]
        for pair in self._buffers:
            for buffer in pair:
                torch._dynamo.mark_static_address(buffer)
        self._versions: list[object] = [None] * slots
        self._step = torch.inference_mode()(compile(self._uncompiled_step))
        # torch keeps CUDA graphs for each thread, and compiles again for each thread count. So one
        # thread runs the step, whichever worker calls.
        self._thread = ThreadPoolExecutor(1, "sonorant-graph")

    def new_cache(self) -> KVCache:
        return self._eager.new_cache()

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Compile now, so that a failure comes before any job's cache depends on the graph."""
        cache = self.new_cache()
        x = torch.zeros(1, self._eager.args.dim, device=cache.data.device)
        for _ in range(WARM_UP_STEPS):
            self._decode(x, [cache])

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        batch, steps, _ = x.shape
        fits = max(cache.length for cache in caches) + steps <= self._length
        if steps > MAX_DECODE_STEPS or batch > len(self._versions) or not fits:
            return self._eager(x, caches)
        return torch.stack([self._decode(x[:, step], caches) for step in range(steps)], 1)

    def _decode(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        slots = self._assign_slots(caches)
        # Idle slots write to the last position, which a sequence overwrites before it reads it.
        positions = [self._length - 1] * len(self._versions)
        for slot, cache in zip(slots, caches, strict=True):
            positions[slot] = cache.extend(1)
        rows = x.new_zeros(len(positions), x.shape[1])
        rows[slots] = x
        inputs = rows, torch.tensor(positions, device=x.device)
        rows, written = self._thread.submit(self._step, *inputs).result()
        for slot, cache in zip(slots, caches, strict=True):
            cache.data[:, :, :, cache.length - 1] = written[:, :, slot]
            self._versions[slot] = cache.version
        return rows[slots]

    def _assign_slots(self, caches: Sequence[KVCache]) -> list[int]:
        slot_of = {version: slot for slot, version in enumerate(self._versions)}
        taken = {slot_of.get(cache.version) for cache in caches}
        free = (slot for slot in range(len(self._versions)) if slot not in taken)
        return [
            slot_of[cache.version] if cache.version in slot_of else self._copy_in(cache, next(free))
            for cache in caches
        ]

    def _copy_in(self, cache: KVCache, slot: int) -> int:
        if cache.length:
            for pair, stored in zip(self._buffers, cache.data, strict=True):
                for buffer, part in zip(pair, stored, strict=True):
                    buffer[slot, :, : cache.length] = part[:, : cache.length]
        return slot

    def _uncompiled_step(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the new keys and values as [layer, 2, slot, head, channel]."""
        mask = torch.arange(self._length, device=x.device) <= positions[:, None, None, None]
        written: list[Tensor] = []
        attention = partial(_attend, self._buffers, positions, mask, written)
        x = self._eager.forward(x[:, None], positions[:, None], attention)[:, 0]
        return x, torch.stack(written)


def _attend(
    buffers: Sequence[tuple[Tensor, Tensor]],
    positions: Tensor,
    mask: Tensor,
    written: list[Tensor],
    layer: int,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
) -> Tensor:
    stored = buffers[layer]
    slots, kv_heads, _, head_dim = keys.shape
    new = torch.stack([keys[:, :, 0], values[:, :, 0]]).to(stored[0].dtype)
    written.append(new)
    for buffer, part in zip(stored, new.unbind(), strict=True):
        buffer[torch.arange(slots, device=keys.device), :, positions] = part
    # Query heads that share a key head are folded into the steps axis, so keys are not repeated.
    grouped = queries.reshape(slots, kv_heads, -1, head_dim).to(new.dtype)
    return scaled_dot_product_attention(grouped, *stored, mask).reshape(queries.shape).float()
