#include "layout/tiled.h"

#include "core/bytes.h"
#include "core/error.h"
#include "layout/plain.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { TILE_ROWS = 16, C04_CHANNELS = 4 };
#define MOST_ELEMENTS (1LL << 40)

typedef enum format_trait {
    MATRIX = 1, /* N and C are the last two axes, whatever the plain format calls them */
    GROUPED = 2,
    TRANSPOSED = 4, /* N and C trade names */
    FOUR_CHANNELS = 8
} format_trait;

/* Commas part the tiled shape's axes. A capital is the top digit of an index. A small letter is a lower one,
 * with the radix that follows it, or else C0; w is C0 / 4. "=" is c once more. */
typedef struct tiled_order {
    uint32_t primary;
    unsigned traits;
    const char *digits;
    int64_t fixed_c0;
} tiled_order;

static const tiled_order formats[] = {
    {HANSA_FORMAT_FRACTAL_NZ, MATRIX, "C,N,n16,c", 0},
    {HANSA_FORMAT_FRACTAL_NZ_C0_2, MATRIX, "C,N,n16,c", 2},
    {HANSA_FORMAT_FRACTAL_NZ_C0_4, MATRIX, "C,N,n16,c", 4},
    {HANSA_FORMAT_FRACTAL_NZ_C0_8, MATRIX, "C,N,n16,c", 8},
    {HANSA_FORMAT_FRACTAL_NZ_C0_16, MATRIX, "C,N,n16,c", 16},
    {HANSA_FORMAT_FRACTAL_NZ_C0_32, MATRIX, "C,N,n16,c", 32},
    {HANSA_FORMAT_FRACTAL_ZZ, MATRIX, "N,C,n,c", 0},
    {HANSA_FORMAT_NC1HWC0, 0, "N,C,H,W,c", 0},
    {HANSA_FORMAT_NC1HWC0_C04, 0, "N,C,H,W,c", 4},
    {HANSA_FORMAT_NDC1HWC0, 0, "N,D,C,H,W,c", 0},
    {HANSA_FORMAT_FRACTAL_Z, GROUPED, "GCHW,N,n16,c", 0},
    {HANSA_FORMAT_FRACTAL_Z_3D, GROUPED, "GDCHW,N,n16,c", 0},
    {HANSA_FORMAT_FRACTAL_Z_3D_TRANSPOSE, GROUPED | TRANSPOSED, "GDCHW,N,n16,c", 0},
    {HANSA_FORMAT_FRACTAL_Z_C04, FOUR_CHANNELS, "W,N,n16,wc4", 0},
    {HANSA_FORMAT_FRACTAL_Z_WINO, 0, "C,N,n2,HW,n8,c", 0},
    {HANSA_FORMAT_C1HWNCOC0, 0, "C,H,W,N,=,c", 0},
    {HANSA_FORMAT_C1HWC0, 0, "N,H,W,n", 0},
};

static const char letter_names[] = "NCDHWG";

static const tiled_order *find_format(hansa_format format) {
    const tiled_order *found = formats;
    while (found->primary != hansa_format_primary(format))
        found++;
    return found;
}

/* `carried` is what the format says, or 0. */
static hansa_status settle(const char *what, int64_t option, int64_t carried, hansa_format format,
                           int64_t *value) {
    if (option < 0 || option > MOST_ELEMENTS)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is %" PRId64 ", and must be 1 to 2^40", what, option);
    if (option && carried && option != carried)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is %" PRId64 ", but this %s has %" PRId64, what, option,
                    hansa_format_name(format), carried);
    if (option || carried)
        *value = option ? option : carried;
    return HANSA_OK;
}

static hansa_status choose_c0(const tiled_order *kind, hansa_format format, int64_t option,
                              const dtype_info *type, int64_t *c0) {
    int64_t field = hansa_format_c0_field(format) ? hansa_format_c0(format) : 0;
    *c0 = type->bits > 8 ? 16 : 256 % type->bits ? 0 : 256 / type->bits;
    TRY(settle("c0", option, kind->fixed_c0 ? kind->fixed_c0 : field, format, c0));
    if (!*c0)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s has no usual block length, so c0 must be given",
                    type->name);
    if (kind->traits & FOUR_CHANNELS && *c0 % C04_CHANNELS)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "c0 is %" PRId64 ", but FRACTAL_Z_C04 needs a multiple of 4", *c0);
    return HANSA_OK;
}

static hansa_status name_axes(const tiled_order *kind, const tensor_view *plain, hansa_format plain_format,
                              plain_axes *axes) {
    const char *name = hansa_format_name(kind->primary);
    const char *letters = hansa_plain_letters(plain_format);
    *axes = (plain_axes){.lengths = {1, 1, 1, 1, 1, 1}};
    if (kind->traits & MATRIX) {
        if (plain->rank < 1 || plain->rank > HANSA_MAX_RANK - 2)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the rank is %d, but %s needs 1 to %d", plain->rank,
                        name, HANSA_MAX_RANK - 2);
        letters = plain->rank == 1 ? "C" : "NC";
        axes->batch_rank = plain->rank - (int)strlen(letters);
    } else if (!letters && kind->primary == HANSA_FORMAT_FRACTAL_Z && plain->rank == 2) {
        letters = "CN";
    } else if (!letters) {
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s needs named axes, and ND of rank %d has none; use a format such as NCHW", name,
                    plain->rank);
    }
    for (int number = axes->batch_rank; *letters; number++, letters++) {
        const char *found = strchr(letter_names, *letters);
        if (!found && plain->shape[number] == 1)
            continue;
        if (!found)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s has no axis %c", name, *letters);
        ptrdiff_t which = found - letter_names;
        if (kind->traits & TRANSPOSED && which <= AXIS_C)
            which = AXIS_N + AXIS_C - which;
        axes->lengths[which] = plain->shape[number];
        axes->strides[which] = plain->strides[number];
    }
    return HANSA_OK;
}

static int64_t gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Stays within 64 bits, and past the limit if the true product is. */
static int64_t capped_product(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* So many groups share a matrix that its sides are whole tiles. */
static hansa_status arrange_groups(const tiled_order *kind, tiled_layout *layout) {
    int64_t groups = layout->groups;
    int64_t *spans = layout->spans;
    if (!(kind->traits & GROUPED))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "groups is %" PRId64 ", but %s has no groups", groups,
                    hansa_format_name(kind->primary));
    if (spans[AXIS_N] % groups)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%" PRId64 " groups do not divide the %" PRId64 " filters",
                    groups, spans[AXIS_N]);
    int64_t for_channels = layout->c0 / gcd(spans[AXIS_C], layout->c0);
    int64_t for_filters = TILE_ROWS / gcd(spans[AXIS_N] / groups, TILE_ROWS);
    int64_t sharing = for_channels / gcd(for_channels, for_filters) * for_filters;
    sharing = sharing > groups ? groups : sharing > 1 ? sharing : 1;
    layout->groups_per_matrix = sharing;
    layout->is_sparse = sharing > 1;
    spans[AXIS_G] = (int64_t)divide_up((uint64_t)groups, (uint64_t)sharing);
    spans[AXIS_N] = spans[AXIS_N] / groups * sharing;
    spans[AXIS_C] = capped_product(spans[AXIS_C], sharing);
    return HANSA_OK;
}

/* Top digits get the radix 0. */
static void read_digits(const char *text, tiled_layout *layout) {
    int axis = layout->plain.batch_rank;
    while (*text) {
        char symbol = *text++;
        if (symbol == ',') {
            axis++;
            continue;
        }
        char *end = NULL;
        int64_t radix = strtol(text, &end, 10);
        text = end;
        if (!radix && !isupper(symbol))
            radix = symbol == 'w' ? layout->c0 / C04_CHANNELS : layout->c0;
        bool is_echo = symbol == '=';
        letter of = is_echo ? AXIS_C : (letter)(strchr(letter_names, symbol & ~('a' - 'A')) - letter_names);
        layout->places[layout->place_count++] = (digit_place){of, is_echo, radix, axis};
        layout->is_sparse |= is_echo;
    }
    layout->rank = axis + 1;
}

/* Gives each top digit the radix that its index needs. */
static hansa_status fit_digits(const tiled_order *kind, tiled_layout *layout) {
    for (int which = 0; which < LETTERS; which++) {
        int64_t held = 1;
        digit_place *top = NULL;
        for (digit_place *place = layout->places; place < layout->places + layout->place_count; place++)
            if (place->of == (letter)which && !place->radix)
                top = place;
            else if (place->of == (letter)which && !place->is_echo)
                held *= place->radix;
        int64_t span = layout->spans[which];
        if (top)
            top->radix = (int64_t)divide_up((uint64_t)span, (uint64_t)held);
        else if (span > held || (!span && held == 1))
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%c is %" PRId64 ", but %s needs %s%" PRId64,
                        letter_names[which], span, hansa_format_name(kind->primary),
                        held > 1 ? "at most " : "", held);
    }
    return HANSA_OK;
}

static hansa_status find_shape(const tensor_view *plain, tiled_layout *layout) {
    for (int number = 0; number < layout->rank; number++)
        layout->shape[number] = number < layout->plain.batch_rank ? plain->shape[number] : 1;
    for (const digit_place *place = layout->places; place < layout->places + layout->place_count; place++)
        layout->shape[place->axis] = capped_product(layout->shape[place->axis], place->radix);
    int64_t count = 1;
    for (int number = 0; number < layout->rank; number++)
        count = capped_product(count, layout->shape[number] ? layout->shape[number] : 1);
    if (count > MOST_ELEMENTS)
        return FAIL(HANSA_ERROR_LIMIT,
                    "the tiled form of %s is too large: its lengths other than 0 multiply to more than 2^40",
                    hansa_view_text(plain).text);
    return HANSA_OK;
}

hansa_status hansa_tiled_layout(const tensor_view *plain, hansa_format plain_format, hansa_format format,
                                const hansa_layout_options *options, tiled_layout *layout) {
    const tiled_order *kind = find_format(format);
    *layout = (tiled_layout){.groups = 1, .groups_per_matrix = 1};
    TRY(choose_c0(kind, format, options->c0, plain->type, &layout->c0));
    TRY(settle("groups", options->groups, kind->traits & GROUPED ? hansa_format_sub_format(format) : 0,
               format, &layout->groups));
    TRY(name_axes(kind, plain, plain_format, &layout->plain));
    memcpy(layout->spans, layout->plain.lengths, sizeof layout->spans);
    if (layout->groups > 1)
        TRY(arrange_groups(kind, layout));
    if (kind->traits & FOUR_CHANNELS) {
        layout->joins_h_and_w = true;
        layout->spans[AXIS_W] = capped_product(layout->spans[AXIS_H], layout->spans[AXIS_W]);
        layout->spans[AXIS_H] = 1;
    }
    read_digits(kind->digits, layout);
    TRY(fit_digits(kind, layout));
    return find_shape(plain, layout);
}
