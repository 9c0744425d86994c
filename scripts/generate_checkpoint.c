/* Writes a safetensors file of bell-shaped random bfloat16 values to standard output. An argument gives its
 * matrices fewer rows. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 16, MOST_ROWS = 2048, COLUMNS = 2048 };

static uint16_t random_weight(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    /* A sum of three uniform numbers is close enough to a normal one. */
    int64_t sum = 0;
    for (int shift = 16; shift < 64; shift += 16)
        sum += (int64_t)(*state >> shift & 0xFFFF) - 0x8000;
    float value = (float)sum * 6.1e-7F;
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x8000) >> 16);
}

int main(int argc, char **argv) {
    int rows = argc > 1 ? (int)strtol(argv[1], NULL, 10) : MOST_ROWS;
    if (rows < 1 || rows > MOST_ROWS)
        return EXIT_FAILURE;
    int layer_size = 2 * rows * COLUMNS;
    char header[128 * (LAYERS + 1)] = "{\"__metadata__\":{\"origin\":\"generated\"}";
    uint64_t size = strlen(header);
    for (int layer = 0; layer < LAYERS; layer++)
        size += (uint64_t)snprintf(
            header + size, sizeof header - size,
            ",\"layers.%d.weight\":{\"dtype\":\"BF16\",\"shape\":[%d,%d],\"data_offsets\":[%d,%d]}", layer,
            rows, COLUMNS, layer * layer_size, (layer + 1) * layer_size);
    header[size++] = '}';
    fwrite(&size, sizeof size, 1, stdout);
    fwrite(header, 1, size, stdout);

    uint64_t state = 1;
    for (int row = 0; row < LAYERS * rows; row++) {
        uint16_t weights[COLUMNS];
        for (int column = 0; column < COLUMNS; column++)
            weights[column] = random_weight(&state);
        fwrite(weights, sizeof weights, 1, stdout);
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
