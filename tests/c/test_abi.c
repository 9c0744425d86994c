/* Programs that were compiled against a release depend on these layouts. A struct may only grow at its end,
 * so each offset here stays. Those that callers fill in have no padding there, which a new field would
 * otherwise inherit. */
#include "support.h"

#include "core/error.h"

#define AT(field, offset) offsetof(checked, field) == (offset)
#define PLACES(type, ...)                                                                                    \
    do {                                                                                                     \
        typedef type checked;                                                                                \
        const bool right[] = {__VA_ARGS__};                                                                  \
        assert_null(memchr(right, false, sizeof right));                                                     \
    } while (0)
#define ENDS_WITH(type, field) assert_int_equal(SIZE_THROUGH(type, field), sizeof(type))

static void structs_that_callers_fill_in(void **state) {
    (void)state;
    PLACES(hansa_cast_options, AT(saturate, 8), AT(rounding, 12));
    ENDS_WITH(hansa_cast_options, rounding);
    PLACES(hansa_compress_options, AT(flags, 8), AT(progress, 16), AT(warning, 24), AT(user, 32),
           AT(base, 40));
    ENDS_WITH(hansa_compress_options, base);
    PLACES(hansa_decompress_options, AT(progress, 8), AT(user, 16), AT(base, 24));
    ENDS_WITH(hansa_decompress_options, base);
    PLACES(hansa_convert_options, AT(scheme, 8), AT(dtype, 16), AT(saturate, 20), AT(compress, 24),
           AT(shards, 32), AT(shard_count, 40), AT(stored_as_hifloat8, 48), AT(stored_block_rows, 52),
           AT(stored_block_columns, 56), AT(keep, 64), AT(report, 72), AT(progress, 80), AT(user, 88));
    ENDS_WITH(hansa_convert_options, user);
    PLACES(hansa_cast_target, AT(to, 8), AT(scale, 16), AT(rule, 24), AT(keep, 32), AT(keep_count, 40),
           AT(flags, 48));
    ENDS_WITH(hansa_cast_target, flags);
    PLACES(hansa_path_options, AT(flags, 8), AT(base, 16), AT(cancel, 24), AT(progress, 32), AT(warning, 40),
           AT(result, 48), AT(name_option, 56), AT(user, 64), AT(earlier_bases, 72),
           AT(earlier_base_count, 80));
    ENDS_WITH(hansa_path_options, earlier_base_count);
    PLACES(hansa_sync_options, AT(version, 8), AT(dtype, 16), AT(flags, 20));
    ENDS_WITH(hansa_sync_options, flags);
    PLACES(hansa_weights_query, AT(variant, 8), AT(name, 16), AT(base, 24), AT(flags, 32), AT(absent, 40),
           AT(absent_count, 48));
    ENDS_WITH(hansa_weights_query, absent_count);
    PLACES(hansa_hans_options, AT(max_cores, 8), AT(statistic, 12), AT(reshuff, 13), AT(reserved, 14),
           AT(sample_rows, 16));
    ENDS_WITH(hansa_hans_options, sample_rows);
    PLACES(hansa_layout_options, AT(c0, 8), AT(groups, 16));
    ENDS_WITH(hansa_layout_options, groups);
    PLACES(hansa_read_options, AT(cast, 8));
    ENDS_WITH(hansa_read_options, cast);
    PLACES(hansa_scheme, AT(scaling, 8), AT(dtype, 12), AT(rule, 16), AT(largest, 20), AT(block_rows, 24),
           AT(block_columns, 28));
    ENDS_WITH(hansa_scheme, block_columns);
    PLACES(hansa_model_content, AT(names, 8), AT(tensors, 16), AT(tensor_count, 24), AT(metadata_keys, 32),
           AT(metadata_values, 40), AT(metadata_count, 48));
    ENDS_WITH(hansa_model_content, metadata_count);
    PLACES(hansa_select_operands, AT(src0_shape, 8), AT(src1_shape, 16), AT(mask_shape, 24),
           AT(reuse_mask, 32), AT(src0_rank, 36), AT(src1_rank, 40), AT(mask_rank, 44), AT(value_size, 48),
           AT(mask_size, 52));
    ENDS_WITH(hansa_select_operands, mask_size);
    PLACES(hansa_tensor, AT(data, 8), AT(size, 16), AT(offset, 24), AT(dtype, 32), AT(rank, 36),
           AT(shape, 40), AT(strides, 48), AT(device, 56), AT(flags, 60));
    ENDS_WITH(hansa_tensor, flags);
}

static void the_other_structs(void **state) {
    (void)state;
    PLACES(hansa_string_head, AT(address, 0), AT(length, 8));
    PLACES(hansa_progress, AT(read, 0), AT(written, 8));
    PLACES(hansa_conversion, AT(name, 0), AT(name_size, 8), AT(rank, 16), AT(shape, 24), AT(dtype, 32),
           AT(was_scaled, 36), AT(outcome, 40), AT(count, 48), AT(signal, 56), AT(noise, 64),
           AT(largest_error, 72), AT(overflowed, 80), AT(underflowed, 88));
    PLACES(hansa_base_info, AT(name, 0), AT(tensor_count, 8), AT(size, 16), AT(fingerprint, 24));
    PLACES(hansa_dtype_set, AT(masks, 0), AT(is_list, 64));
    PLACES(hansa_named_dtypes, AT(name, 0), AT(dtypes, 8), AT(count, 16));
    PLACES(hansa_model_info, AT(format, 0), AT(is_archive, 8), AT(size, 16), AT(stored_size, 24),
           AT(tensor_count, 32), AT(metadata, 40), AT(metadata_size, 48), AT(other_member_count, 56),
           AT(needed_base, 64));
    PLACES(hansa_model_entry, AT(name, 0), AT(name_size, 8), AT(dtype, 16), AT(dtype_name, 24), AT(rank, 32),
           AT(shape, 40), AT(offset, 48), AT(size, 56), AT(stored_size, 64), AT(strides, 72), AT(blocks, 80),
           AT(is_big_endian, 88), AT(has_recorded_type, 89));
    PLACES(hansa_block_layout, AT(name, 0), AT(length, 8), AT(size, 12));
    PLACES(hansa_path_warning, AT(path, 0), AT(message, 8));
    PLACES(hansa_path_result, AT(input, 0), AT(output, 8), AT(status, 16), AT(is_folder, 20), AT(read, 24),
           AT(written, 32), AT(input_room, 40), AT(output_room, 48), AT(file_count, 56),
           AT(unchecked_count, 64), AT(fault_count, 72));
    PLACES(hansa_folder_entry, AT(path, 0), AT(name, 8), AT(kind, 16), AT(permissions, 20),
           AT(modified_seconds, 24), AT(modified_nanoseconds, 32), AT(size, 40), AT(link_text, 48),
           AT(number, 56), AT(parent, 64), AT(first_child, 72), AT(child_count, 80));
    PLACES(hansa_sync_position, AT(run, 0), AT(version, 8), AT(checksum, 16));
    PLACES(hansa_sync_info, AT(after, 0), AT(checksum_before, 24), AT(is_snapshot, 32), AT(is_relative, 33),
           AT(tensor_count, 40));
    PLACES(hansa_sync_tensor, AT(name, 0), AT(dtype, 16), AT(rank, 20), AT(shape, 24), AT(changes, 32));
    PLACES(hansa_range, AT(start, 0), AT(count, 8), AT(step, 16));
    PLACES(hansa_text, AT(data, 0), AT(size, 8));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(structs_that_callers_fill_in),
                                       cmocka_unit_test(the_other_structs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
