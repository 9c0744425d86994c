/* Lists the tensors of a model, compressed or plain, or prints some rows of one as float32.
 *
 *     read_rows MODEL [TENSOR FIRST_ROW ROW_COUNT]
 */
#include <hansa.h>

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void list_tensors(const hansa_model *model) {
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++) {
        char name[256];
        char type[32];
        hansa_escape_text(entry->name, entry->name_size, name, sizeof name);
        hansa_escape_text(entry->dtype_name, strlen(entry->dtype_name), type, sizeof type);
        printf("%s %s", name, type);
        for (int32_t axis = 0; axis < entry->rank; axis++)
            printf(" %" PRId64, entry->shape[axis]);
        printf("\n");
    }
}

/* Decodes only the chunks that hold the rows, and casts on the way. */
static hansa_status print_rows(const hansa_model *model, const char *name, hansa_range rows) {
    const hansa_model_entry *entry = NULL;
    int64_t shape[HANSA_MAX_RANK];
    hansa_tensor out = HANSA_TENSOR_INIT;
    hansa_status status = hansa_model_find(model, name, strlen(name), &entry);
    if (status != HANSA_OK)
        return status;
    for (int32_t axis = 0; axis < entry->rank && axis < HANSA_MAX_RANK; axis++)
        shape[axis] = axis ? entry->shape[axis] : rows.count;
    out.dtype = HANSA_FLOAT32;
    out.rank = entry->rank;
    out.shape = shape;
    status = hansa_tensor_nbytes(&out, &out.size);
    if (status != HANSA_OK)
        return status;

    float *values = malloc(out.size + 1);
    out.data = values;
    status = hansa_model_read(NULL, model, entry, &rows, 1, &out, NULL);
    size_t count = status == HANSA_OK ? out.size / sizeof *values : 0;
    for (size_t i = 0; values && i < count; i++)
        printf("%.9g%c", values[i], (i + 1) % (count / (size_t)rows.count) ? ' ' : '\n');
    free(values);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 5) {
        fprintf(stderr, "usage: read_rows MODEL [TENSOR FIRST_ROW ROW_COUNT]\n");
        return 2;
    }
    int file = open(argv[1], O_RDONLY);
    if (file < 0) {
        perror(argv[1]);
        return 1;
    }
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    hansa_status status = hansa_source_from_fd(file, &source);
    if (status == HANSA_OK)
        status = hansa_model_open(NULL, source, &model);
    if (status == HANSA_OK && argc == 2)
        list_tensors(model);
    else if (status == HANSA_OK)
        status = print_rows(model, argv[2],
                            (hansa_range){strtoll(argv[3], NULL, 10), strtoll(argv[4], NULL, 10), 1});
    if (status != HANSA_OK)
        fprintf(stderr, "%s: %s\n", argv[1], hansa_last_error());
    hansa_model_close(model);
    hansa_source_close(source);
    close(file);
    return status != HANSA_OK;
}
