/* Weight updates: the kernels against their twins, guard pages, and running out of memory. */
#include "faults.h"

#include "sync/kernels.h"

static void each_level_hashes_as_the_twin(void **state) {
    (void)state;
    guarded memory = guarded_create(SYNC_BLOCK_SIZE + PLACEMENTS);
    for (unsigned placement = 0; placement < PLACEMENTS; placement++) {
        uint8_t *block = guarded_place(memory, SYNC_BLOCK_SIZE, placement);
        random_fill(block, SYNC_BLOCK_SIZE);
        block_hash hashes[ISA_COUNT];
        for (isa_level level = ISA_SCALAR; level < ISA_COUNT; level++) {
            if (!hansa_isa_is_available(level))
                continue;
            hash_kernels_for(level)->start_blocks(&hashes[level]);
            fetching_hash_for(level)(&hashes[level], block, block);
            assert_memory_equal(hashes[level].accumulators, hashes[0].accumulators, STRIPE_SIZE);
            assert_int_equal(hashes[level].size, SYNC_BLOCK_SIZE);
        }
    }
    guarded_destroy(memory);
}

static void code_places_and_back(const sync_loops *loops, const uint32_t *places, size_t count,
                                 unsigned low_bits) {
    size_t high_bits = most_high_bits(places, count, low_bits);
    size_t low_size = divide_up(count * low_bits, 8);
    uint8_t *work = must_allocate((count + RICE_GROUP) * sizeof *places + high_bits);
    uint8_t *out = must_allocate(high_bits / 8 + low_size + RICE_SLACK);
    uint32_t *ones = must_allocate((count + RICE_GROUP) * sizeof *ones);
    size_t high_size = loops->code_places(places, count, low_bits, work, out);
    size_t found = 0;
    for (uint32_t bit = 0; bit < 8 * high_size; bit++)
        if (out[bit / 8] >> bit % 8 & 1)
            ones[found++] = bit;
    assert_int_equal(found, count);
    memset(out + high_size + low_size, 0, RICE_SLACK);
    assert_int_equal(loops->join_places(ones, count, low_bits, out + high_size), places[count - 1]);
    assert_memory_equal(ones, places, count * sizeof *places);
    free(work);
    free(out);
    free(ones);
}

static void places_come_back_with_any_number_of_low_bits(void **state) {
    (void)state;
    uint32_t places[40];
    for (unsigned low_bits = 0; low_bits <= MOST_LOW_BITS; low_bits++) {
        for (size_t count = 1; count <= COUNT_OF(places); count++) {
            places[count - 1] =
                (count > 1 ? places[count - 2] + 1 : 0) + (uint32_t)random_below(3U << low_bits);
            for (isa_level level = ISA_SCALAR; level < ISA_COUNT; level++)
                if (hansa_isa_is_available(level))
                    code_places_and_back(sync_loops_for(level), places, count, low_bits);
        }
    }
}

static const hansa_text names[] = {{"first", 5}, {"second", 6}};

/* An update to `tensors`, or with none a snapshot. It lasts until the next call. */
static hansa_status make(hansa_sync_sender *sender, const hansa_tensor *const *tensors, size_t count,
                         bytes *message) {
    *message = (bytes){0};
    hansa_status status = tensors ? hansa_sync_add(sender, names, tensors, count) : HANSA_OK;
    if (status == HANSA_OK)
        status = tensors ? hansa_sync_make_update(sender, false, &message->size)
                         : hansa_sync_make_snapshot(sender, &message->size);
    if (status != HANSA_OK)
        return status;
    static uint8_t room[RESULT_CAPACITY];
    message->data = room + sizeof room - message->size;
    assert_fails(hansa_sync_take(sender, room, message->size - 1), HANSA_ERROR_BUFFER_TOO_SMALL,
                 "buffer only");
    return hansa_sync_take(sender, message->data, message->size);
}

static hansa_status apply(hansa_context *context, bytes stored, const hansa_tensor *const *tensors,
                          size_t count, hansa_sync_position *position) {
    hansa_sync_message *message = NULL;
    bool written = false;
    hansa_status status = hansa_sync_open(stored.data, stored.size, &message);
    if (status == HANSA_OK)
        status = hansa_sync_apply(context, message, names, tensors, count, position, &written);
    assert_int_equal(written, status == HANSA_OK);
    hansa_sync_close(message);
    return status;
}

static void change_some(uint8_t *data, size_t size, size_t spacing) {
    for (size_t at = random_below(spacing); at < size; at += 1 + random_below(spacing))
        data[at] = (uint8_t)random_bits();
    data[size - 1]++;
}

static void send_beside_guard_pages(guarded *memory, hansa_dtype dtype, int64_t count, unsigned placement) {
    hansa_tensor given = {sizeof given, .dtype = dtype, .rank = 1, .shape = &count};
    assert_ok(hansa_tensor_nbytes(&given, &given.size));
    hansa_tensor served = given;
    random_fill(given.data = guarded_place(memory[0], given.size, placement), given.size);
    served.data = guarded_place(memory[1], given.size, placement);
    hansa_sync_options options = HANSA_SYNC_OPTIONS_INIT;
    options.flags = random_below(2) ? HANSA_SYNC_RELATIVE : 0;
    hansa_sync_sender *sender = NULL;
    hansa_sync_position position = {0};
    assert_ok(hansa_sync_sender_create(NULL, &options, &sender));
    assert_ok(hansa_sync_add(sender, names, (const hansa_tensor *[]){&given}, 1));
    assert_ok(hansa_sync_start(sender));
    for (uint64_t version = 0; version < 3; version++) {
        bytes message;
        assert_ok(make(sender, version ? (const hansa_tensor *[]){&given} : NULL, 1, &message));
        assert_ok(apply(NULL, message, (const hansa_tensor *[]){&served}, 1, &position));
        assert_true(position.version == version && !memcmp(served.data, given.data, given.size));
        change_some(given.data, given.size, (size_t)1 << random_below(12));
    }
    hansa_sync_sender_destroy(sender);
}

static void every_length_around_a_block_and_a_span(void **state) {
    (void)state;
    static const hansa_dtype types[] = {HANSA_UINT8, HANSA_BFLOAT16, HANSA_FLOAT32, HANSA_FLOAT64};
    static const int64_t edges[] = {0, SYNC_BLOCK_SIZE, (int64_t)2 * SYNC_BLOCK_SIZE, 256 << 10};
    guarded memory[] = {guarded_create(300 << 10), guarded_create(300 << 10)};
    for (size_t edge = 0; edge < COUNT_OF(edges); edge++)
        for (int64_t past = -1; past <= 66; past += edge == 3 ? 13 : 1)
            for (size_t type = 0; type < COUNT_OF(types) && edges[edge] + past > 0; type++)
                send_beside_guard_pages(memory, types[type], (edges[edge] >> type) + past,
                                        (unsigned)random_below(past % 2 ? 2 : PLACEMENTS));
    guarded_destroy(memory[0]);
    guarded_destroy(memory[1]);
}

enum { ROWS = 1100, COLUMNS = 1000, MATRIX_SIZE = 2 * ROWS * COLUMNS };
static uint8_t versions[2][MATRIX_SIZE];
static int threads;

/* The two halves of a matrix, whose rows interleave. */
typedef struct halves {
    hansa_tensor tensors[2];
    const hansa_tensor *list[2];
} halves;

static const hansa_tensor *const *halves_of(halves *room, uint8_t *matrix) {
    static const int64_t shapes[2][2] = {{ROWS, COLUMNS - 20}, {ROWS, 20}};
    static const int64_t strides[] = {COLUMNS, 1};
    for (size_t i = 0; i < 2; i++) {
        room->tensors[i] = (hansa_tensor){sizeof(hansa_tensor), matrix, MATRIX_SIZE, i ? COLUMNS - 20 : 0,
                                          HANSA_BFLOAT16,       2,      shapes[i],   .strides = strides};
        room->list[i] = &room->tensors[i];
    }
    return room->list;
}

/* Only one allocation fails, so a step that has failed must succeed when it is tried again. */
static hansa_status send_and_try_again(bytes *out) {
    hansa_context *context = NULL;
    hansa_sync_sender *sender = NULL;
    halves room;
    hansa_status status = hansa_context_create(threads, &context);
    status = status ? status : hansa_sync_sender_create(context, NULL, &sender);
    status = status ? status : hansa_sync_add(sender, names, halves_of(&room, versions[0]), 2);
    status = status ? status : hansa_sync_start(sender);
    hansa_sync_position position = {0};
    memset(out->data, 0, out->size = MATRIX_SIZE);
    for (size_t version = 0; status == HANSA_OK && version < 2; version++) {
        const hansa_tensor *const *given = version ? halves_of(&room, versions[1]) : NULL;
        bytes message;
        if (make(sender, given, 2, &message) == HANSA_ERROR_OUT_OF_MEMORY)
            assert_ok(make(sender, given, 2, &message));
        if (apply(context, message, halves_of(&room, out->data), 2, &position) == HANSA_ERROR_OUT_OF_MEMORY) {
            assert_true(version ? !memcmp(out->data, versions[0], MATRIX_SIZE)
                                : !out->data[0] && !memcmp(out->data, out->data + 1, MATRIX_SIZE - 1));
            assert_ok(apply(context, message, room.list, 2, &position));
        }
        assert_true(position.version == version && !memcmp(out->data, versions[version], MATRIX_SIZE));
    }
    hansa_sync_sender_destroy(sender);
    hansa_context_destroy(context);
    return status;
}

static void running_out_of_memory_changes_nothing(void **state) {
    (void)state;
    fill_weights(versions[0], MATRIX_SIZE, HANSA_BFLOAT16);
    change_some(memcpy(versions[1], versions[0], MATRIX_SIZE), MATRIX_SIZE, 200);
    for (threads = 1; threads <= 2; threads++)
        assert_true(fail_each_in_turn(FAULT_ALLOCATION, send_and_try_again) > 60);
}

static void calls_out_of_turn_are_refused(void **state) {
    (void)state;
    hansa_sync_sender *sender = NULL;
    halves room;
    size_t size = 0;
    assert_ok(hansa_sync_sender_create(NULL, NULL, &sender));
    assert_fails(hansa_sync_make_snapshot(sender, &size), HANSA_ERROR_INVALID_ARGUMENT, "not started");
    assert_ok(hansa_sync_add(sender, names, halves_of(&room, versions[0]), 2));
    assert_ok(hansa_sync_start(sender));
    assert_fails(hansa_sync_start(sender), HANSA_ERROR_INVALID_ARGUMENT, "started already");
    assert_fails(hansa_sync_take(sender, &size, sizeof size), HANSA_ERROR_INVALID_ARGUMENT, "no message");
    assert_ok(hansa_sync_add(sender, names, halves_of(&room, versions[1]), 1));
    assert_fails(hansa_sync_make_snapshot(sender, &size), HANSA_ERROR_INVALID_ARGUMENT, "no snapshot while");
    assert_ok(hansa_sync_make_update(sender, true, &size));
    assert_fails(hansa_sync_add(sender, names, room.list, 2), HANSA_ERROR_INVALID_ARGUMENT, "never taken");
    assert_int_equal(hansa_sync_sender_position(sender).version, 0);
    hansa_sync_sender_destroy(sender);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(each_level_hashes_as_the_twin), SEEDED_TEST(places_come_back_with_any_number_of_low_bits),
        SEEDED_TEST(every_length_around_a_block_and_a_span),
        SEEDED_TEST(running_out_of_memory_changes_nothing), SEEDED_TEST(calls_out_of_turn_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
