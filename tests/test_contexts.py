"""The caller's CUDA context: a call is right or refused, and changes nothing."""

CONTEXTS = """
    import cupy, threading
    from cuda.bindings import driver
    x, table = cupy.ones(9), cupy.ones(2)
    def total():
        try:
            return par.reduce(x, np.add, map=lambda v: table[int(v)]).item()
        except par.CudaError as error:
            return str(error)
    assert total() == 9
"""


def test_a_context_of_the_callers_own_is_refused_and_left_current(gpu, python):
    source = """
    device = driver.CUdevice(0)
    sms = driver.cuDeviceGetDevResource(device, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)[1]
    green = driver.cuGreenCtxCreate(driver.cuDevResourceGenerateDesc([sms], 1)[1], device, 1)[1]
    primary, out = driver.cuCtxGetCurrent()[1], cupy.zeros(1)
    plan, temp = par.reduce_into(x, out, np.add), cupy.empty(99, np.uint8)
    plan(temp, x[:2], out)
    own = driver.cuCtxCreate(*[None] * (driver.CUDA_VERSION >= 13000), 0, device)[1]
    for context in (driver.cuCtxFromGreenCtx(green)[1], own):
        driver.cuCtxSetCurrent(context)
        try:
            plan(temp, x, out)
        except par.CudaError as error:
            print(error)
        assert driver.cuCtxGetCurrent()[1] == context
    driver.cuCtxSetCurrent(primary)
    assert (out.item(), total()) == (2, 9)
    """
    assert python(CONTEXTS + source).stdout.count("make the device's primary context current") == 2


def test_a_thread_without_a_context_is_left_without(gpu, python):
    source = """
    def first_call():
        result = par.reduce(par.CountingIterator(), np.add, num_items=4)
        print(int(result), int(driver.cuCtxGetCurrent()[1]))
    threading.Thread(target=first_call).start()
    """
    assert python(CONTEXTS + source).stdout == "6 0\n"


def test_calls_after_a_reset_of_the_device(gpu, python):
    source = """
    from numba import cuda
    kept = par.reduce(par.CountingIterator(), np.add, num_items=4)
    cuda.to_device(np.ones(1))
    cuda.close()
    del kept
    print(par.reduce(np.ones(3), np.add))
    for _ in range(2):
        try:
            par.reduce(par.CountingIterator(), np.add, num_items=4)
        except par.CudaError as error:
            print("has been reset" in str(error))
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    """
    assert python(CONTEXTS + source).stdout == "3.0\nTrue\nTrue\n"
