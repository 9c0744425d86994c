#include "archive/cache.h"

#include "core/error.h"
#include "os/memory.h"
#include "os/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* Each chunk takes whole pages, which also bounds their number. */
    GRAIN = 4096,
    BUCKET_BITS = 11,
    /* A pass on several threads is at most astride one boundary. */
    PASSING_SIZE = 2 * CHUNK_SIZE,
    /* Up to this, idle decoders stay with their archives, whose scale models they hold. */
    UNSHARED_DECODERS_SIZE = 2 << 20
};

/* The head of a chunk or a decoder, in a list from the newest to the oldest. */
typedef struct kept_item {
    struct kept_item *newer, *older;
    const hansa_archive *archive;
    size_t size;
} kept_item;

typedef struct item_list {
    kept_item *newest, *oldest;
    size_t size;
} item_list;

typedef struct cached_chunk {
    kept_item item;
    size_t number;
    size_t used; /* the bytes that it has given */
    struct cached_chunk *next_in_bucket;
    atomic_uint readers; /* who are copying from it, outside the lock */
    _Alignas(CACHE_LINE) uint8_t content[];
} cached_chunk;

typedef struct idle_decoder {
    kept_item item;
    record_decoder decoder;
} idle_decoder;

typedef struct bucket {
    cached_chunk *first;
    /* The last of its chunks that had to go, if little of it was used, and the value of `evicted_size` then.
     */
    chunk_key evicted;
    uint64_t evicted_at;
} bucket;

static struct {
    item_list chunks, decoders;
    size_t extra_allowance;
    uint64_t evicted_size; /* of all chunks so far */
    bucket buckets[1 << BUCKET_BITS];
} cache;

/* ---- The lock ---- */

static os_lock lock = OS_LOCK_INIT;
static bool watches_forks;

/* A fork waits for the lock, so that the child finds the lists whole and the lock free. */
static void acquire(void) {
    os_acquire(&lock);
}

static void release(void) {
    os_release(&lock);
}

/* The readers were other threads. A child also runs watch_forks() again if the fork came in the middle. */
static void release_in_child(void) {
    watches_forks = true;
    for (kept_item *item = cache.chunks.newest; item; item = item->older)
        if (((cached_chunk *)item)->readers)
            ((cached_chunk *)item)->readers = 0;
    release();
}

static void watch_forks(void) {
    watches_forks = watches_forks || os_watch_forks(acquire, release, release_in_child);
}

/* False if forks cannot be watched. Nothing is then ever kept. */
static bool enter(void) {
    static os_once once = OS_ONCE_INIT;
    os_run_once(&once, watch_forks);
    if (watches_forks)
        acquire();
    return watches_forks;
}

/* ---- Lists ---- */

static void push(item_list *list, kept_item *item) {
    item->newer = NULL;
    item->older = list->newest;
    *(list->newest ? &list->newest->newer : &list->oldest) = item;
    list->newest = item;
    list->size += item->size;
}

static void take_out(item_list *list, kept_item *item) {
    *(item->newer ? &item->newer->older : &list->newest) = item->older;
    *(item->older ? &item->older->newer : &list->oldest) = item->newer;
    list->size -= item->size;
}

/* ---- Chunks ---- */

static chunk_key key_of(const cached_chunk *chunk) {
    return (chunk_key){chunk->item.archive, chunk->number};
}

static bool same_key(chunk_key a, chunk_key b) {
    return a.archive == b.archive && a.number == b.number;
}

/* Neighbours in an archive never share a bucket. */
static bucket *bucket_of(chunk_key key) {
    uint64_t start = (uintptr_t)key.archive * 0x9E3779B97F4A7C15 >> (64 - BUCKET_BITS);
    return &cache.buckets[(start + key.number) % COUNT_OF(cache.buckets)];
}

/* The pointer to the chunk, or the NULL that ends its bucket. */
static cached_chunk **link_to(chunk_key key) {
    cached_chunk **link = &bucket_of(key)->first;
    while (*link && !same_key(key_of(*link), key))
        link = &(*link)->next_in_bucket;
    return link;
}

static void remove_chunk(cached_chunk *chunk) {
    *link_to(key_of(chunk)) = chunk->next_in_bucket;
    take_out(&cache.chunks, &chunk->item);
}

/* Removes the oldest chunks until `size` more bytes fit. Returns one that has just that size, or NULL. */
static cached_chunk *make_room(size_t size, size_t allowance) {
    cached_chunk *reusable = NULL;
    kept_item *next = cache.chunks.oldest;
    while (next && cache.chunks.size + size > allowance) {
        cached_chunk *chunk = (cached_chunk *)next;
        next = next->newer;
        if (atomic_load_explicit(&chunk->readers, memory_order_acquire))
            continue;
        remove_chunk(chunk);
        cache.evicted_size += chunk->item.size;
        bucket *home = bucket_of(key_of(chunk));
        home->evicted = chunk->used < chunk->item.size / 2 ? key_of(chunk) : (chunk_key){0};
        home->evicted_at = cache.evicted_size;
        if (!reusable && chunk->item.size == size)
            reusable = chunk;
        else
            os_free_aligned(chunk);
    }
    return reusable;
}

bool hansa_cache_read(chunk_key key, size_t offset, uint8_t *out, size_t size) {
    if (!enter())
        return false;
    cached_chunk *chunk = *link_to(key);
    if (chunk) {
        atomic_fetch_add_explicit(&chunk->readers, 1, memory_order_relaxed);
        chunk->used += size;
        take_out(&cache.chunks, &chunk->item);
        push(&cache.chunks, &chunk->item);
    }
    release();
    if (!chunk)
        return false;
    memcpy(out, chunk->content + offset, size);
    atomic_fetch_sub_explicit(&chunk->readers, 1, memory_order_release);
    return true;
}

hansa_status hansa_cache_reserve(chunk_key key, size_t size, bool may_grow, uint8_t **content) {
    size = round_up(size, GRAIN);
    cached_chunk *chunk = NULL;
    if (enter()) {
        const bucket *home = bucket_of(key);
        bool would_have_stayed =
            same_key(home->evicted, key) && cache.evicted_size - home->evicted_at < MOST_CACHE_SIZE;
        if (may_grow && would_have_stayed)
            cache.extra_allowance = min_u64(cache.extra_allowance + size, MOST_CACHE_SIZE - LEAST_CACHE_SIZE);
        chunk = make_room(size, may_grow ? LEAST_CACHE_SIZE + cache.extra_allowance
                                         : max_u64(cache.chunks.size, PASSING_SIZE));
        release();
    }
    if (!chunk && !(chunk = os_allocate_aligned(CACHE_LINE, sizeof *chunk + size)))
        return FAIL_MEMORY("a decoded chunk");
    *chunk = (cached_chunk){.item = {.archive = key.archive, .size = size}, .number = key.number};
    *content = chunk->content;
    return HANSA_OK;
}

static cached_chunk *chunk_with(uint8_t *content) {
    return (cached_chunk *)(content - offsetof(cached_chunk, content));
}

void hansa_cache_discard(uint8_t *content) {
    os_free_aligned(chunk_with(content));
}

/* Meanwhile other threads may have added the same chunk, or taken the room. */
void hansa_cache_add(uint8_t *content, size_t used) {
    cached_chunk *chunk = chunk_with(content);
    chunk->used = used;
    if (enter()) {
        if (!*link_to(key_of(chunk))) {
            os_free_aligned(make_room(chunk->item.size, LEAST_CACHE_SIZE + cache.extra_allowance));
            if (cache.chunks.size + chunk->item.size <= MOST_CACHE_SIZE) {
                *link_to(key_of(chunk)) = chunk;
                push(&cache.chunks, &chunk->item);
                chunk = NULL;
            }
        }
        release();
    }
    os_free_aligned(chunk);
}

size_t hansa_cache_size(void) {
    if (!enter())
        return 0;
    size_t size = cache.chunks.size;
    release();
    return size;
}

/* ---- Decoders ---- */

static void free_decoder(kept_item *item) {
    hansa_record_decoder_free(&((idle_decoder *)item)->decoder);
    free(item);
}

hansa_status hansa_borrow_decoder(const hansa_archive *archive, record_decoder **decoder) {
    kept_item *item = NULL;
    if (enter()) {
        item = cache.decoders.newest;
        while (item && item->archive != archive)
            item = item->older;
        if (!item && cache.decoders.size > UNSHARED_DECODERS_SIZE)
            item = cache.decoders.oldest;
        if (item)
            take_out(&cache.decoders, item);
        release();
    }
    idle_decoder *idle = item ? (idle_decoder *)item : calloc(1, sizeof *idle);
    if (!idle)
        return FAIL_MEMORY("a decoder");
    if (idle->item.archive != archive)
        record_decoder_forget(&idle->decoder);
    idle->item.archive = archive;
    *decoder = &idle->decoder;
    return HANSA_OK;
}

void hansa_return_decoder(record_decoder *decoder) {
    kept_item *item = (kept_item *)((uint8_t *)decoder - offsetof(idle_decoder, decoder));
    item->size = hansa_record_decoder_size(decoder);
    bool is_kept = false;
    if (enter()) {
        is_kept = cache.decoders.size + item->size <= MOST_IDLE_DECODERS_SIZE;
        if (is_kept)
            push(&cache.decoders, item);
        release();
    }
    if (!is_kept)
        free_decoder(item);
}

void hansa_cache_forget(const hansa_archive *archive) {
    if (!enter())
        return;
    bool had_chunks = false;
    for (kept_item *item = cache.chunks.newest, *next = NULL; item; item = next) {
        next = item->older;
        if (item->archive == archive) {
            remove_chunk((cached_chunk *)item);
            cache.extra_allowance -= min_u64(cache.extra_allowance, item->size);
            had_chunks = true;
            os_free_aligned(item);
        }
    }
    /* Another archive may come to have this address. */
    for (size_t i = 0; had_chunks && i < COUNT_OF(cache.buckets); i++)
        if (cache.buckets[i].evicted.archive == archive)
            cache.buckets[i].evicted.archive = NULL;
    for (kept_item *item = cache.decoders.newest, *next = NULL; item; item = next) {
        next = item->older;
        if (item->archive == archive) {
            take_out(&cache.decoders, item);
            free_decoder(item);
        }
    }
    release();
}
