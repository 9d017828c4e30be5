"""Putting into an ONNX file what `predict` does before and after the network.

The steps are in ONNX's text syntax, where `to` is 1 for float32, 2 uint8, 7 int64 and 11 float64.
"""

import re
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper, parser

from segment.core.card import ModelCard
from segment.core.geometry import Preprocessing
from segment.inference.onnx_backend import INPUT, MASK, NETWORK_INPUT, OUTPUT, OWN

# `Bands.__call__`, on stored values.
_SCALING = """
    unknown = IsNaN(bands)
    measured = Where(unknown, black, bands)
    above = Sub(measured, black)
    stretched = Mul(above, gain)
    clipped = Clip(stretched, darkest, brightest)
    pixels = Round(clipped)
"""
# `Preprocessing.network_size`.
_SIZES = {
    "fixed": "size = Identity(fixed_size)",
    "native": """
    wish = Mul(sides, zoom)
    steps = Div(wish, multiple)
    """,
    "scale": """
    area = ReduceProd(sides)
    ratio = Div(network_area, area)
    scale = Sqrt(ratio)
    scaled = Mul(sides, scale)
    wish = Min(scaled, longest)
    steps = Div(wish, multiple)
    """,
}
_SNAP = """
    whole_steps = Round(steps)
    some_steps = Max(whole_steps, unit)
    snapped = Mul(some_steps, multiple)
    size = Cast<to=7>(snapped)
"""
# Along the axis `$`: the two pixels that each new one lies between, times their weights.
_NEIGHBOURS = """
        old_$ = Gather(old_sides, axis_$)
        new_$ = Gather(new_sides, axis_$)
        centres_$ = Range(half, new_$, unit)
        stride_$ = Div(old_$, new_$)
        moved_$ = Mul(centres_$, stride_$)
        place_$ = Sub(moved_$, half)
        before_$ = Floor(place_$)
        after_$ = Ceil(place_$)
        end_$ = Sub(old_$, unit)
        first_$ = Max(before_$, origin)
        second_$ = Min(after_$, end_$)
        first_index_$ = Cast<to=7>(first_$)
        second_index_$ = Cast<to=7>(second_$)
        first_pixel_$ = Gather<axis=$>(source_$, first_index_$)
        second_pixel_$ = Gather<axis=$>(source_$, second_index_$)
        past_$ = Sub(place_$, before_$)
        share_$ = Cast<to=1>(past_$)
        fine_$ = Mul(share_$, full_weight)
        rounded_$ = Round(fine_$)
        second_weight_$ = Unsqueeze(rounded_$, later_axes_$)
        first_weight_$ = Sub(full_weight, second_weight_$)
        first_part_$ = Mul(first_pixel_$, first_weight_$)
        second_part_$ = Mul(second_pixel_$, second_weight_$)
"""
# `resize_photo`, in OpenCV's fixed-point arithmetic. ONNX's own Resize rounds a tenth of the
# values the other way, which is enough to change 1% of a mask.
_RESIZE = f"""
    start = Greater(two, one)
    fitted = Loop("", start, pixels) <body = shrink (
        int64 turn, bool going, float[?,?,?,?] source_2
    ) => (bool is_large, float[?,?,?,?] smaller) {{
        old_size = Shape<start=1, end=3>(source_2)
        quotients = Div(old_size, size)
        quotient = ReduceMin<keepdims=0>(quotients)
        is_large = Greater(quotient, one)
        half_size = Div(old_size, two)
        new_size = Where(is_large, half_size, size)
        old_sides = Cast<to=11>(old_size)
        new_sides = Cast<to=11>(new_size)
        {_NEIGHBOURS.replace("$", "2")}
        across = Add(first_part_2, second_part_2)
        shifted = Mul(across, shift_4)
        source_1 = Floor(shifted)
        {_NEIGHBOURS.replace("$", "1")}
        upper_shifted = Mul(first_part_1, shift_16)
        lower_shifted = Mul(second_part_1, shift_16)
        upper_part = Floor(upper_shifted)
        lower_part = Floor(lower_shifted)
        quarters = Sum(upper_part, lower_part, two_quarters)
        levels = Mul(quarters, shift_2)
        smaller = Floor(levels)
    }}>
    resized = Cast<to=2>(fitted)
"""
# `upsampled_argmax`, class by class, so that memory does not grow with their number.
_DECIDE = """
    biased = Sub(logits, margins)
    planes = Transpose<perm=[3,0,1,2]>(biased)
    mask_shape = Shape<end=3>(images)
    nothing = Expand(lowest, mask_shape)
    blank = Expand(first_id, mask_shape)
    top, mask = Loop(classes, "", nothing, blank) <body = contest (
        int64 index, bool on, float[?,?,?] best, leader
    ) => (bool go_on, float[?,?,?] better, winner) {
        plane = Gather(planes, index)
        picture = Unsqueeze(plane, first_axis)
        enlarged = Resize<mode="linear", axes=[2,3]>(picture, "", "", photo_size)
        logit = Squeeze(enlarged, first_axis)
        wins = Greater(logit, best)
        better = Max(logit, best)
        id = Gather(ids, index)
        winner = Where(wins, id, leader)
        go_on = Identity(on)
    }>
"""


def make_standalone(model: onnx.ModelProto, card: ModelCard, margin: float) -> str:
    """Let the network in `model` take a photo and give its mask too. Says what it takes."""
    setup, graph = card.preprocessing, model.graph
    count, height, width, _ = (side.dim_value for side in graph.input[0].type.tensor_type.shape.dim)
    kind = "fixed" if setup.resize == "stretch" or height or width else setup.resize
    bands = setup.bands
    # One range for three bands is for a model that also knows 8-bit photos, or is of 0.2.0.
    is_deep = len(bands.white) == (len(bands.chosen) or bands.count)
    picks = bands.chosen or bands.count != bands.channels
    ids = np.array(card.labels.ids, np.uint8 if max(card.labels.ids) < 256 else np.int32)
    pixel_type, batch = "float" if is_deep else "uint8", count or "N"
    text = f"""
    standalone ({pixel_type}[{batch},H,W,{bands.count}] {INPUT})
        => ({ids.dtype}[{batch},H,W] {MASK}) {{
        photo_size = Shape<start=1, end=3>({INPUT})
        sides = Cast<to=11>(photo_size)
        bands = {"Gather<axis=3>(images, chosen)" if picks else "Identity(images)"}
        {_SCALING if is_deep else "pixels = Cast<to=1>(bands)"}
        {_SIZES[kind]} {_SNAP * (kind != "fixed")} {_RESIZE} {_DECIDE}
    }}"""
    own = parser.parse_graph(text)
    constants, used = _constants(setup, ids, margin), set(re.findall(r"\w+", text))
    own.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in constants.items() if name in used
    )
    _set_apart(own, {INPUT, NETWORK_INPUT, OUTPUT, MASK})

    cut = 1 + [node.output[0] for node in own.node].index(NETWORK_INPUT)
    for place, node in enumerate(own.node[:cut]):
        graph.node.insert(place, node)
    graph.node.extend(own.node[cut:])
    graph.initializer.extend(own.initializer)
    graph.value_info.append(graph.input.pop())
    graph.input.extend(own.input)
    graph.output.extend(own.output)
    values = "float32, as stored" if is_deep else "uint8"
    return f"{INPUT} is {batch} x H x W x {bands.count} ({values}), and {MASK} is its class ids."


def _constants(setup: Preprocessing, ids: np.ndarray, margin: float) -> dict[str, np.ndarray]:
    bands, area = setup.bands, prod(setup.size) * setup.zoom**2
    kinds: dict[Any, dict[str, Any]] = {
        np.float32: {
            "black": bands.black,
            "gain": 255 / np.subtract(bands.white, bands.black),
            "darkest": 0,
            "brightest": 255,
            "full_weight": 2048,
            "two_quarters": 2,
            **{f"shift_{bits}": 0.5**bits for bits in (2, 4, 16)},
            "lowest": -np.inf,
            "margins": margin * (np.arange(len(ids)) == 1),
        },
        np.float64: {
            "zoom": setup.zoom,
            "multiple": setup.multiple,
            "origin": 0,
            "half": 0.5,
            "unit": 1,
            "network_area": area,
            "longest": max(setup.network_size((1, 2**40))),  # of a strip
        },
        np.int64: {
            "chosen": np.resize(bands.chosen or range(1, bands.count + 1), bands.channels) - 1,
            "fixed_size": setup.network_size(setup.size),
            "axis_1": 0,
            "axis_2": 1,
            "later_axes_1": [1, 2],
            "later_axes_2": [1],
            "one": 1,
            "two": 2,
            "first_axis": [0],
            "classes": len(ids),
        },
        ids.dtype: {"ids": ids, "first_id": ids[0]},
    }
    return {name: np.array(v, kind) for kind, own in kinds.items() for name, v in own.items()}


def _set_apart(graph: onnx.GraphProto, shared: set[str]) -> None:
    """Give its names a prefix, so that none is the network's and our back end can tell them."""

    def apart(name: str) -> str:
        return OWN + name if name and name not in shared else name

    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = apart(value.name)
    for node in graph.node:
        node.name = OWN + node.output[0]
        node.input[:], node.output[:] = map(apart, list(node.input)), map(apart, list(node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _set_apart(attribute.g, shared)
