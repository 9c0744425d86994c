"""The reader of ONNX files, against the onnx package."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import hansa
from helpers import weights
from model_files import both_forms, compressed, fault_of, names_in

pytestmark = pytest.mark.usefixtures("here")

IDENTITY = helper.make_node("Identity", ["x"], ["y"])


def graph_of(initializers=(), nodes=(IDENTITY,), **options):
    return helper.make_graph(nodes, "graph", [], [], initializers, **options)


def saved(graph, path="model.onnx", **options):
    onnx.save(helper.make_model(graph, **options), path)
    return path


def array_named(name, seed=0):
    return numpy_helper.from_array(weights((4, 300), np.float32, seed), name)


def values_of(loaded):
    return hansa.cast(loaded, "float32") if isinstance(loaded, hansa.Tensor) else loaded


@pytest.mark.parametrize("is_raw", [True, False])
def test_every_type_in_raw_data_and_in_its_own_field(is_raw):
    tensors = []
    for name, code in TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING") or (name.startswith("FLOAT6") and not is_raw):
            continue
        kind = helper.tensor_dtype_to_np_dtype(code)
        numbers = np.arange(105).reshape(3, 5, 7) * 37 % 301
        array = (numbers + 1 if "UINT" in name or "E8M0" in name else numbers - 150).astype(kind)
        tensors.append(
            numpy_helper.from_array(array, name)
            if is_raw
            else helper.make_tensor(name, code, array.shape, array)
        )
        assert bool(tensors[-1].raw_data) == is_raw
    for form in both_forms(saved(graph_of(tensors))):
        assert hansa.info(form)["format"] == "onnx"
        with hansa.safe_open(form) as file:
            assert len(file.get_tensors()) == len(tensors)
            for tensor in tensors:
                expected, lazy = numpy_helper.to_array(tensor), file.get_slice(tensor.name)
                assert lazy.dtype == expected.dtype.name
                for index in np.s_[...], np.s_[1:, 3, ::2]:
                    assert np.array_equal(
                        np.asarray(values_of(lazy[index])),
                        expected[index].astype(np.asarray(values_of(lazy[index])).dtype),
                    ), tensor.name


def test_constants_subgraphs_functions_and_sparse_tensors():
    def constant(output, seed):
        return helper.make_node("Constant", [], [output], value=array_named("ignored", seed))

    indices = numpy_helper.from_array(np.array([1, 5]))
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(np.ones(2), "sparse"), indices, [9])
    branches = {
        "else_branch": graph_of([array_named("w", 2)], [constant("inner", 3)]),
        "then_branch": graph_of([array_named("w", 4)]),
    }
    nodes = [
        constant("c", 0),
        helper.make_node("ConstantOfShape", ["x"], ["filled"], value=array_named("", 1)),
        helper.make_node("If", ["x"], ["y"], **branches),
    ]
    empty = helper.make_tensor("empty", TensorProto.FLOAT, [0, 3], [])
    function = helper.make_function("own", "f", [], ["in function"], [constant("in function", 6)], [])
    graph = graph_of([array_named("top", 5), empty], nodes, sparse_initializer=[sparse])
    for form in both_forms(saved(graph, functions=[function], doc_string="long " * 999)):
        loaded = hansa.load_file(form)
        for seed, name in enumerate(["c", "filled.value", "w", "inner", "w#2", "top", "in function"]):
            assert np.array_equal(loaded.pop(name), weights((4, 300), np.float32, seed)), name
        rest = {name: array.tolist() for name, array in loaded.items()}
        assert rest == {"empty": [], "sparse.values": [1, 1], "sparse.indices": [1, 5]}


def test_what_is_no_plain_array_is_not_left_out_in_silence():
    words = helper.make_tensor("words", TensorProto.STRING, [1], [b"a"])
    short = array_named("short")
    short.raw_data = short.raw_data[:-4]
    assert names_in(compressed(saved(graph_of([words, short, array_named("w")])))) == ["w"]
    with pytest.raises(hansa.UnsupportedError, match="2 of its tensors"):
        hansa.load_file("model.onnx")
    few = TensorProto(name="few", data_type=TensorProto.INT64, dims=[3], int64_data=[1, 999])
    with pytest.raises(hansa.DataError, match="as many values"):
        hansa.load_file(saved(graph_of([few])))


def test_a_cut_model_is_bytes_with_a_warning():
    whole = Path(saved(graph_of([array_named("a"), array_named("b")]))).read_bytes()
    for size in 60, 3000, len(whole) - 1:
        Path("cut.onnx").write_bytes(whole[:size])
        assert "failed download" in fault_of("cut.onnx")


def test_nesting_has_a_limit():
    def field(number, content):
        size = len(content)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + content

    graph = graph_of([array_named("w")]).SerializeToString()
    for depth in range(1, 34):
        graph = field(1, IDENTITY.SerializeToString() + field(5, field(6, graph)))
        Path(f"{depth}.onnx").write_bytes(b"\x08\x09" + field(7, graph))
    assert names_in("32.onnx") == ["w"]
    assert "nested more than 100 deep" in fault_of("33.onnx")


def test_other_messages_get_no_warning():
    Path("tensor.pb").write_bytes(array_named("w").SerializeToString())
    Path("alike.pb").write_bytes(b"\x08\x01\x3a\x05hello")
    for path in "tensor.pb", "alike.pb", saved(graph_of()):
        assert hansa.info(compressed(path))["format"] == "bytes"


def test_a_model_without_its_name_counts_as_weights():
    Path("blobs").mkdir()
    codes = (weights(99_999, np.float32) * 900).astype(np.int8)
    saved(graph_of([numpy_helper.from_array(codes, "w")]), "blobs/0123abcd")
    assert (hansa.compress_path("blobs") / "0123abcd.hansa").exists()
