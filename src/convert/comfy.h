/* The markers by which ComfyUI's files name each layer's format. */
#ifndef HANSA_CONVERT_COMFY_H
#define HANSA_CONVERT_COMFY_H

#include "convert/inventory.h"

/* Gives a new reference to the table of each layer's marker. */
hansa_status hansa_read_comfy_metadata(const json_t *document, json_t **layers);

/* Gives a new reference to the weight's marker, or NULL. A tensor that held it is dropped. */
hansa_status hansa_take_comfy_marker(inventory *list, const weight *owner, json_t **marker);

hansa_text hansa_comfy_format(const json_t *marker);

/* Without its marker, a layer in blocks has another program's names, and would be read in that one's order.
 */
hansa_status hansa_check_is_marked(const inventory *list, const weight *tensor);

/* ComfyUI pads a matrix with zeros to whole blocks, and learns its true shape from the model's code. */
hansa_status hansa_check_not_padded(inventory *list, const weight *tensor, const json_t *marker);

#endif
