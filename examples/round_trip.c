/* Compresses a file or a folder, verifies the result, and restores it.
 *
 *     round_trip INPUT COMPRESSED RESTORED
 */
#include <hansa.h>

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: round_trip INPUT COMPRESSED RESTORED\n", stderr);
        return 2;
    }
    const char *input = argv[1];
    const char *compressed = argv[2];
    if (hansa_compress_paths(NULL, &input, 1, compressed, NULL) != HANSA_OK ||
        hansa_verify_paths(NULL, &compressed, 1, NULL, NULL) != HANSA_OK ||
        hansa_decompress_paths(NULL, &compressed, 1, argv[3], NULL) != HANSA_OK) {
        fprintf(stderr, "round_trip: %s\n", hansa_last_error());
        return 1;
    }
    return 0;
}
