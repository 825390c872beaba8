"""Loading the network: the published ONNX file is converted once, and kept in the cache.

The exporter kept the names of biases and norms but not of most weights, so those are found through
the nodes that use them.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from sonorant.engines.cache import cached
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.network.model import Network
from sonorant.engines.weights import reading

ALBERT_LAYER = "encoder.albert_layer_groups.0.albert_layers.0"
DECODER = "decoder.decoder"

NamedTensors = Iterator[tuple[str, Tensor]]


def load_vocabulary(options: LoadOptions) -> dict[str, int]:
    path = fetch_file(options, "tokenizer.json")
    with reading(path, "Kokoro's tokenizer"):
        return dict(json.loads(path.read_bytes())["model"]["vocab"])


def load_network(options: LoadOptions) -> Network:
    """In fp32. The weights are mapped, so one that is never read takes no memory."""
    published, _ = sources = weight_sources(options)
    return _assemble(cached("kokoro", sources, lambda: _convert(published)))


def weight_sources(options: LoadOptions) -> list[Path]:
    """The files that decide the weights: the published one, and this."""
    return [fetch_file(options, "onnx/model.onnx"), Path(__file__)]


def _convert(published: Path) -> dict[str, Tensor]:
    with reading(published, "Kokoro v1.0's fp32 ONNX file"):
        _assemble(weights := read_onnx(published))
    return weights


def _assemble(weights: dict[str, Tensor]) -> Network:
    with torch.device("meta"):
        network = Network()
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False)


class _OnnxGraph:
    """An ONNX file's tensors, by their own names or by the nodes that take them."""

    def __init__(self, path: Path) -> None:
        import onnx  # It is slow to import, and most starts find the converted file.

        self._to_array = onnx.numpy_helper.to_array
        graph = onnx.load(path, load_external_data=False).graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        self._inputs = {node.name: list(node.input) for node in graph.node}
        self._weight_of_bias = {
            node.input[2]: node.input[1]
            for node in graph.node
            if node.op_type in ("Conv", "ConvTranspose", "Gemm") and len(node.input) == 3
        }

    def __getitem__(self, name: str) -> Tensor:
        return torch.tensor(self._to_array(self._tensors[name]))

    def has_node(self, node: str) -> bool:
        return node in self._inputs

    def input(self, node: str, index: int = 1) -> Tensor:
        return self[self._inputs[node][index]]

    def layer(self, name: str) -> tuple[Tensor, Tensor]:
        """The weight and bias of a convolution or linear layer, as the file lays them out."""
        return self[self._weight_of_bias[f"{name}.bias"]], self[f"{name}.bias"]

    def matmul(self, node: str) -> tuple[Tensor, Tensor]:
        inputs = self._inputs[f"{node}/Add"]
        bias = next(self[name] for name in inputs if name in self._tensors)
        return self.input(f"{node}/MatMul").T, bias


def read_onnx(path: Path) -> dict[str, Tensor]:
    """The state dict of `Network`."""
    graph = _OnnxGraph(path)
    parts = {
        "albert": _albert(graph),
        "prosody": _prosody(graph),
        "text_encoder": _text_encoder(graph),
        "decoder": _decoder(graph),
        "generator": _generator(graph),
    }
    return {
        f"{part}.{name}": tensor.contiguous()
        for part, tensors in parts.items()
        for name, tensor in tensors
    }


def _pair(name: str, weight: Tensor, bias: Tensor) -> NamedTensors:
    yield f"{name}.weight", weight
    yield f"{name}.bias", bias


def _conv(name: str, weight: Tensor, bias: Tensor) -> NamedTensors:
    """Lay a convolution or a linear layer out as `Conv` does: [outputs, taps, inputs]."""
    return _pair(name, weight[:, None] if weight.ndim == 2 else weight.transpose(1, 2), bias)


def _lstm(name: str, graph: _OnnxGraph, node: str) -> NamedTensors:
    def reordered(gates: Tensor) -> Tensor:
        """From ONNX's order of gates to torch's."""
        input_gate, output, forget, cell = gates.chunk(4)
        return torch.cat([input_gate, forget, cell, output])

    inputs, recurrent, biases = (graph.input(f"{node}/LSTM", index) for index in (1, 2, 3))
    for direction, suffix in enumerate(("l0", "l0_reverse")):
        input_bias, recurrent_bias = biases[direction].chunk(2)
        yield f"{name}.lstm.weight_ih_{suffix}", reordered(inputs[direction])
        yield f"{name}.lstm.weight_hh_{suffix}", reordered(recurrent[direction])
        yield f"{name}.lstm.bias_ih_{suffix}", reordered(input_bias)
        yield f"{name}.lstm.bias_hh_{suffix}", reordered(recurrent_bias)


def _albert(graph: _OnnxGraph) -> NamedTensors:
    embeddings, layer = "encoder.bert.embeddings", f"encoder.bert.{ALBERT_LAYER}"
    node = f"/encoder/bert/{ALBERT_LAYER.replace('.albert', '/albert')}"
    yield "tokens", graph[f"{embeddings}.word_embeddings.weight"]
    only_type = graph[f"{embeddings}.token_type_embeddings.weight"][0]
    yield "positions", graph[f"{embeddings}.position_embeddings.weight"] + only_type
    for ours, theirs in {
        "embedding_norm": f"{embeddings}.LayerNorm",
        "attention_norm": f"{layer}.attention.LayerNorm",
        "output_norm": f"{layer}.full_layer_layer_norm",
    }.items():
        yield from _pair(ours, graph[f"{theirs}.weight"], graph[f"{theirs}.bias"])
    for ours, theirs in {
        "widen": "/encoder/bert/encoder/embedding_hidden_mapping_in",
        "attended": f"{node}/attention/dense",
        "up": f"{node}/ffn",
        "down": f"{node}/ffn_output",
        "narrow": "/encoder/bert_encoder",
    }.items():
        yield from _conv(ours, *graph.matmul(theirs))
    three = [graph.matmul(f"{node}/attention/{part}") for part in ("query", "key", "value")]
    yield from _conv("qkv", *(torch.cat(parts) for parts in zip(*three, strict=True)))


def _adain_block(name: str, graph: _OnnxGraph, theirs: str, node: str) -> NamedTensors:
    for index in (1, 2):
        yield from _conv(f"{name}.conv{index}", *graph.layer(f"{theirs}.conv{index}"))
        yield from _pair(f"{name}.norm{index}.fc", *graph.layer(f"{theirs}.norm{index}.fc"))
    if graph.has_node(f"{node}/conv1x1/Conv"):
        yield f"{name}.conv1x1.weight", graph.input(f"{node}/conv1x1/Conv").transpose(1, 2)
    if graph.has_node(f"{node}/pool/ConvTranspose"):
        weight, bias = graph.layer(f"{theirs}.pool")
        yield from _pair(f"{name}.pool", weight[:, 0].T, bias)


def _prosody(graph: _OnnxGraph) -> NamedTensors:
    theirs, node = "encoder.predictor", "/encoder/predictor"
    for index in range(3):
        yield from _lstm(f"lstms.{index}", graph, f"{node}/text_encoder/lstms.{2 * index}")
        norm = graph.layer(f"{theirs}.text_encoder.lstms.{2 * index + 1}.fc")
        yield from _pair(f"norms.{index}.fc", *norm)
    yield from _lstm("duration_lstm", graph, f"{node}/lstm")
    yield from _pair("duration_project", *graph.matmul(f"{node}/duration_proj/linear_layer"))
    yield from _lstm("contour_lstm", graph, "/encoder/shared")
    for ours, contour in (("pitch", "F0"), ("energy", "N")):
        for index in range(3):
            block = f"{contour}.{index}"
            name = f"{ours}.blocks.{index}"
            yield from _adain_block(name, graph, f"{theirs}.{block}", f"/encoder/{block}")
        weight, bias = graph.layer(f"{theirs}.{contour}_proj")
        yield from _pair(f"{ours}.project", weight[..., 0], bias)


def _text_encoder(graph: _OnnxGraph) -> NamedTensors:
    theirs = "encoder.text_encoder"
    yield "tokens", graph[f"{theirs}.embedding.weight"]
    for index in range(3):
        yield from _conv(f"convs.{index}", *graph.layer(f"{theirs}.cnn.{index}.0"))
        norm = f"{theirs}.cnn.{index}.1"
        yield from _pair(f"norms.{index}", graph[f"{norm}.gamma"], graph[f"{norm}.beta"])
    yield from _lstm("lstm", graph, "/encoder/text_encoder/lstm")


def _decoder(graph: _OnnxGraph) -> NamedTensors:
    for name in ("F0_conv", "N_conv"):
        yield from _pair(name, *graph.layer(f"{DECODER}.{name}"))
    yield from _conv("asr_res", *graph.layer(f"{DECODER}.asr_res.0"))
    for name in ("encode", *(f"decode.{index}" for index in range(4))):
        yield from _adain_block(name, graph, f"{DECODER}.{name}", f"/decoder/decoder/{name}")


def _snake_block(name: str, graph: _OnnxGraph, theirs: str) -> NamedTensors:
    for layer in (f"{half}.{index}" for half in (1, 2) for index in range(3)):
        yield from _conv(f"{name}.convs{layer}", *graph.layer(f"{theirs}.convs{layer}"))
        yield from _pair(f"{name}.adain{layer}.fc", *graph.layer(f"{theirs}.adain{layer}.fc"))
        yield f"{name}.alpha{layer}", graph[f"{theirs}.alpha{layer}"].flatten()


def _generator(graph: _OnnxGraph) -> NamedTensors:
    theirs = f"{DECODER}.generator"
    yield from _pair("source.mix", *graph.matmul("/decoder/decoder/generator/m_source/l_linear"))
    yield from _conv("conv_post", *graph.layer(f"{theirs}.conv_post"))
    for index, stage in enumerate(("first", "second")):
        weight, bias = graph.layer(f"{theirs}.ups.{index}")
        # [inputs, outputs, 2 * rate] -> [rate * outputs, 2, inputs]; the earlier row's taps first.
        taps = torch.unflatten(weight, 2, (2, -1)).flip(2).permute(3, 1, 2, 0)
        yield from _pair(f"{stage}.up", taps.flatten(0, 1), bias.repeat(len(taps)))
        weight, bias = graph.layer(f"{theirs}.noise_convs.{index}")
        yield from _conv(f"{stage}.source_conv", weight.transpose(1, 2).flatten(1), bias)
        yield from _snake_block(f"{stage}.source_block", graph, f"{theirs}.noise_res.{index}")
        for block in range(3):
            name = f"{theirs}.resblocks.{3 * index + block}"
            yield from _snake_block(f"{stage}.blocks.{block}", graph, name)
