#include "folder/family.h"

#include "core/error.h"
#include "folder/shards.h"

#include <string.h>

static bool is_one_of(const char *text, size_t length, const char *const *words) {
    for (; *words; words++)
        if (strlen(*words) == length && strncmp(text, *words, length) == 0)
            return true;
    return false;
}

/* Files that are numbered by rank: Meta's, DeepSpeed's and Megatron's, and PyTorch's __0_0.distcp. */
static void drop_ranks(char *name) {
    static const char *const marks[] = {"consolidated.", "mp_rank_", "pp_rank_", NULL};
    for (const char *const *mark = marks; *mark; mark++) {
        char *number = strstr(name, *mark);
        if (!number)
            continue;
        number += strlen(*mark);
        const char *end = number + strspn(number, DIGITS);
        memmove(number, end, strlen(end) + 1);
    }
    if (strcmp(name + strspn(name, "_0123456789"), ".distcp") == 0)
        memmove(name, strchr(name, '.'), sizeof ".distcp");
}

/* A model.ckpt or a model.pt is as likely to be a trainer's state, which no loader would pick up. */
static bool is_looked_for(const char *name) {
    static const char *const stems[] = {"model",
                                        "pytorch_model",
                                        "tf_model",
                                        "flax_model",
                                        "rust_model",
                                        "consolidated",
                                        "diffusion_pytorch_model",
                                        "diffusion_flax_model",
                                        NULL};
    static const char *const variants[] = {"", "fp16", "bf16", "fp32", "ema", "non_ema", "onnx", NULL};
    const char *first_dot = strchr(name, '.');
    const char *last_dot = strrchr(name, '.');
    return first_dot && is_one_of(name, (size_t)(first_dot - name), stems) &&
           !hansa_has_extension(name, (const char *[]){".ckpt", ".pt", ".npy", NULL}) &&
           (first_dot == last_dot || is_one_of(first_dot + 1, (size_t)(last_dot - first_dot - 1), variants));
}

hansa_status hansa_name_family(const char *relative, path_text *family) {
    TRY(hansa_name_unsharded(relative, family));
    char *name = (char *)hansa_last_name(family->text);
    drop_ranks(name);
    char *index = hansa_has_index_name(name) ? strstr(name, ".index.") : NULL;
    if (index)
        *index = '\0';
    if (is_looked_for(name))
        *name = '\0';
    return HANSA_OK;
}

hansa_status hansa_name_companions(const char *relative, path_text *family) {
    static const char *const tokenizer[] = {"tokenizer.json",
                                            "tokenizer_config.json",
                                            "tokenizer.model",
                                            "spiece.model",
                                            "vocab.json",
                                            "vocab.txt",
                                            "merges.txt",
                                            "added_tokens.json",
                                            "special_tokens_map.json",
                                            "chat_template.json",
                                            "chat_template.jinja",
                                            NULL};
    static const char *const settings[] = {"config.json", "generation_config.json", "quantize_config.json",
                                           "hf_quant_config.json", NULL};
    const char *name = hansa_last_name(relative);
    /* No file has such a path, so it is no family of weights. */
    const char *kind = is_one_of(name, strlen(name), tokenizer)  ? "/tokenizer"
                       : is_one_of(name, strlen(name), settings) ? "/settings"
                                                                 : NULL;
    family->text[0] = '\0';
    return kind ? hansa_print_path(family, "%.*s%s", (int)(name - relative), relative, kind) : HANSA_OK;
}
