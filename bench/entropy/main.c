/* Compares entropy coders on the exponents of a bfloat16 safetensors file, chunk by chunk and in cache. */
#include "../timing.h"
#include "coder.h"

#include <math.h>

enum { CHUNKS = 255, CODERS = 3 };

static double load_chunk(const uint8_t *values, exponent_chunk *chunk) {
    memset(chunk->counts, 0, sizeof chunk->counts);
    for (size_t i = 0; i < SYMBOLS; i++) {
        chunk->exponents[i] = (uint8_t)(values[2 * i + 1] << 1 | values[2 * i] >> 7);
        chunk->mantissas[i] = (uint8_t)(values[2 * i] << 1);
        chunk->counts[chunk->mantissas[i] >> 7][chunk->exponents[i]]++;
    }
    double entropy = 0;
    for (size_t symbol = 0; symbol < 256; symbol++) {
        double share = (double)(chunk->counts[0][symbol] + chunk->counts[1][symbol]) / SYMBOLS;
        entropy -= share > 0 ? share * log2(share) : 0;
    }
    return entropy;
}

int main(int argc, char **argv) {
    static const coder *const coders[CODERS] = {&cascade_coder, &huffman_coder, &rans_coder};
    static exponent_chunk chunk;
    static uint8_t coded[CODED_CAPACITY];
    static uint8_t decoded[SYMBOLS + 64];
    static double encoding[CODERS][CHUNKS];
    static double decoding[CODERS][CHUNKS];
    if (argc != 2)
        give_up("usage: entropy_coders BFLOAT16_MODEL");
    size_t size = 0;
    uint8_t *model = read_whole_file(argv[1], &size);
    uint64_t start = 0;
    memcpy(&start, model, size < sizeof start ? size : sizeof start);
    start += sizeof start;
    size_t stride = start < size ? (size - start) / CHUNKS / 2 * 2 : 0;
    if (stride < 2 * (size_t)SYMBOLS)
        give_up("the model is too small, or not safetensors");

    double entropy = 0;
    double bits[CODERS] = {0};
    for (size_t i = 0; i < CHUNKS; i++) {
        entropy += load_chunk(model + start + i * stride, &chunk) / CHUNKS;
        for (size_t c = 0; c < CODERS; c++) {
            memset(decoded, 0, sizeof decoded);
            double before = seconds_now();
            size_t coded_size = coders[c]->encode(&chunk, coded);
            double between = seconds_now();
            coders[c]->decode(&chunk, coded, decoded);
            decoding[c][i] = seconds_now() - between;
            encoding[c][i] = between - before;
            bits[c] += 8.0 * (double)coded_size / SYMBOLS / CHUNKS;
            if (memcmp(decoded, chunk.exponents, SYMBOLS) != 0)
                give_up("a coder did not restore its input");
        }
    }
    printf("coder\tbits per exponent\tencode, G/s\tdecode, G/s\n");
    for (size_t c = 0; c < CODERS; c++)
        printf("%s\t%.3f\t%.1f\t%.1f\n", coders[c]->name, bits[c],
               SYMBOLS / median(encoding[c], CHUNKS) / 1e9, SYMBOLS / median(decoding[c], CHUNKS) / 1e9);
    printf("entropy of the exponent alone\t%.3f\t\t\n", entropy);
    free(model);
    return EXIT_SUCCESS;
}
