#include "syntax.h"

#include "options.h"

#include <limits.h>
#include <string.h>

const command_syntax commands[] = {
    [COMPRESS] =
        {.name = "compress",
         .operands = "PATH...",
         .least_operands = 1,
         .most_operands = SIZE_MAX,
         .operands_wanted = "needs a PATH: a file, a folder, or - for standard input",
         .offer = {.kind = OFFER_PATHS},
         .summary = "make a model smaller, without loss",
         .description =
             "Compress each file or folder NAME into NAME.hansa, and keep the input. Any file comes back "
             "byte for byte, and a bfloat16 model shrinks by about a third.\n"
             "A compressed file is called an archive. A folder gives a folder, in which the weight files are "
             "archives and the other files are copies. A PATH of - reads standard input, and then the "
             "archive "
             "goes to standard output.",
         .examples = {{"Write model.safetensors.hansa.", "hansa compress model.safetensors"},
                      {"Compress a model's folder, and name the result.",
                       "hansa compress my-model -o my-model-small"},
                      {"Store only how a fine-tuned model differs from the one that it came from.",
                       "hansa compress fine-tuned --base my-model"},
                      {"Compress as far as possible, and then delete the original.",
                       "hansa compress my-model --best --rm"}}},
    [DECOMPRESS] =
        {.name = "decompress",
         .operands = "PATH...",
         .least_operands = 1,
         .most_operands = SIZE_MAX,
         .operands_wanted = "needs a PATH: an archive, a compressed folder, or - for standard input",
         .offer = {.kind = OFFER_PATHS},
         .summary = "get the original back, byte for byte",
         .description =
             "Restore NAME from each archive or compressed folder NAME.hansa, and keep the input. Everything "
             "in an archive is checked against its checksums on the way.\n"
             "An input whose name does not end in .hansa needs --output. A PATH of - reads standard input, "
             "and then the original goes to standard output.",
         .examples = {{"Write model.safetensors.", "hansa decompress model.safetensors.hansa"},
                      {"Restore a folder, and name the result.",
                       "hansa decompress my-model.hansa -o restored"},
                      {"Restore a model that was compressed with --base.",
                       "hansa decompress fine-tuned.hansa --base my-model.hansa"},
                      {"Give the original to another program, without storing it.",
                       "hansa decompress model.safetensors.hansa -o - | cksum"}}},
    [VERIFY] =
        {.name = "verify",
         .operands = "PATH...",
         .least_operands = 1,
         .most_operands = SIZE_MAX,
         .operands_wanted = "needs a PATH: an archive, a folder, or - for standard input",
         .offer = {.kind = OFFER_PATHS},
         .summary = "check that a compressed model is undamaged",
         .description =
             "Check every byte of each archive against its checksums, and write nothing.\n"
             "In a folder, also check the other files against the folder's manifest, and a sharded model "
             "against its index. Every fault is named, and the exit status is 1 if there is any.",
         .examples = {{"Check one archive.", "hansa verify model.safetensors.hansa"},
                      {"Check a folder, and give the result to a script.",
                       "hansa verify my-model.hansa --json"},
                      {"Check a model that was compressed with --base.",
                       "hansa verify fine-tuned.hansa --base my-model.hansa"}}},
    [INFO] = {.name = "info",
              .operands = "PATH",
              .least_operands = 1,
              .most_operands = 1,
              .operands_wanted = "takes one PATH: a file, a folder, or - for standard input",
              .offer = {.kind = OFFER_PATHS},
              .summary = "list a model's tensors and their sizes",
              .description =
                  "List the tensors of a model, with their types, shapes and sizes. The model is a file or a "
                  "folder, compressed or not. For a training run, list the checkpoints.\n"
                  "The list comes from the headers alone, so it is quick, and is no check for damage.",
              .examples = {{"See how well each tensor was compressed.", "hansa info model.safetensors.hansa"},
                           {"See whether one tensor's values would fit into a narrower type.",
                            "hansa info my-model --histogram --tensor model.embed_tokens.weight"},
                           {"Give the list to a script.", "hansa info my-model --json"}}},
    [CAST] =
        {.name = "cast",
         .operands = "PATH --to TYPE -o OUT",
         .least_operands = 1,
         .most_operands = 1,
         .operands_wanted = "takes one PATH: a safetensors file, its archive, or a model's folder",
         .offer = {.kind = OFFER_PATHS},
         .summary = "convert a model to another number type (lossy)",
         .description =
             "Convert a model's weights to another type, such as float16, FP8 or a 4-bit format, and report "
             "each tensor's error. Unlike compress, this changes the values. Weights that are quantised "
             "already are dequantised first.\n"
             "PATH is a safetensors file, an archive of one, or a model's folder. Give the folder if there "
             "is one, so that its config.json can be updated for the loader.",
         .examples = {{"Convert every float tensor to float16.",
                       "hansa cast model.safetensors --to float16 -o half.safetensors"},
                      {"Quantise to FP8, with a scale for each block of weights.",
                       "hansa cast my-model --to float8_e4m3fn --scale block -o my-model-fp8"},
                      {"Quantise to 4 bits, but leave the attention layers as they are.",
                       "hansa cast my-model --to nvfp4 --keep self_attn -o my-model-nvfp4"}}},
    [SERIES] =
        {.name = "series",
         .operands = "RUN",
         .least_operands = 1,
         .most_operands = 1,
         .operands_wanted = "takes one RUN, the folder that holds the checkpoints",
         .offer = {.kind = OFFER_FOLDERS},
         .summary = "shrink the checkpoints of a training run",
         .description =
             "Compress the checkpoints in the folder RUN, in place. Each is stored as its difference from "
             "the one before. The newest stays uncompressed, so that any trainer can resume from it.\n"
             "You can still delete, copy or decompress any checkpoint alone. Run the command again whenever "
             "you like: it stores the new checkpoints, and frees what only deleted ones needed.",
         .examples = {{"Shrink every checkpoint but the newest.", "hansa series run"},
                      {"Get one back, to resume from it.",
                       "hansa decompress run/checkpoint-100 -o checkpoint-100"},
                      {"When training has ended, shrink the newest too.", "hansa series run --all"}}},
    [MOUNT] =
        {.name = "mount",
         .operands = "PATH DIR",
         .least_operands = 2,
         .most_operands = 2,
         .operands_wanted = "takes a compressed PATH, and the DIR to show it at",
         .offer = {.kind = OFFER_PATHS},
         .summary = "let any program read a compressed model",
         .description =
             "Show the original files of a compressed folder or an archive in the folder DIR, read-only, to "
             "your own programs. Nothing is unpacked to disk: bytes are decoded as they are read.\n"
             "DIR must be empty, and is made if it is missing. The command returns once DIR is ready, and "
             "leaves a server in the background. It needs Linux and libfuse 3.\n"
             "A program that reads a damaged part gets the error EIO, and the server writes a line to "
             "standard error and to the system log.",
         .examples = {{"Show the original files in the folder plain.", "hansa mount my-model.hansa plain"},
                      {"Use them as you would any files.", "cksum plain/model.safetensors"},
                      {"End the mount.", "hansa unmount plain"}}},
    [UNMOUNT] = {.name = "unmount",
                 .operands = "DIR",
                 .least_operands = 1,
                 .most_operands = 1,
                 .operands_wanted = "takes one DIR, the folder at which a model is mounted",
                 .offer = {.kind = OFFER_FOLDERS},
                 .summary = "end a mount",
                 .description = "End the mount at DIR, even if its server was killed. Files that programs "
                                "have open stay readable until they are closed.",
                 .examples = {{"Mount a model.", "hansa mount my-model.hansa plain"},
                              {"End the mount.", "hansa unmount plain"}}},
    [HELP] = {.name = "help",
              .operands = "[COMMAND]",
              .most_operands = 1,
              .operands_wanted = "takes at most one COMMAND",
              .offer = {.kind = OFFER_COMMANDS},
              .summary = "explain a command, with examples",
              .description = "Show what a command does, its options, and examples. Without a COMMAND, list "
                             "the commands.",
              .examples = {{"Read about cast.", "hansa help cast"},
                           {"This is the same.", "hansa cast --help"}}},
    [COMPLETION] = {.name = "completion",
                    .operands = "SHELL",
                    .least_operands = 1,
                    .most_operands = 1,
                    .operands_wanted = "takes one SHELL: bash or zsh",
                    .offer = {OFFER_WORDS, "bash zsh"},
                    .summary = "set up the Tab key in bash or zsh",
                    .description =
                        "Print a script with which the Tab key completes the commands, their options and the "
                        "options' values. SHELL is bash, from version 4, or zsh.",
                    .examples = {{"Have each new bash load it.",
                                  "echo 'eval \"$(hansa completion bash)\"' >> ~/.bashrc"},
                                 {"Have each new zsh load it. That file must call compinit first.",
                                  "echo 'eval \"$(hansa completion zsh)\"' >> ~/.zshrc"}}},
    [NO_COMMAND] = {.name = "COMMAND",
                    .operands = "PATH...",
                    .offer = {.kind = OFFER_COMMANDS},
                    .description =
                        "Hansa makes model weights smaller without loss, and converts them to other types.",
                    .examples = {{"Compress a model's folder into my-model.hansa.",
                                  "hansa compress my-model"},
                                 {"Get it back.", "hansa decompress my-model.hansa -o restored"},
                                 {"See all that one command can do.", "hansa compress --help"}}},
};

#define IN(chosen) (1U << (chosen))
#define EVERYWHERE (IN(NO_COMMAND + 1) - 1)
#define FIELD(name) .field = offsetof(options, name)

/* In the order of the help. */
const option_syntax all_options[] = {
    {.name = "--to",
     .value = "TYPE",
     .offer = {OFFER_WORDS, "mxfp8 mxfp6 mxfp4 nvfp4 hifloat4 float64 float32 float16 bfloat16 hifloat8 "
                            "float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz "
                            "float8_e4m3b11fnuz float8_e4m3 float8_e3m4 float6_e2m3fn float6_e3m2fn "
                            "float4_e2m1fn float4_e1m2"},
     .action = TAKE_TEXT,
     FIELD(target.to),
     .library_name = "to",
     .meanings = {{IN(CAST),
                   "Convert to this type. A float type, such as bfloat16, float16 or float8_e4m3fn, converts "
                   "every float tensor. A format with scales converts the weights of linear layers: mxfp8, "
                   "mxfp6, mxfp4, nvfp4 or hifloat4."}}},
    {.name = "--output",
     .letter = "-o",
     .value = "OUT",
     .offer = {.kind = OFFER_PATHS},
     .action = TAKE_TEXT,
     FIELD(output),
     .library_name = "output",
     .meanings = {{IN(COMPRESS) | IN(DECOMPRESS),
                   "Name the output. Missing folders above it are made, and - is standard output. If OUT is "
                   "an existing folder, the output of a file, or of several inputs, goes into it. For a "
                   "single input folder, OUT is the output itself."},
                  {IN(CAST), "Name the output. Missing folders above it are made. If OUT ends in .hansa, the "
                             "output is compressed too."}}},
    {.name = "--scale",
     .value = "GROUP",
     .offer = {OFFER_WORDS, "tensor channel block"},
     .action = TAKE_TEXT,
     FIELD(target.scale),
     .library_name = "scale",
     .meanings = {{IN(CAST), "Give an 8-bit type a scale for each tensor, channel or block. GROUP is one of "
                             "those three words. Only the weights of linear layers are then converted."}}},
    {.name = "--rule",
     .value = "RULE",
     .offer = {OFFER_WORDS, "floor ceil"},
     .action = TAKE_TEXT,
     FIELD(target.rule),
     .library_name = "rule",
     .meanings = {{IN(CAST),
                   "Choose how the scales of mxfp8, mxfp6 and mxfp4 are rounded. RULE is floor, the "
                   "default, or ceil."}}},
    {.name = "--keep",
     .value = "REGEX",
     .action = ADD_TO_LIST,
     FIELD(keep),
     .library_name = "keep",
     .meanings = {{IN(CAST),
                   "Do not convert the tensors whose names match. REGEX is a POSIX extended regular "
                   "expression. You can give several."}}},
    {.name = "--saturate",
     .action = SET_FLAG,
     FIELD(target.flags),
     .flag = HANSA_TARGET_SATURATE,
     .library_name = "saturate",
     .meanings = {{IN(CAST),
                   "Clip values that are too large for the type. Otherwise a value that would become "
                   "infinity or NaN stops the cast."}}},
    {.name = "--as-stored",
     .action = SET_FLAG,
     FIELD(target.flags),
     .flag = HANSA_TARGET_AS_STORED,
     .library_name = "as_stored",
     .meanings = {{IN(CAST),
                   "Cast tensors that look quantised in an unknown format as plain numbers. Otherwise "
                   "they stop the cast, since the result may be wrong."}}},
    {.name = "--ignore-loader",
     .action = SET_FLAG,
     FIELD(target.flags),
     .flag = HANSA_TARGET_IGNORE_LOADER,
     .library_name = "ignore_loader",
     .meanings = {{IN(CAST), "Write the result even if the model's own loader cannot read it. Otherwise the "
                             "cast stops, or leaves the layers in question as they are."}}},
    {.name = "--best",
     .action = SET_FLAG,
     FIELD(flags),
     .flag = HANSA_COMPRESS_BEST,
     .library_name = "best",
     .meanings = {{IN(COMPRESS) | IN(SERIES),
                   "Compress a little more, and 2 to 4 times more slowly. A bfloat16 model shrinks by about "
                   "another 0.8% of its original size."},
                  {IN(CAST), "Compress a little more, and more slowly. OUT must end in .hansa."}}},
    {.name = "--base",
     .value = "PATH",
     .offer = {.kind = OFFER_PATHS},
     .action = ADD_TO_LIST,
     FIELD(bases),
     .library_name = "base",
     .meanings = {{IN(COMPRESS),
                   "Store only what differs from this model, the base. It is a file, an archive or a folder. "
                   "To read the result, a delta, you need the same weights again, though they may be "
                   "compressed or sharded differently. If the base is a delta too, add a --base for its own "
                   "base."},
                  {IN(DECOMPRESS) | IN(VERIFY) | IN(INFO) | IN(CAST) | IN(MOUNT),
                   "Name the base, if the input was compressed with one. If that base was compressed with "
                   "one too, add a --base for it."}}},
    {.name = "--share",
     .action = SET_FLAG,
     FIELD(flags),
     .flag = HANSA_PATH_SHARE,
     .meanings = {{IN(COMPRESS),
                   "Store a tensor once, however many files of a folder hold it. Near copies and quantised "
                   "copies shrink too, and links between the files stay links. The archives then need each "
                   "other, so keep them together."}}},
    {.name = "--rm",
     .action = SET_FLAG,
     FIELD(flags),
     .flag = HANSA_PATH_REMOVE,
     .library_name = "remove",
     .meanings = {{IN(COMPRESS) | IN(DECOMPRESS),
                   "Delete the input afterwards. The output is first synced to the disk, read back and "
                   "compared with the input."}}},
    {.name = "--raw",
     .action = SET_FLAG,
     FIELD(flags),
     .flag = HANSA_COMPRESS_RAW,
     .library_name = "raw",
     .meanings = {{IN(COMPRESS),
                   "Compress a file even if it looks like a failed download. That is a truncated "
                   "safetensors file, a Git LFS pointer or a web page."}}},
    {.name = "--histogram",
     .action = SET_FLAG,
     FIELD(flags),
     .flag = HANSA_PATH_HISTOGRAM,
     .meanings = {{IN(INFO), "Draw a histogram of the values' magnitudes. Beside it are the ranges that the "
                             "narrow types can hold. This reads the values too."}}},
    {.name = "--tensor",
     .value = "NAME",
     .action = TAKE_TEXT,
     FIELD(tensor),
     .meanings = {{IN(INFO), "Show only the tensor of this name."}}},
    {.name = "--all",
     .action = SET_BOOL,
     FIELD(all),
     .meanings = {{IN(CAST), "List every tensor in the report. Otherwise it has the ten worst."},
                  {IN(SERIES), "Compress the newest checkpoint too."}}},
    {.name = "--chain",
     .value = "N",
     .action = TAKE_NUMBER,
     FIELD(chain),
     .least = 1,
     .most = HANSA_LONGEST_CHAIN,
     .meanings = {{IN(SERIES), "Store every Nth checkpoint whole, not as a difference. A larger N saves more "
                               "space, and makes restoring slower. The default is 8, and the most is 64."}}},
    {.name = "--foreground",
     .action = SET_BOOL,
     FIELD(foreground),
     .meanings = {{IN(MOUNT),
                   "Stay in the foreground. Ctrl-C, another signal or hansa unmount ends the mount."}}},
    {.name = "--while",
     .value = "PID",
     .action = TAKE_NUMBER,
     FIELD(owner),
     .least = 1,
     .most = INT_MAX,
     .meanings = {{IN(MOUNT), "Unmount when the process with this ID ends."}}},
    {.name = "--json",
     .action = SET_BOOL,
     FIELD(json),
     .meanings = {{IN(VERIFY) | IN(INFO) | IN(CAST) | IN(MOUNT) | IN(UNMOUNT), "Print the result as JSON."}}},
    {.name = "--force",
     .letter = "-f",
     .action = SET_FLAG,
     FIELD(flags),
     .flag = HANSA_PATH_FORCE,
     .library_name = "force",
     .ignored_by = IN(MOUNT) | IN(UNMOUNT),
     .meanings = {{IN(COMPRESS) | IN(DECOMPRESS) | IN(CAST),
                   "Replace an output that exists. In a folder, the old model is replaced whole, and other "
                   "files stay. This also lets - be a terminal."},
                  {IN(VERIFY) | IN(INFO), "Read standard input even if it is a terminal."}}},
    {.name = "--quiet",
     .letter = "-q",
     .action = SET_BOOL,
     FIELD(quiet),
     .ignored_by = IN(UNMOUNT),
     .meanings = {{IN(COMPRESS) | IN(DECOMPRESS) | IN(VERIFY) | IN(INFO) | IN(CAST) | IN(SERIES) | IN(MOUNT),
                   "Show no progress, summary or warning. Errors are still shown."}}},
    {.name = "--threads",
     .letter = "-T",
     .value = "N",
     .action = TAKE_NUMBER,
     FIELD(threads),
     .most = HANSA_MAX_THREADS,
     .ignored_by = IN(UNMOUNT),
     .meanings = {{IN(COMPRESS) | IN(DECOMPRESS) | IN(VERIFY) | IN(INFO) | IN(CAST) | IN(SERIES),
                   "Use N threads. The default, or 0, is HANSA_THREADS if that is set, and otherwise all the "
                   "cores that Hansa may use."},
                  {IN(MOUNT), "Decode on N threads, and at most 16. The default, or 0, is HANSA_THREADS if "
                              "that is set, and otherwise all the cores that Hansa may use."}}},
    {.name = "--help", .letter = "-h", .action = SHOW_HELP, .meanings = {{EVERYWHERE, "Show the help."}}},
    {.name = "--version",
     .letter = "-V",
     .action = SHOW_VERSION,
     .meanings = {{IN(NO_COMMAND), "Show the version, and the instruction set in use."}}},
    {.name = NULL},
};

_Static_assert(sizeof all_options / sizeof *all_options <= MOST_OPTIONS, "the parser has room for each");

command find_command(const char *name) {
    command found = COMPRESS;
    while (found < NO_COMMAND && strcmp(name, commands[found].name) != 0)
        found++;
    return found;
}

const char *option_meaning(const option_syntax *option, command chosen) {
    for (size_t i = 0; i < sizeof option->meanings / sizeof *option->meanings; i++)
        if (option->meanings[i].commands & IN(chosen))
            return option->meanings[i].text;
    return NULL;
}

bool accepts_option(command chosen, const option_syntax *option) {
    return option_meaning(option, chosen) || (option->ignored_by & IN(chosen));
}
