#include "disk.h"

#include "golden.h"

#include "archive/index.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_LETTER = 'A', LETTERS = 'z' - 'A' + 1, TENSOR_SIZE = 2048, LARGEST_FILE = 4 * TENSOR_SIZE };

static char scratch[4096];
static bytes contents[LETTERS];

int enter_scratch_folder(void **state) {
#ifdef _WIN32
    const char *home = getenv("TEMP");
#else
    const char *home = getenv("TMPDIR");
#endif
    snprintf(scratch, sizeof scratch, "%s/hansa-test-XXXXXX", home ? home : P_tmpdir);
    return reseed(state) || !mkdtemp(scratch) || chdir(scratch);
}

int leave_scratch_folder(void **state) {
    (void)state;
    empty_scratch_folder();
    return chdir("/") || rmdir(scratch);
}

#ifdef _WIN32
/* MinGW's nftw() allocates, and some callers make allocations fail. */
void empty_scratch_folder(void) {
    assert_int_equal(empty_folder("."), 0);
}
#else
static int remove_below_root(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts, (void)type;
    return place->level ? remove(path) : 0;
}

void empty_scratch_folder(void) {
    assert_int_equal(nftw(".", remove_below_root, 8, FTW_DEPTH | FTW_PHYS), 0);
}
#endif

bytes content_of(char letter) {
    bytes *content = &contents[letter - FIRST_LETTER];
    if (content->data)
        return *content;
    if (letter > 'Z')
        return *content = copy_of((char[]){'{', '"', letter, '"', ':', '1', '}'}, 7);
    if (!contents[0].data)
        contents[0] = make_model(TENSOR_SIZE);
    if (content != contents) {
        *content = copy_of(contents[0].data, contents[0].size);
        for (size_t tensor = 2; tensor <= 3; tensor++)
            content->data[content->size - tensor * TENSOR_SIZE + 4 * (size_t)letter] ^= 1;
    }
    return *content;
}

void put_file(const char *path, bytes content) {
    char parent[sizeof((disk_file){0}.path)];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0777);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    assert_true(fd >= 0 && write(fd, content.data, (unsigned)content.size) == (ssize_t)content.size &&
                !close(fd));
}

static disk *being_read;

static int add_file(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts;
    if (!place->level)
        return 0;
    assert_true(being_read->count < MOST_DISK_FILES);
    disk_file *file = &being_read->files[being_read->count++];
    *file = (disk_file){.is_folder = type == FTW_D,
                        .is_working = strstr(path, "/.hansa-partial-") || strstr(path, "/.hansa-aside-")};
    snprintf(file->path, sizeof file->path, "%s", path + strlen("./"));
    if (type != FTW_F)
        return 0;
    uint8_t data[LARGEST_FILE];
    int fd = open(path, O_RDONLY);
    ssize_t size = read(fd, data, sizeof data);
    assert_true(size >= 0 && size < LARGEST_FILE && !close(fd));
    file->content = copy_of(data, (size_t)size);
    return 0;
}

void read_disk(disk *found) {
    being_read = found;
    found->count = 0;
    assert_int_equal(nftw(".", add_file, 8, FTW_PHYS), 0);
}

void write_disk(const disk *files) {
    empty_scratch_folder();
    for (const disk_file *file = files->files; file < files->files + files->count; file++)
        if (file->is_folder)
            assert_int_equal(mkdir(file->path, 0777), 0);
        else
            put_file(file->path, file->content);
}

void free_disk(disk *found) {
    while (found->count)
        free(found->files[--found->count].content.data);
}

const disk_file *find_disk_file(const disk *found, const char *path) {
    for (size_t i = 0; i < found->count; i++)
        if (strcmp(found->files[i].path, path) == 0)
            return &found->files[i];
    return NULL;
}

letter_set set_of(const char *letters) {
    letter_set set = 0;
    for (; *letters; letters++)
        set |= 1ULL << (*letters - FIRST_LETTER);
    return set;
}

static letter_set recognise(bytes content) {
    for (int i = 0; i < LETTERS; i++)
        if (contents[i].data && same_bytes(content, contents[i]))
            return 1ULL << i;
    return 0;
}

static letter_set restore(bytes archive, letter_set bases) {
    hansa_source *sources[LETTERS];
    hansa_model *models[LETTERS];
    size_t count = 0;
    for (int i = 0; i <= 'Z' - FIRST_LETTER; i++) {
        if (!(bases >> i & 1))
            continue;
        assert_ok(hansa_source_from_memory(contents[i].data, contents[i].size, &sources[count]));
        assert_ok(hansa_model_open(NULL, sources[count], &models[count]));
        count++;
    }
    hansa_base *base = NULL;
    if (count)
        assert_ok(hansa_base_from_models((const hansa_model *const *)models, count, "known", &base));
    uint8_t data[LARGEST_FILE];
    bytes out = {data, sizeof data};
    hansa_status status = restore_by(FROM_MEMORY, archive, base, &out);
    hansa_base_close(base);
    while (count--) {
        hansa_model_close(models[count]);
        hansa_source_close(sources[count]);
    }
    return status == HANSA_OK ? recognise(out) : 0;
}

/* Whether a file has this name in the folder that the borrower lies in, or had it before it was set aside. */
static bool is_lender(const char *path, const char *borrower_path, const borrowing *borrowed,
                      const char *name) {
    char wanted[2 * sizeof((disk_file){0}.path)];
    char own[sizeof wanted];
    snprintf(own, sizeof own, "%s", path);
    char *aside = strstr(own, ".hansa-aside-");
    if (aside) {
        const char *rest = strchr(aside + strlen(".hansa-aside-"), '-') + 1;
        memmove(aside, rest, strlen(rest) + 1);
    }
    const char *end = strrchr(borrower_path, '/');
    for (const char *slash = borrowed->own_name; end && (slash = strchr(slash, '/')); slash++)
        end = memrchr(borrower_path, '/', (size_t)(end - borrower_path));
    snprintf(wanted, sizeof wanted, "%.*s%s", end ? (int)(end - borrower_path) + 1 : 0, borrower_path, name);
    return strcmp(own, wanted) == 0;
}

/* A lender counts only if it is in its place, and restores itself. */
static letter_set restore_borrower(const disk *found, const disk_file *file, const letter_set *of_file) {
    hansa_source source = hansa_memory_source(file->content.data, file->content.size);
    hansa_source originals[MOST_DISK_FILES];
    hansa_archive *archive = NULL;
    if (hansa_archive_open(&source, &archive) != HANSA_OK)
        return 0;
    for (size_t number = 0; number < lender_count(&archive->borrowed); number++) {
        lender *from = &lenders_of(&archive->borrowed)[number];
        for (size_t i = 0; i < found->count; i++) {
            if (!of_file[i] || !is_lender(found->files[i].path, file->path, &archive->borrowed, from->name))
                continue;
            bytes content = contents[__builtin_ctzll(of_file[i])];
            originals[i] = hansa_memory_source(content.data, content.size);
            from->original = &originals[i];
        }
    }
    uint8_t data[LARGEST_FILE];
    bytes out = {data, hansa_archive_size(archive)};
    hansa_status status = hansa_archive_read(NULL, archive, 0, data, out.size);
    hansa_archive_close(archive);
    return status == HANSA_OK ? recognise(out) : 0;
}

letter_set restorable(const disk *found, const char *folder, bool with_working_files) {
    letter_set known = 0;
    letter_set of_file[MOST_DISK_FILES] = {0};
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = 0; i < found->count; i++) {
            const disk_file *file = &found->files[i];
            if (of_file[i] || !file->content.size || (file->is_working && !with_working_files))
                continue;
            of_file[i] = hansa_is_archive(file->content.data, file->content.size)
                             ? restore(file->content, known)
                             : recognise(file->content);
            if (!of_file[i])
                of_file[i] = restore_borrower(found, file, of_file);
            has_grown |= of_file[i] != 0;
            known |= of_file[i];
        }
    }
    letter_set within = 0;
    for (size_t i = 0; i < found->count; i++)
        within |= strncmp(found->files[i].path, folder, strlen(folder)) == 0 ? of_file[i] : 0;
    return within;
}

void put_matrix(const char *path, const char *type, size_t rows, size_t columns, bytes values) {
    /* Its callers make allocations fail. */
    static uint8_t file[1 << 16];
    assert_true(256 + values.size <= sizeof file);
    uint64_t length = (uint64_t)sprintf(
        (char *)file + 8, "{\"w\":{\"dtype\":\"%s\",\"shape\":[%zu,%zu],\"data_offsets\":[0,%zu]}}", type,
        rows, columns, values.size);
    memcpy(file, &length, 8);
    memcpy(file + 8 + length, values.data, values.size);
    put_file(path, (bytes){file, 8 + length + values.size});
}
