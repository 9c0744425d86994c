#include "device.h"

enum { UNTOUCHED = 0xA5 };

gpu_queue queue;

bool find_gpu(void) {
    if (queue.stream || hansa_gpu_new_queue(0, &queue) == HANSA_OK)
        return true;
    print_message("Skipped: %s\n", hansa_last_error());
    return false;
}

size_t rounds(size_t usual) {
    return getenv("HANSA_TEST_QUICK") ? divide_up(usual, 16) : usual;
}

device_bytes to_device(bytes content, size_t skew) {
    size_t size = skew + content.size;
    uint8_t *start = NULL;
    uint8_t *whole = memset(must_allocate(size), UNTOUCHED, skew);
    memcpy(whole + skew, content.data, content.size);
    assert_ok(hansa_gpu_allocate(queue, max_u64(size, 1), &start));
    assert_ok(hansa_gpu_wait(queue));
    assert_ok(hansa_gpu_upload(queue.device, start, whole, size));
    free(whole);
    return (device_bytes){start + skew, content.size, skew};
}

bytes from_device(device_bytes memory) {
    bytes content = {must_allocate(memory.size), memory.size};
    assert_ok(hansa_gpu_wait(queue));
    assert_ok(hansa_gpu_download(queue.device, content.data, memory.data, memory.size));
    return content;
}

void assert_device_holds(device_bytes memory, bytes expected) {
    bytes held = from_device(memory);
    assert_int_equal(held.size, expected.size);
    size_t at = 0;
    while (at < held.size && held.data[at] == expected.data[at])
        at++;
    if (at < held.size)
        fail_msg("byte %zu of %zu is %02x, not %02x", at, held.size, held.data[at], expected.data[at]);
    free(held.data);
}

void free_device(device_bytes memory) {
    bytes before = {memset(must_allocate(memory.skew), UNTOUCHED, memory.skew), memory.skew};
    assert_device_holds((device_bytes){memory.data - memory.skew, memory.skew, 0}, before);
    hansa_gpu_free(queue, memory.data - memory.skew);
    free(before.data);
}

bytes random_bytes(size_t size) {
    bytes made = {must_allocate(size), size};
    random_fill(made.data, size);
    return made;
}

const hansa_tensor *on_host(flat_tensor *made, hansa_dtype dtype, bytes memory) {
    made->count = (int64_t)memory.size * 8 / hansa_dtype_bits(dtype);
    made->tensor =
        (hansa_tensor){sizeof(hansa_tensor), memory.data, memory.size, 0, dtype, 1, .shape = &made->count};
    return &made->tensor;
}

const hansa_tensor *on_device(flat_tensor *made, hansa_dtype dtype, device_bytes memory) {
    on_host(made, dtype, (bytes){memory.data, memory.size});
    made->tensor.device = HANSA_DEVICE_CUDA;
    return &made->tensor;
}
