"""Other libraries' arrays, their streams, and CUDA graphs."""

import array
import gc
import sys
import weakref

import numpy as np
import pytest
from conftest import assert_equal, host

import cuda.parallel as par
from cuda.parallel._targets import target

SLOW = 1_000_000_000  # clock cycles, to outlast a busy host's pauses


@pytest.fixture
def torch(on):
    torch = pytest.importorskip("torch")
    with torch.device("cuda" if on.name == "gpu" else "cpu"):
        yield torch


class Interface:
    def __init__(self, array, **changes):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | changes


class DLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_torch(torch):
    x = torch.arange(12.0).reshape(3, 4)
    result = par.reduce(x.T[1:], lambda a, b: b)
    assert (type(result), result.device, result.dtype, result.shape, result.item()) == (
        torch.Tensor,
        x.device,
        x.dtype,
        (),
        11,
    )
    assert par.reduce(torch.tensor([1, 2, 3], dtype=torch.bfloat16), np.add).item() == 6
    halves = par.transform(lambda x: x / 2, x, dtype=torch.bfloat16)
    assert torch.equal(halves, (x / 2).bfloat16())
    assert par.reduce(torch.ones(1).expand(3_000_000), np.add, torch.tensor(2.0)).item() == 3_000_002
    assert par.reduce(torch.empty(0), np.add).item() == 0


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_groups_and_keys_as_each_library_has_them(on, library):
    xp = pytest.importorskip(library)
    device = on.name.replace("gpu", "cuda") if library == "torch" else sys.modules["jax"].devices(on.name)[0]
    x, keys = (xp.asarray(items, device=device) for items in ([4.0, 1, 7, 2], [5, 3, 5, 5]))
    labels = par.unique(keys, return_inverse=True)[1]
    for found, expected in [
        (par.reduce(x, np.add, labels=labels), [1, 13]),
        (par.reduce(x, max, window=2, where=x < 5), [4, 4, 1, 2]),
        (par.quantile(x, [0, 0.5]), [1, 3]),
        (par.isin(keys, [3]), [False, True, False, False]),
        (par.join(keys[:2], keys)[1], [0, 2, 3, 1]),
        (par.select(x, keys > 3), [4, 7, 2]),
        (par.histogram((x, x), 1, weights=x), [[14]]),
    ]:
        assert (type(found), found.device, found.tolist()) == (type(x), x.device, expected)


def test_torch_refusals(torch):
    weights = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(TypeError, match="x needs a gradient"):
        par.reduce(weights, np.add)
    with pytest.raises(TypeError, match="`weights` needs a gradient"):
        par.transform(lambda i: weights[i], torch.arange(2))
    with torch.no_grad():
        assert par.reduce(weights, np.add).item() == 3
    conjugate = torch.tensor([1j]).conj()
    for tensor, reason in [
        (conjugate, "conjugated"),
        (conjugate.imag, "negated"),
        (torch.eye(2).to_sparse(), "sparse"),
    ]:
        with pytest.raises(TypeError, match=reason):
            par.reduce(tensor, np.add)
    with pytest.raises(TypeError, match="on the device meta"):
        par.reduce(torch.ones(3, device="meta"), np.add)


def test_dlpack(on):
    x = on(np.arange(600_000).reshape(-1, 2))
    assert_equal(par.reduce(DLPack(x[:, 1]), np.add), 300_000**2)
    out = on.empty(1, np.int64)
    par.reduce(x, np.maximum, out=DLPack(out))
    assert_equal(out, [599_999])


def test_host_buffers():
    assert_equal(par.reduce(array.array("h", [1, 2, 3]), np.add), 6)
    assert_equal(par.reduce(memoryview(b"\x01\x02"), np.add), 3)

    class Copies:
        def __array__(self, dtype=None, copy=None):
            return np.arange(100_000)

    assert_equal(par.reduce(Copies(), np.maximum), 99_999)
    with pytest.raises(TypeError, match="read-only"):
        par.transform(abs, np.arange(100_000), out=Copies())


def test_jax(on):
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices(on.name)[0]):
        x = jax.numpy.full(3_000_000, 2**20, "int32")
        with jax.enable_x64(True):
            result, wide = par.reduce(x, np.add), jax.numpy.array([2**40, 1])
        assert isinstance(result, jax.Array)
        assert (result.devices(), int(result)) == (x.devices(), 3_000_000 * 2**20)
        assert par.sort(wide).tolist() == [1, 2**40]
        x = jax.numpy.arange(4)
        results = par.reduce(x, np.add), par.argsort(x), par.transform(lambda v: v / 2, x), par.run_length_encode(x)[1]
        assert [result.dtype for result in results] == [x.sum().dtype, x.argsort().dtype, (x / 2).dtype, x.dtype]
        assert [result.tolist() for result in results] == [6, [0, 1, 2, 3], [0, 0.5, 1, 1.5], [1] * 4]
        halves = par.transform(lambda x: x / 2, jax.numpy.arange(4, dtype="bfloat16"), dtype="bfloat16")
        assert (halves.dtype, (halves * 2).tolist()) == (jax.numpy.bfloat16, [0, 1, 2, 3])
        with pytest.raises(TypeError, match="immutable"):
            par.transform(abs, x, out=x)
        with pytest.raises(TypeError, match="tracing"):
            jax.jit(lambda x: par.reduce(x, np.add))(x)


def test_jax_without_x64_loses_nothing_that_jax_would_keep(on):
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices(on.name)[0]):
        x, large = jax.numpy.arange(1, 4), jax.numpy.array([2**31 + 5, 1], "uint32")
        assert_equal(par.transform(lambda v: v + 1, large), [2**31 + 6, 2], np.uint32)
        assert_equal(par.reduce(large, lambda a, b: a + b), 2**31 + 6, np.uint32)
        assert_equal(par.argmax(large, offsets=jax.numpy.array([0, 0, 2])), [-1, 0], np.int32)
        assert_equal(par.exclusive_scan(x, np.minimum, map=lambda v: v * 2), [2**31 - 1, 2, 2], np.int32)
        for error, call in [
            (OverflowError, lambda: par.sort_by_key(x, on([2**40, 1, 5]))),
            (OverflowError, lambda: par.transform(lambda v: (v, v << 40), x)),
            (OverflowError, lambda: par.reduce(x, np.add, 2**40)),
            (TypeError, lambda: par.reduce(x, np.add, dtype=np.int64)),
        ]:
            with pytest.raises(error, match=r"does not fit|jax_enable_x64"):
                call()


def test_jax_result_lies_beside_its_input(python):
    pytest.importorskip("jax")
    source = """
        import jax
        for device in jax.devices("cpu"):
            assert par.reduce(jax.device_put(np.arange(4), device), np.add).devices() == {device}
        print(device.id)
    """
    assert python(source, XLA_FLAGS="--xla_force_host_platform_device_count=2", JAX_PLATFORMS="cpu").stdout == "1\n"


def test_an_array_that_a_property_makes_lives_through_the_call(on):
    class Lazy:
        ones = property(lambda self: on(np.ones(200_000)))
        twos = property(lambda self: on(np.full(200_000, 2.0)))

    lazy = Lazy()
    assert_equal(par.reduce(on(np.arange(200_000)), np.add, map=lambda i: lazy.ones[i] - lazy.twos[i]), -200_000)


def test_threads_share_a_jax_array(gpu, python):
    pytest.importorskip("jax")
    python("""
        import jax
        from concurrent.futures import ThreadPoolExecutor
        for size in range(100, 120):
            x = jax.numpy.ones(size, "int32")
            with ThreadPoolExecutor(4) as pool:
                assert set(pool.map(lambda _: int(par.reduce(x, np.add)), range(300))) == {size}
    """)


def test_cuda_array_interface(gpu):
    x = gpu(np.arange(600_000))
    result = par.reduce(Interface(x[::2]), np.add)
    assert isinstance(result, par.DeviceArray)
    assert int(result) == int(gpu.cupy.asarray(result)) == int(gpu.cupy.from_dlpack(result)) == 299_999 * 300_000
    assert_equal(par.transform(lambda x: x + 1, result), 299_999 * 300_000 + 1)
    assert_equal(par.reduce(Interface(x[:0]), np.add), 0)
    with pytest.raises(TypeError, match="read-only"):
        par.transform(abs, x, out=Interface(x, data=(x.data.ptr, True)))


def test_numba_device_arrays(gpu):
    from cuda.parallel._targets.cuda import compiler as _  # noqa: F401 (loads numba.cuda with any NumPy)

    cuda = pytest.importorskip("numba.cuda")
    stream = cuda.stream()
    x = cuda.to_device(np.arange(600_000), stream=stream)
    for keywords in ({}, {"stream": stream}):
        assert par.reduce(x, np.maximum, **keywords).copy_to_host() == 599_999
    records = cuda.to_device(np.array([(1, 0.5), (2, 0.25)], "i8,f8"))
    assert par.reduce(records, np.add).copy_to_host().item() == (3, 0.75)


@pytest.mark.parametrize("way", ["current", "stream=", "handle", "other library", "interface"])
def test_work_follows_a_side_stream(gpu, way):
    torch = pytest.importorskip("torch")
    x, first = torch.zeros(1_000_000, device="cuda"), gpu([1], np.float32)
    side = torch.cuda.Stream()
    interface = Interface(x, stream=side.cuda_stream, version=3)

    def total():
        if way == "current":
            return par.reduce(x, np.add)
        if way == "other library":
            return par.reduce((first, x), np.add, map=lambda t: t[0] * t[1])
        with torch.cuda.stream(torch.cuda.default_stream()):
            if way == "interface":
                return par.reduce(interface, np.add, stream=gpu.cupy.cuda.Stream.null)
            return par.reduce(x, np.add, stream=side if way == "stream=" else side.cuda_stream)

    with torch.cuda.stream(side):
        total()  # on this stream, so that the next call finds its memory in the pool
        torch.cuda.synchronize()
        torch.cuda._sleep(SLOW)
        x.fill_(1)
        result = total()
        assert not side.query()
    torch.cuda.synchronize()
    assert host(result) == 1_000_000


def test_cupy_streams(gpu):
    x, side = gpu(np.ones(1_000_000)), gpu.cupy.cuda.Stream(non_blocking=True)
    gpu.cupy.cuda.Device().synchronize()
    with side:
        first = par.reduce(x, np.add)
    second = par.reduce(x, np.add, stream=side)
    side.synchronize()
    assert_equal((first, second), (1e6, 1e6))


def test_a_chain_of_calls_sees_each_result(gpu):
    x, total = gpu(np.zeros(3_000_000, np.int64)), gpu(0)
    for _ in range(200):
        par.transform(lambda x, total: total // 3_000_000 + 1, x, total, out=x)
        par.reduce(x, np.add, out=total)
    assert_equal(total, 200 * 3_000_000)


def test_cuda_graph(gpu):
    torch = pytest.importorskip("torch")
    x, out = torch.ones(3_000_000, device="cuda"), torch.zeros(1, device="cuda")
    plan = par.reduce_into(x, out, lambda a, b: a + b, None)
    temp = torch.empty(plan(None, x, out, None, None), dtype=torch.uint8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        plan(temp, x, out, None, None)
        first_use = par.reduce(x, lambda a, b: max(a, b) + (0, 0)[int(a) % 2])
    del plan
    gc.collect()
    for value in (2, 3):
        x.fill_(value)
        graph.replay()
        graph.replay()
        assert (out.item(), first_use.item()) == (3_000_000 * value, value)


def test_a_result_outlives_a_reader_on_another_stream(gpu):
    torch = pytest.importorskip("torch")

    def filled(value):
        return par.transform(lambda _: value, par.CountingIterator(), num_items=100_000)

    for borrow in (torch.from_dlpack, torch.as_tensor):
        with torch.cuda.stream(torch.cuda.Stream()):
            borrowed = borrow(filled(1))
            copy = borrowed.cuda() * 0
            torch.cuda.synchronize()
            torch.cuda._sleep(SLOW)
            copy += borrowed.cuda()
            del borrowed
            other = filled(2)
        torch.cuda.synchronize()
        assert_equal((copy, other), ([1] * 100_000, [2] * 100_000))


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_capture_survives_dropped_results_and_kernels(gpu, non_blocking):
    x = gpu([1, 2])
    dropped = [par.transform(lambda i: i * 77 + non_blocking, par.CountingIterator(), num_items=10**6)]
    dropped += [par.transform_into(x, x, eval(f"lambda v: v * {78 + non_blocking}"))]
    gpu.run(dropped[1], x, x.copy())
    plan, temp = par.transform_into(x, x, lambda v: v + 79), gpu.scratch(1)
    with gpu.cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        plan(temp, x, x)
        del dropped, plan
        target._find_program.cache_clear()
        gc.collect()
        graph = stream.end_capture()
        graph.launch(stream)
        stream.synchronize()
    assert_equal(x, [80, 81])


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_capture_with_two_libraries(gpu, non_blocking):
    torch = pytest.importorskip("torch")
    array, tensor, temp = gpu([1.0, 2.0], np.float32), torch.zeros(2, device="cuda"), gpu.scratch(1)
    plan = par.transform_into(array, tensor, lambda v: v + 10)
    torch.cuda.synchronize()
    with gpu.cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        plan(temp, array, tensor)
        plan(temp, tensor, array)
        graph = stream.end_capture()
        for _ in range(2):
            graph.launch(stream)
        stream.synchronize()
    assert_equal((tensor, array), ([31, 32], [41, 42]))


def test_no_argument_is_kept(on):
    x, table, out = on([0, 1]), on([5, 6]), on([0])
    plan = par.reduce_into(par.TransformIterator(x, lambda i, table=table: table[i]), out, np.add, None)
    par.reduce(x, np.add, map=lambda i, table=table: table[i], out=out)
    references = [weakref.ref(array) for array in (x, table, out)]
    del x, table, out
    assert [reference() for reference in references] == [None] * 3
    assert "d_out: int64" in repr(plan)
