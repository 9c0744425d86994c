/* Hansa moves tensors between types, layouts and storage.
 *
 * These rules hold for every function unless its comment says otherwise:
 *  - Sizes are in bytes. Shapes, strides and tensor offsets are in elements.
 *  - It may be called from any thread, and from a forked child.
 *  - It does not change its inputs, keeps no pointer to them, and touches no byte outside the buffers given.
 *  - Inputs come before outputs, except in the two copies, which follow memcpy() and CANN.
 *  - Inputs and outputs must not overlap. No buffer needs padding or alignment.
 *  - It never prints or exits. On failure it returns a status, and hansa_last_error() gives the cause.
 *  - A struct that starts with struct_size may grow. Start from its _INIT macro; a field that is added later
 * is zero by default. Enums may gain values.
 */
#ifndef HANSA_H
#define HANSA_H

#include <hansa/archive.h>
#include <hansa/base.h>
#include <hansa/cann.h>
#include <hansa/cast.h>
#include <hansa/compress.h>
#include <hansa/context.h>
#include <hansa/convert.h>
#include <hansa/copy.h>
#include <hansa/cuda.h>
#include <hansa/delta.h>
#include <hansa/dtype.h>
#include <hansa/dtype_set.h>
#include <hansa/folder.h>
#include <hansa/format.h>
#include <hansa/hans.h>
#include <hansa/io.h>
#include <hansa/layout.h>
#include <hansa/model.h>
#include <hansa/output.h>
#include <hansa/packed.h>
#include <hansa/path.h>
#include <hansa/quantize.h>
#include <hansa/save.h>
#include <hansa/select.h>
#include <hansa/series.h>
#include <hansa/shards.h>
#include <hansa/status.h>
#include <hansa/sync.h>
#include <hansa/tensor.h>
#include <hansa/writer.h>

#endif
